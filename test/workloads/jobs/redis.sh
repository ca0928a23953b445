#!/bin/sh
# Redis with TCP and Unix clients, a save from a forked child, and a restart from its log.
# shellcheck source=common.sh
. "${0%/*}/common.sh"

tcp() { redis-cli -e -p 7000 "$@"; }
unix() { redis-cli -e -s redis.sock "$@"; }
saved() { tcp info persistence | grep rdb_bgsave_in_progress:0 && test -s dump.rdb; }

start() {
	redis-server --bind 127.0.0.1 --port 7000 --unixsocket redis.sock --appendonly yes >&2 &
	server=$!
	await tcp dbsize
}

stop() {
	kill $server
	wait $server
}

start
tcp set greeting hello
unix get greeting
redis-benchmark -p 7000 -c 20 -n 5000 incr tcp >&2
redis-benchmark -s redis.sock -c 20 -n 5000 -P 10 incr unix >&2
tcp bgsave
await saved
stop
redis-check-rdb dump.rdb | grep 'keys read'

start
unix mget greeting tcp unix
stop
