/*
 * Following a guest thread through its own calls and signals, and holding it at a stop.
 *
 * A thread is offered only at stops where no approved call lies ahead of it: before the filter has
 * seen its call, after the last step of a served one, or outside any call. Whatever is done to its
 * registers there, the guest could have done itself. Substitutes and the stub's calls stay hidden.
 */
#pragma once

#include "platform/x86_64/arch.h"

struct tracee;

/* Which stops are offered. The last two include those of FOLLOW_SIGNALS. */
enum follow_mode {
	FOLLOW_NONE,
	FOLLOW_SIGNALS, /* signals, job control and the life cycle */
	FOLLOW_CALLS,   /* each call's entry and return */
	FOLLOW_STEPS,   /* the end of the next instruction */
};

enum stop_kind {
	STOP_ENTRY,
	STOP_RETURN,
	STOP_STEP,   /* after a served call; any other step ends in a STOP_SIGNAL */
	STOP_SIGNAL, /* before `signal` is delivered */
	STOP_GROUP,  /* its process is stopped, by `signal` */
	STOP_TRAP,   /* after follow_interrupt() or follow_listen() */
	STOP_EVENT,  /* a PTRACE_EVENT_* `event` of the life cycle, with its `message` */
};

struct stop {
	enum stop_kind kind;
	int signal, event;
	unsigned long message;
};

/* Sees a call that has returned, and may change *result. Returns whether to see the next too. */
typedef bool follow_filter(struct tracee *tracee, const struct syscall *call, long *result);

/* Part of a tracee. Others may read `held` and `stop`. */
struct follow {
	enum follow_mode mode;
	bool held;
	struct stop stop;
	follow_filter *filter;
	/* Others may set it while the thread is stopped. It runs while the memory is still there.
	 */
	void (*before_exit)(struct tracee *tracee);

	/* PTRACE_O_* beyond the sentry's own: those that are wanted, and those that the host has.
	 */
	unsigned int options, host_options;
	/* The thread's id before an exec that is still to be offered, or 0. */
	pid_t exec_tid;
	bool loading; /* the stub may still be at work */
	bool stepping;
	bool listening;
	bool call_skipped;
	bool interrupt_wanted;
	bool sigstop_deferred;
	bool left_group_stop; /* it runs, though the host counts its process as stopped */
};

/* Starts in FOLLOW_SIGNALS. Stops go to the `stopped` hook of struct trap_hooks. */
void follow_begin(struct tracee *tracee);

/* Lets the thread go. If it is held, `signal` counts as in follow_release(). */
void follow_end(struct tracee *tracee, int signal);

/* Asks for the events that cost a further stop: PTRACE_O_TRACEEXIT and PTRACE_O_TRACEVFORKDONE. */
void follow_set_options(struct tracee *tracee, unsigned int options);

/* Brings about a stop soon: STOP_TRAP or STOP_GROUP, unless the thread is held at another first. */
void follow_interrupt(struct tracee *tracee);

/* Sends a signal to this very thread. */
void follow_send_signal(const struct tracee *tracee, int signal);

/* Ends a hold, with `signal` or 0 as in PTRACE_CONT. The next stop may be offered from within. */
void follow_release(struct tracee *tracee, enum follow_mode mode, int signal);

/* Ends a hold at STOP_GROUP or STOP_TRAP, but leaves the thread stopped as PTRACE_LISTEN does. */
void follow_listen(struct tracee *tracee);

/*
 * From a handler: passes the results of the thread's next calls, perhaps starting with this one,
 * through `filter`, until that declines or an exec succeeds. Each costs two ptrace stops.
 */
void follow_results(struct tracee *tracee, follow_filter *filter);
