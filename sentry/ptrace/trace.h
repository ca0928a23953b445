/*
 * ptrace between guests. The sentry is every thread's real tracer, so it keeps the ties between
 * guest tracers and their tracees itself, and turns the stops of platform/follow.h into theirs.
 */
#pragma once

#include "sentry/task.h"

#include <signal.h>

/* Ties a tracee to its tracer. It outlives the tracee until the tracer has heard of the exit. */
struct trace {
	struct list link; /* in the `traces` of the tracer's process */
	struct task *tracer;
	struct task *task; /* NULL once it has exited */
	unsigned int options;
	bool seized;
	/* Whether the tracer's process is the parent of the tracee's. */
	bool parent_traces;
	unsigned long message;

	/* The last stop or the exit, as from waitpid(), and whether a wait is still to get it. */
	int status;
	bool unreported;
	/* Who the tracee was at that time. */
	pid_t tid, group;
	uid_t uid;
};

/* Checks permission, then has `tracer` trace `task` with the PTRACE_O_* `options`. */
int trace_attach(struct task *tracer, struct task *task, bool seize, unsigned int options);

void trace_set_options(struct trace *trace, unsigned int options);

/* Lets the tracee go, if there still is one, with `signal` as in PTRACE_DETACH. Frees `trace`. */
void trace_end(struct trace *trace, int signal);

/* Whether the host's own wait tells the tracer of this live tracee's exit. */
bool trace_is_of_child(const struct trace *trace);

/* Fills in a zeroed `info` as SIGCHLD and waitid() tell of `status`. */
void trace_describe(const struct trace *trace, siginfo_t *info);

/* The `stopped` hook of struct trap_hooks. */
bool trace_stopped(struct tracee *tracee, const struct stop *stop);

/* Undoes all ties of a task that is about to be freed, as a tracee and as a tracer. */
void trace_task_exited(struct task *task, int status);
