#!/bin/bash
set -euo pipefail

describe() {
	(cd "$1" && find . -mindepth 1 -printf '%p %y %m %n %l %Ts\n' | sort)
}

mkdir -p source/nested/deeper
seq 50000 >source/numbers
install -m 750 /bin/true source/nested/tool
ln source/numbers source/nested/hard
ln -s ../numbers source/nested/soft
truncate -s 5M source/sparse
touch -d @1000000000 source/nested/deeper

cp -a source copy
diff -r source copy
[[ $(describe source) == "$(describe copy)" ]]

tar -czf archive.tgz source
mkdir unpacked
tar -xpzf archive.tgz -C unpacked
[[ $(describe source) == "$(describe unpacked/source)" ]]

mv copy moved
moved/nested/tool
sed -i 's/^1$/one/' moved/numbers
[[ $(head -n 1 moved/numbers) == one && $(head -n 1 moved/nested/hard) == 1 ]]
[[ $(realpath moved/nested/soft) == "$PWD/moved/numbers" ]]
[[ $(sort -rn -S 64K -T . source/numbers | sed -n 1p) == 50000 ]]
[[ $(dd if=/dev/zero bs=4k count=3 status=none | wc -c) == 12288 ]]
[[ $(grep -rlx 49999 source | wc -l) == 2 ]]
[[ $(stat -c %u source) == "$(id -u)" ]]
[[ $(du -sb source | cut -f 1) -gt 5000000 ]]
ls -lR source >/dev/null

temporary=$(mktemp)
rm "$temporary"
chmod -R a-w moved
chmod -R u+w moved
rm -r source moved unpacked archive.tgz
[[ -z $(ls -A) ]]

echo 'done'
