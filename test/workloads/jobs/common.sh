# shellcheck shell=sh
# What the shell jobs share.
set -eu

# The jobs write where they stand, and some of them change the system.
if [ "$PWD" != /tmp/work ]; then
	echo "$0: start jobs with test/workloads/run" >&2
	exit 2
fi

# Repeats a command until it succeeds, for 30 seconds at least.
await() {
	tries=600
	until "$@" >/dev/null 2>&1; do
		tries=$((tries - 1))
		if [ $tries = 0 ]; then
			echo "gave up waiting for: $*" >&2
			"$@" >&2
			return
		fi
		sleep 0.05
	done
}

# Hands a file to the runner.
artifact() {
	test -s "$1"
	echo "artifact $1 $(base64 -w 0 "$1")"
}

# Usage: make_package NAME [DEPENDENCY]
# Builds NAME.deb, with a command of that name, a configuration file and a postinst script.
make_package() {
	mkdir -p "$1/DEBIAN" "$1/usr/bin" "$1/etc"
	printf '%s\n' "Package: $1" 'Version: 1.0' 'Architecture: all' "Depends: ${2:-dpkg}" \
		'Maintainer: Nobody <nobody@example.com>' 'Description: a sample' >"$1/DEBIAN/control"
	echo "/etc/$1.conf" >"$1/DEBIAN/conffiles"
	echo "greeting from $1" >"$1/etc/$1.conf"
	printf '#!/bin/sh\ncat /etc/%s.conf\n' "$1" >"$1/usr/bin/$1"
	printf '#!/bin/sh\ninstall -d -o daemon -m 750 /var/lib/%s\n' "$1" >"$1/DEBIAN/postinst"
	chmod 755 "$1/usr/bin/$1" "$1/DEBIAN/postinst"
	dpkg-deb --build "$1" "$1.deb" >&2
}
