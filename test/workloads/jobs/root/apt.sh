#!/bin/sh
# apt-get installs a package and its dependency from a local repository, fetching as _apt.
# shellcheck source=../common.sh
. "${0%/*}/../common.sh"

apt_get() {
	apt-get -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Etc::SourceParts=- \
		-o APT::Get::List-Cleanup=false "$@" >&2
}

make_package sample-base
make_package sample-app sample-base
for file in *.deb; do
	dpkg-deb --field "$file"
	printf 'Filename: ./%s\nSize: %s\nSHA256: %s\n\n' "$file" "$(wc -c <"$file")" \
		"$(sha256sum "$file" | cut -d ' ' -f 1)"
done >Packages
echo "deb [trusted=yes] copy:$PWD ./" >sources.list

apt_get update
apt_get install --yes sample-app
sample-app
sample-base
dpkg-query --show --showformat '${Package} ${Status}\n' 'sample-*'
apt-mark showauto sample-base
