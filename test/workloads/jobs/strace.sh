#!/bin/sh
# strace sees the calls of ls, with their arguments and results, and follows a fork.
# shellcheck source=common.sh
. "${0%/*}/common.sh"

mkdir folder
touch folder/a folder/b

strace -o trace ls folder
grep '^execve' trace | sed 's/0x.*\*\//ENVIRONMENT/'
grep '^openat(AT_FDCWD, "folder"' trace
grep '^getdents64' trace | sed 's/0x[0-9a-f]*/BUFFER/'
grep -E '^(write|exit_group|\+\+\+)' trace

strace -f -o trace -e trace=mkdir,rmdir -e signal=none sh -c 'mkdir new; rmdir folder; exit 3' ||
	echo "status $?"
sed 's/^[0-9]* *//' trace | tr -s ' '
