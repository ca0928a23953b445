/* The event loop that attends a running command: its signals, its streams and its limits. */
#pragma once

#include "tools/runsbx/run.h"

/* How long a sentry gets to obey, and a destination to take more once the run is being ended. */
#define GRACE_NS NS_PER_SEC
/* For `delete --force`, which reports a sentry that had to be killed as a failure. */
#define DELETE_GRACE_NS (5 * NS_PER_SEC)
/* Large guests take long to die, and the files go with a sentry that is not waited for. */
#define EXPORT_GRACE_NS (30 * NS_PER_SEC)

/*
 * Follows a command that has been sent. Returns once it has ended and its output has been
 * delivered. A sentry that has reported the end is left alive, and any other has been reaped.
 */
void supervise(struct run *run);

/* As poll(), with a deadline on the clock of monotonic_ns(), or NEVER. A signal makes it 0. */
int poll_until(struct pollfd *slots, size_t count, int64_t deadline);
