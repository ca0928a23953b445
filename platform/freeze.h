/*
 * Bringing every guest thread to rest between two of its own instructions.
 *
 * Unlike a pause, this lets the sentry finish what it is serving. A call that sleeps is
 * interrupted, and made again at the thaw. So all there is to a frozen thread is in the host, and
 * in `freeze`.
 */
#pragma once

#include "platform/x86_64/arch.h"

struct tracee;

/* Part of a tracee. While `held`, the sentry may change what the thread is to be thawed with. */
struct freeze {
	bool held;
	struct regs regs;
	uint64_t signal_mask;
	bool sigstop_deferred; /* it gets that signal at the thaw */

	/* The rest is the platform's. */
	bool moved; /* it has been a puppet, so its stop and its registers are not those above */
	bool lacks_restart_block; /* its call was interrupted in another thread */
	/* The last call that the host has turned into restart_syscall(), as far as was seen. */
	struct syscall restarted;
};

/* Holds each thread at its next stop where `fit` agrees, which may look at its `freeze.regs`. */
void freeze_begin(bool (*fit)(const struct tracee *tracee));

/* Whether every thread is held. If not, prods the others: so ask again until it is. */
bool freeze_is_complete(void);

/* Holds a new guest that is still stopped at its exec. It is to be given registers. */
int freeze_adopt(struct tracee *tracee);

/* The registers with which another thread, that has no kernel state of this one's, can go on. */
struct regs freeze_portable_regs(const struct tracee *tracee);
void freeze_set_portable_regs(struct tracee *tracee, const struct regs *regs);

/* Lets every thread go on, or pauses them again if they were paused. */
void freeze_end(void);

/* The same, but pauses them in any case. */
void freeze_end_in_pause(void);
