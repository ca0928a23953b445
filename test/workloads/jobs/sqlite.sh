#!/bin/sh
# Two writers share a database in WAL mode, which rests on record locks and a shared mapping.
# shellcheck source=common.sh
. "${0%/*}/common.sh"

write_rows() {
	{
		echo '.timeout 60000'
		for batch in $(seq 100); do
			echo "INSERT INTO item SELECT '$1', $batch * value FROM generate_series(1, 100);"
		done
	} | sqlite3 -bail data.db
}

sqlite3 data.db 'PRAGMA journal_mode = WAL; CREATE TABLE item (writer TEXT, amount INTEGER);'
write_rows first &
first=$!
write_rows second
wait $first

sqlite3 -bail data.db '
	CREATE INDEX by_amount ON item (amount);
	VACUUM;
	PRAGMA integrity_check;
	SELECT writer, count(*), sum(amount) FROM item GROUP BY writer;'
ls
