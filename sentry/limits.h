/*
 * Limits on the whole sandbox, kept without cgroups. Reaching one ends the sandbox.
 *
 * Memory, file space and CPU time are sampled. The next sample comes when the guests could, at
 * their fastest, have used up what is left. If they are all asleep, it comes when one wakes.
 */
#pragma once

#include "sentry/control.h"
#include "sentry/task.h"

#include <sched.h>

/* Call it once the mounts are built, and before the first guest starts. */
void limits_start(const struct limits *given);

/* Takes a sample now. Sampling stops while there is no task, or the sandbox is paused. */
void limits_sample(void);

/* Starts it again, for a new process. */
void limits_watch(void);

/* A limit that was passed since the last sample, for when the command has ended by itself. */
enum limit_kind limits_final_check(void);

/* Ends the sandbox if one more task would be too many. */
void limits_check_tasks(void);

/* Whether the limit on memory is to be shown in place of the host's. Then gives it and the use. */
bool limits_shown_memory(uint64_t *total, uint64_t *used);
uint64_t limits_peak_memory(void);

/* The limit on memory in bytes, or 0. */
uint64_t limits_memory(void);

/* The CPUs that guests may run on, or NULL if that is not limited. */
const cpu_set_t *limits_cpus(void);
