/* What the calls that name a clock share. */
#pragma once

#include "sentry/task.h"

/*
 * If the first argument is the CPU clock of a process or thread, names that as the host does.
 * -EINVAL for one outside the sandbox.
 */
int clock_translate(struct syscall *call);

/* If the argument points to a deadline on a clock that is shifted, points it at the host's. */
int clock_shift_deadline(struct task *task, struct syscall *call, int index, clockid_t clock);
