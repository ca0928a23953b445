/*
 * --trace and --show-denied. A spectator is a socket to a runsbx-trace (platform/observation.h),
 * for one job or for all. While it is full, the guests that it observes wait.
 */
#pragma once

#include "platform/buf.h"

#define ALL_JOBS 0

struct task;

/* Part of a task. */
struct task_observed {
	/* A denial that waits for the thread's stop, and the spectators that are to have it. */
	struct buf denial, audience;
	uint64_t fault_stack; /* its stack pointer at the last fault that it handled, or 0 */
	size_t next_argument; /* of its call, the first that is not printed yet */
};

/* `observed` holds OBSERVE_* bits. Returns the reader's end of the socket. */
int observe_start(uint64_t job, unsigned int observed);

/* Takes in a command's first task, before it starts. A restore's has no `argv`. */
void observe_command(struct task *task, const char *const *argv, const char *const *envp);

/* Its reader gets what is left, and then the end. */
void observe_end_job(uint64_t job);

/* The same for all, without waiting: the guests are gone. */
void observe_finish(void);
