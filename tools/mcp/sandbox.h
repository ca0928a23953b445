/*
 * The server's one sandbox. It is a named one, whose runsbx is a child of this process and gets
 * SIGTERM when this one dies in any way. It then ends its guests, and saves what the flags ask for.
 */
#pragma once

#include "tools/runsbx/options.h"

/*
 * Returns 0 once it is up, or else the exit status, the cause having been told. Call it before
 * there is a second thread. The arguments must last.
 */
int sandbox_open(struct options *options, const char *runsbx);

const char *sandbox_id(void);

/* Fails once it has ended, after which its id may be another's. */
int sandbox_check(struct buf *why);

/* Adds what a model needs to know about its policy. */
void sandbox_describe(struct buf *text);

/* Adds the command line that shows its changes. */
void sandbox_diff_command(struct strlist *words, bool patch);

/* Ends it, waits until its results are saved, and exits. Safe in a signal handler. */
_Noreturn void sandbox_close_and_exit(void);
