/*
 * What flags add to the life of a sandbox (run.h). A step that fails puts the cause and the remedy
 * in `why`, and the run ends with status 125.
 */
#pragma once

#include "tools/runsbx/run.h"

/* The plan is built, and there is no sentry yet: the time to refuse what cannot work. */
int steps_prepare(struct run *run, struct buf *why);

/* The sentry has its configuration, and the command comes next. Signals are captured. */
int steps_before_command(struct run *run, struct buf *why);

/*
 * The command has run, however it ended, and every guest is gone. The terminal and the signals are
 * the caller's again, and the sentry has not been told to leave.
 */
int steps_after_command(struct run *run, struct buf *why);
