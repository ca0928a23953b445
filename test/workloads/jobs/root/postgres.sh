#!/bin/sh
# PostgreSQL, dropping from root: TCP and Unix clients, a parallel query, and a restart.
# shellcheck source=../common.sh
. "${0%/*}/../common.sh"

for folder in /usr/lib/postgresql/*/bin; do
	PATH=$folder:$PATH
done

as_postgres() { setpriv --reuid postgres --regid postgres --init-groups "$@"; }
control() { as_postgres pg_ctl --pgdata data --wait "$@" >&2; }
query() { as_postgres psql --no-psqlrc --quiet --no-align --tuples-only --host "$1" -c "$2"; }

install -d -o postgres -g postgres data sockets
# Peer authentication asks the socket who its client is.
as_postgres initdb --pgdata data --no-sync --auth-local peer --auth-host trust >&2
cat >>data/postgresql.conf <<END
unix_socket_directories = '$PWD/sockets'
parallel_setup_cost = 0
min_parallel_table_scan_size = 0
END
control start

query "$PWD/sockets" 'CREATE TABLE item AS SELECT n FROM generate_series(1, 200000) n; ANALYZE'
query "$PWD/sockets" 'SELECT current_user'
query 127.0.0.1 'SELECT inet_client_addr(), count(*), sum(n) FROM item'
query 127.0.0.1 'EXPLAIN ANALYZE SELECT sum(n) FROM item' | grep -o 'Workers Launched.*'

control restart --mode immediate
query 127.0.0.1 'SELECT count(*) FROM item'
control stop
stat --format '%U %a %n' data data/PG_VERSION
