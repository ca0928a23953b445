#!/bin/sh
# dpkg installs a package, runs its script, and purges it.
# shellcheck source=../common.sh
. "${0%/*}/../common.sh"

make_package sample-tool
dpkg --install sample-tool.deb >&2
sample-tool
dpkg-query --show --showformat '${Package} ${Version} ${Status}\n' sample-tool
dpkg --verify sample-tool
stat --format '%U:%G %a %n' /usr/bin/sample-tool /etc/sample-tool.conf /var/lib/sample-tool

dpkg --purge sample-tool >&2
test ! -e /usr/bin/sample-tool
test ! -e /etc/sample-tool.conf
