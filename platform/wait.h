/*
 * How a served call blocks without blocking the sentry.
 *
 * Code that cannot go on returns wait_on(). Its callers pass that up as they would an error, and
 * the guest sleeps. When the queue is woken or the deadline passes, the handler runs again from
 * its start, so it must have no effect before its last wait, other than on `state`.
 */
#pragma once

#include "platform/list.h"

/* The kernel's own codes for an interrupted call. A guest never sees them. */
#define ERESTARTSYS 512    /* EINTR, unless the handler has SA_RESTART */
#define ERESTARTNOINTR 513 /* always made again */
#define ERESTARTNOHAND 514 /* EINTR if a handler runs */
#define ERESTART_RESTARTBLOCK 516

/* Never seen by a guest either: the call is to sleep. */
#define ESLEEP 600

/* Zeroed, it is empty. Wake it before freeing it. */
struct waitq {
	struct list waiters;
};

/* Each task has one. All but `wake` is cleared when its call ends, whichever way. */
struct waiter {
	struct list link;
	void (*wake)(struct waiter *waiter);
	int interrupted_result;
	/* On monotonic_ns(), or 0 for none. The handler sets it in its first run. */
	int64_t deadline;
	bool timed_out;
	/* What the call keeps between its runs, or between its steps. */
	void *state;
	void (*drop_state)(void *state);
};

/* Returns -ESLEEP. `interrupted_result` is one of the -ERESTART* codes. */
int wait_on(struct waiter *waiter, struct waitq *queue, int interrupted_result);

/* Wakes every waiter. Their handlers run later, never from within this call. */
void waitq_wake(struct waitq *queue);

/* Sets `state`, dropping any earlier one. */
void waiter_keep(struct waiter *waiter, void *state, void (*drop_state)(void *state));

void waiter_reset(struct waiter *waiter);
