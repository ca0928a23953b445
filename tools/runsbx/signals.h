/* runsbx takes its signals from a descriptor, so that none ends it before it has tidied up. */
#pragma once

#include <signal.h>
#include <sys/signalfd.h>

#include "platform/util.h"

/* Never blocked or forwarded: relay.c interrupts its own system calls with it. */
#define WAKE_SIGNAL SIGURG

struct signals {
	int fd;
	/* What the caller left in place, and the command is to inherit: bit N - 1 for signal N. */
	uint64_t ignored, blocked;
};

static inline uint64_t signal_bit(int signal)
{
	return UINT64_C(1) << (signal - 1);
}

/* Notes the caller's state, and diverts every signal to `signals->fd`. */
int signals_capture(struct signals *signals);

/* Closes the descriptor. From here on, new signals act on runsbx as the caller arranged. */
void signals_release(struct signals *signals);

/* Takes one pending signal, if there is any. */
bool signals_next(const struct signals *signals, struct signalfd_siginfo *info);

/* Whether the caller left `signal` to take its default action. */
bool signals_is_default(const struct signals *signals, int signal);

/* Stops runsbx with a job-control signal. Returns once it is continued, or if it cannot stop. */
void signals_stop_self(int signal);

/* Takes the default action of `signal`, which the first process of a container survives. */
void signals_die_of(int signal);
