#!/bin/sh
# su goes through PAM to another user, who has lost what root could do.
# shellcheck source=../common.sh
. "${0%/*}/../common.sh"

useradd --create-home --uid 4321 --user-group --shell /bin/sh sample
su sample --command 'id; grep -E "^(Uid|CapEff)" /proc/self/status'
su --login sample --command 'pwd; touch mine; stat --format %U mine'
su sample --command 'touch /etc/intruder' 2>&1 || echo "status $?"
su sample --command "kill -0 $$" 2>/dev/null || echo "status $?"
id -u
