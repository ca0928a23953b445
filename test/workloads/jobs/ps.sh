#!/bin/sh
# The procps tools read names, states, owners and family ties from /proc.
# shellcheck source=common.sh
. "${0%/*}/common.sh"

in_state() { ps -o state=,comm= -p "$child" | grep -x "$1 sleep"; }

nice -n 5 sleep 1234 &
child=$!
await in_state S
ps -o user=,state=,nlwp=,comm=,args= -p $child
echo "nice: $(($(ps -o ni= -p $child) - $(nice)))"
test "$(ps -o ppid= -p $child)" -eq $$
test "$(pgrep --parent $$ --exact sleep)" = $child
ps aux | awk -v pid=$child '$2 == pid { print $1, $11, $12 }'
pwdx $child | cut -d ' ' -f 2

kill -STOP $child
await in_state T
top -b -n 1 | awk -v pid=$child '$1 == pid { print $2, $8, $12 }'
kill -KILL $child
wait $child || echo "status $?"
ps -p $child >/dev/null || echo gone

free | awk '$1 == "Mem:" { print "has memory:", ($2 > 0) }'
uptime | grep -o 'load average'
