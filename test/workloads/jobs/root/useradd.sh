#!/bin/sh
# useradd and groupadd rewrite the account files and make a home folder.
# shellcheck source=../common.sh
. "${0%/*}/../common.sh"

groupadd --gid 4300 sample-team
useradd --create-home --uid 4321 --user-group --groups sample-team --shell /bin/sh sample
id sample
# The sandbox hides /etc/shadow, so where the password is kept differs, but not that it is locked.
getent passwd sample | cut -d : -f 1,3-
passwd --status sample | cut -d " " -f 1,2
find /home/sample -printf '%u:%g %m %p\n' | sort

userdel --remove sample
getent passwd sample || echo removed
test ! -e /home/sample
