#!/bin/bash
set -euo pipefail

export GIT_CONFIG_NOSYSTEM=1
git config --global user.name Tester
git config --global user.email tester@example.invalid

git init -q -b main origin
cd origin
seq 100 >numbers
git add numbers
git commit -qm 'Add numbers'

git switch -qc side
sed -i 's/^1$/one/' numbers
git commit -qam 'Spell the first'
git switch -q main
echo 101 >>numbers
git commit -qam 'Add another'
git merge -q --no-edit side >/dev/null
git gc -q
git fsck --no-progress --no-dangling
cd ..

git clone -q origin linked
git clone -q "file://$PWD/origin" piped
cmp linked/numbers piped/numbers
[[ $(sed -n '1p;$p' piped/numbers | xargs) == 'one 101' ]]
[[ $(git -C piped rev-list --count HEAD) == 4 && -z $(git -C linked status --porcelain) ]]

echo 'done'
