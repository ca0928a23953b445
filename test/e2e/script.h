/* Tests that are shell scripts on the host, and call runsbx several times. */
#pragma once

#include "test/e2e/harness.h"

/*
 * The command for a script under `sh -eu`, in a new scratch folder of `user`. runsbx is on its
 * PATH, and has a home, a state folder and a cache of its own, all in $SCRATCH. $SOURCE is the
 * source tree. `refused COMMAND...` prints the message of a command that must fail with status 125.
 */
struct command host_script(enum user user, const char *script);
#define SCRIPT(script) process_finish(process_start(host_script(USER_CALLER, script)))

/* Nobody, where the caller is root; else the caller. */
enum user unprivileged_user(void);
