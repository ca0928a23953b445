#!/bin/bash
set -euo pipefail

[[ $(printf '%s\n' c a b | sort | tr -d '\n') == abc ]]
cmp <(seq 1000) <(seq 1 1000)

cat >notes <<TEXT
from a here-document
TEXT
echo appended >>notes
mapfile -t lines <notes
[[ ${lines[*]} == 'from a here-document appended' ]]

mkdir -p tree/{a,b}/{c,d}
shopt -s globstar
folders=(tree/**/)
[[ ${#folders[@]} == 7 ]]
ln -s tree/a/c shortcut
[[ $(cd shortcut && pwd -P) == "$PWD/tree/a/c" ]]

coproc cat
echo echoed >&"${COPROC[1]}"
read -r reply <&"${COPROC[0]}"
[[ $reply == echoed ]]

mkfifo channel
echo through >channel &
[[ $(<channel) == through ]]

(exit 9) &
status=0
wait $! || status=$?
[[ $status == 9 ]]

caught=no
trap 'caught=yes' USR1
kill -USR1 $$
[[ $caught == yes ]]

echo 'done'
