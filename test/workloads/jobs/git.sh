#!/bin/sh
# Commits, a merge, repacking and clones. With fixed dates, the ids cover every byte and mode.
# shellcheck source=common.sh
. "${0%/*}/common.sh"

export GIT_AUTHOR_DATE='2020-01-01T00:00:00Z' GIT_COMMITTER_DATE='2020-01-01T00:00:00Z'
git config --global user.name Tester
git config --global user.email tester@example.com

git init --quiet --initial-branch main origin
cd origin
for round in 1 2 3; do
	for number in $(seq 50); do
		seq $((round * number)) >"file-$number"
	done
	chmod +x "file-$round"
	ln -s "file-$round" "link-$round"
	git add .
	git commit --quiet --message "Round $round"
done
git switch --quiet --create topic HEAD~
git mv file-50 renamed
git commit --quiet --message Rename
git switch --quiet main
git merge --quiet --no-edit topic >&2
git gc --quiet
git fsck --strict
git log --topo-order --format='%H %s'

cd ..
git clone --quiet origin linked
git clone --quiet "file://$PWD/origin" fetched
git -C linked rev-parse HEAD
cd fetched
echo changed >>file-1
rm file-2
touch untracked
git status --short
