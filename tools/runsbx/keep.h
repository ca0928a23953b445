/* What becomes of a run's results: --keep, --review, and the line that tells of their loss. */
#pragma once

#include "tools/runsbx/run.h"

/* Refuses a destination that cannot be written, and has the sentry stay if it will be asked. */
int keep_prepare(struct run *run, struct buf *why);

/* For after the command, however it has ended. */
int keep_results(struct run *run, struct buf *why);
