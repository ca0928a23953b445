# shellcheck shell=bash
# The interpreter of a bash context, for bash 4.4 and later. See interpreter.h.
#
# A cell is sourced outside any function, so that what it declares is global. It shares its names
# with this file, hence the prefix.

__runsbx_send() {
	local LC_ALL=C
	builtin printf '%s %d\n%s' "$1" "${#2}" "$2" >&241
}

# Sets the cell's variables, and notes in __runsbx_undo how to put them back.
__runsbx_receive() {
	local kind size name
	__runsbx_undo=
	while IFS=' ' builtin read -r -u 240 kind size; do
		__runsbx_text=
		((size == 0)) || LC_ALL=C builtin read -r -u 240 -N "$size" __runsbx_text
		[[ $kind == code ]] && return
		name=${__runsbx_text%%=*}
		[[ $name =~ ^[A-Za-z_][A-Za-z0-9_]*$ ]] || continue
		if [[ -v $name ]]; then
			__runsbx_undo+="$name=${!name@Q};"
		else
			__runsbx_undo+="unset $name;"
		fi
		builtin declare -gx -- "$__runsbx_text"
	done
	return 1
}

# A here-string may need a temporary file, and only this folder is writable in every sandbox.
__runsbx_open_cell() {
	local TMPDIR=/dev/shm
	exec 243<<<"$__runsbx_text"
}

# bash has no exceptions. But under extdebug, a DEBUG trap that returns 2 makes the function or the
# sourced file return, and it does so for each in turn until the cell has been left.
__runsbx_abandon() {
	[[ $BASHPID == "$$" && ${BASH_SOURCE[*]} == *"$__runsbx_cell"* ]] || return 0
	__runsbx_error=$1 __runsbx_status=$2
	builtin set +e
	builtin shopt -s extdebug
	builtin trap '__runsbx_unwind' DEBUG
}

__runsbx_unwind() {
	[[ ${BASH_SOURCE[*]} != *"$__runsbx_cell"* ]] || return 2
}

# `exit`, and a failure under `set -e`, end the cell and not the context.
exit() {
	local status=${1:-$?}
	[[ $BASHPID == "$$" ]] || builtin exit "$status"
	__runsbx_abandon ExitStatus "$status"
}

__runsbx_conclude() {
	builtin trap - DEBUG
	builtin shopt -u extdebug
	builtin eval "$__runsbx_undo"
	if [[ $__runsbx_status != 0 ]]; then
		__runsbx_send name "$__runsbx_error"
		__runsbx_send message "$__runsbx_status"
		__runsbx_send traceback "$__runsbx_error: the cell ended with status $__runsbx_status"
		__runsbx_send error ''
	fi
	__runsbx_send 'done' ''
}

__runsbx_cell=/dev/fd/243
shopt -s expand_aliases
trap : INT
__runsbx_send ready ''
while __runsbx_receive; do
	__runsbx_error=ExitStatus __runsbx_status=
	builtin trap '__runsbx_abandon Interrupt 130' INT
	builtin trap '{ __runsbx_last=$?; [[ $- != *e* ]] ||
		__runsbx_abandon ExitStatus $__runsbx_last; } 2>/dev/null' ERR
	builtin set -E
	__runsbx_open_cell
	# A loop of one round, for a stray `break` to leave.
	# shellcheck source=/dev/null disable=SC2043
	for _ in once; do
		builtin source "$__runsbx_cell" 240<&- 241>&-
	done
	# These three options last for one cell: they would end the shell, or trace this file.
	{ __runsbx_last=$?; builtin set +eux; } 2>/dev/null
	: "${__runsbx_status:=$__runsbx_last}"
	__runsbx_conclude
done
