/* Host scripts (script.h) that use named sandboxes. */
#pragma once

#include "test/e2e/script.h"

/*
 * Every sandbox is deleted when the script ends. It has these functions:
 *
 *   up ID [FLAGS]       starts a detached sandbox, with the flags in $FLAGS too
 *   inside ID SCRIPT    runs a shell script in it
 *   field ID NAME       prints a field of `list --json`
 *   status COMMAND...   prints the exit status
 *   soon COMMAND...     waits until it succeeds, for what no event announces
 *   family ID           prints the ids of its runsbx, its sentry and the sentry's children
 */
struct command named_script(enum user user, const char *script);
#define NAMED(script) process_finish(process_start(named_script(USER_CALLER, script)))
