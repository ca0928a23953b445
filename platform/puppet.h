/*
 * Making a frozen thread (platform/freeze.h) run calls for the sentry.
 *
 * The sentry waits for each, and serves nothing meanwhile. So every guest must be frozen, and no
 * call may block. The host runs the calls as they are, with its own ids and past the table's
 * handlers: each must be as harmless as a continued one, whatever a checkpoint's file says. The
 * thread gets no signal, and has its registers and mask back when it is thawed.
 */
#pragma once

#include "platform/trap.h"

#define PUPPET_DATA_SIZE (1u << 20)

/* Where the calls' arguments and results may go: PUPPET_DATA_SIZE bytes in every address space. */
guest_addr puppet_data(void);

/* Returns the call's result; or -ESRCH if the thread is gone, as it then is for all later calls. */
long puppet_call(struct tracee *tracee, struct syscall call);

/* Runs the calls in order, many times quicker than one by one. A failure does not end the run. */
int puppet_run(struct tracee *tracee, const struct syscall *calls, size_t count, long *results);

/* The same, where every call must succeed. Returns the first failure. */
int puppet_run_all(struct tracee *tracee, const struct syscall *calls, size_t count);

/*
 * Gives the thread a copy of the sentry's `fd` at `number`, or with -1 at the lowest that is free.
 * Of `flags`, only O_CLOEXEC counts. Returns the number.
 */
int puppet_give_fd(struct tracee *tracee, int fd, int number, int flags);

/*
 * Fills `fds` with close-on-exec descriptors of the very open files that the thread has at
 * `numbers`. Its table needs one free place meanwhile. After a failure none is left open.
 */
int puppet_take_fds(struct tracee *tracee, const int *numbers, size_t count, int *fds);

/* Has the thread call clone(), and returns the child, which is frozen too. Else NULL and `*err`. */
struct tracee *puppet_clone(struct tracee *tracee, uint64_t flags, int *err);

/* Ends a process that has one thread, so that its parent finds `status` as from waitpid(). */
int puppet_end(struct tracee *tracee, int status);
