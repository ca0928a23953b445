#!/bin/sh
# tmux gives a shell a terminal of its own making, and passes keys and a new size to it.
# shellcheck source=common.sh
. "${0%/*}/common.sh"

shows() { tmux capture-pane -p | grep -x "$1"; }

# Usage: enter KEYS LINE
enter() {
	tmux send-keys "$1" Enter
	await shows "$2"
	shows "$2"
}

tmux -f /dev/null new-session -d -x 90 -y 30 "PS1='ready> ' exec bash --norc"
await shows 'ready>'
enter 'stty size' '30 90'
enter "tty | tr -d 0-9" /dev/pts/
enter "sh -c 'echo sleeping; exec sleep 100'" sleeping
running() { tmux display-message -p '#{pane_current_command}' | grep -x "$1"; }
await running sleep
tmux send-keys C-c
await running bash
enter 'echo "status $?"' 'status 130'

tmux resize-window -x 100 -y 40
terminal=$(tmux display-message -p '#{pane_tty}')
resized() { stty -F "$terminal" size | grep -x '40 100'; }
await resized
tmux split-window 'exec sleep 100'
tmux list-panes -F '#{pane_index} #{pane_width}x#{pane_height}'
tmux kill-server
