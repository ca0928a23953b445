#!/bin/sh
# Owners and modes are kept, survive tar, and bind other users.
# shellcheck source=../common.sh
. "${0%/*}/../common.sh"

as_daemon() { setpriv --reuid daemon --regid daemon --clear-groups "$@"; }

mkdir -p tree/shared copy
echo secret >tree/private
echo program >tree/setuid
ln -s private tree/link
chmod 600 tree/private
chmod 4755 tree/setuid
chown 1234:5678 tree/setuid
chown --no-dereference daemon tree/link
chown daemon:mail tree/shared
chmod 2770 tree/shared

as_daemon touch tree/shared/new
as_daemon cat tree/private 2>&1 || echo "status $?"
as_daemon chown root tree/shared/new 2>&1 || echo "status $?"
as_daemon rm -f tree/private 2>&1 || echo "status $?"

tar --create tree | tar --extract --directory copy
find copy -printf '%U:%G %m %p\n' | sort
