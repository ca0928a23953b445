/* The event loop that attends a running command: its signals, its streams and its limits. */
#pragma once

#include "tools/runsbx/cgroup.h"
#include "tools/runsbx/child.h"
#include "tools/runsbx/outcome.h"
#include "tools/runsbx/signals.h"
#include "tools/runsbx/streams.h"

/* How long a sentry gets to obey, and a destination to take more once the run is being ended. */
#define GRACE_NS NS_PER_SEC

#define NEVER INT64_MAX

/*
 * Follows a sentry that has been sent CONTROL_START. Returns once it has been reaped and the output
 * has been delivered. `deadline` is on the clock of monotonic_ns(), or NEVER.
 */
void supervise(struct child *sentry, struct streams *streams, const struct signals *signals,
	       const struct cgroup *cgroup, int64_t deadline, struct outcome *outcome);
