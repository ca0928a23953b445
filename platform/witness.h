/*
 * Watching a thread's own calls and signals without changing them, beside any follower
 * (platform/follow.h). Substitutes and the stub's calls stay hidden. Children inherit the watch.
 */
#pragma once

#include "platform/list.h"
#include "platform/x86_64/arch.h"

#include <signal.h>

/* Set in the number of a call of another ABI. */
#define FOREIGN_CALL (1 << 29)

struct tracee;

/* In each of these the thread is stopped, unless it has died. */
struct witness_hooks {
	void (*entered)(struct tracee *tracee, const struct syscall *call);
	/* Once for each `entered`. `result` is NULL for a call that never returns. */
	void (*returned)(struct tracee *tracee, const struct syscall *call, const long *result);
	/* The signal is about to be delivered. */
	void (*signalled)(struct tracee *tracee, const siginfo_t *info);
	void (*group_stopped)(struct tracee *tracee, int signal);
	/* The stop that witness_ask_stop() asked for. */
	void (*stopped)(struct tracee *tracee);
	void (*died)(struct tracee *tracee, int status);
	/* Whether the thread must stay at this stop, until witness_wake() finds otherwise. */
	bool (*must_wait)(struct tracee *tracee);
};

/* Part of a tracee. Others may read `hooks`, and clear `sees_calls`. */
struct witness {
	const struct witness_hooks *hooks; /* NULL if the thread is not watched */
	bool sees_calls;

	bool loading; /* the stub is at work */
	bool at_entry, in_call;
	bool stop_wanted;
	struct syscall call;
	/* The result of an interrupted call, which the signal's stop may still change. */
	bool unsettled;
	long result;

	struct list waiting;
	int request, signal; /* to end the wait with */
};

/* For the first thread of a command, before tracee_start(). Calls cost two ptrace stops each. */
void witness_begin(struct tracee *tracee, const struct witness_hooks *hooks, bool sees_calls);

/* Has `stopped` called soon. If the thread is in a served call, that is before it runs on. */
void witness_ask_stop(struct tracee *tracee);

void witness_wake(void);
