/*
 * File locks are the host's own, taken on inodes that only this sandbox has. So the first lock on
 * an image file or a folder swaps the descriptor for one of such an inode.
 */
#pragma once

#include "sentry/task.h"

/* Serves flock(), or a locking command of fcntl(). */
long lock_serve(struct task *task, const struct syscall *call);

/*
 * A lock belongs to an open file, which flock(1) has from its shell. So the ancestors that hold the
 * same file at the same number get the swap too, at their next served call. This makes a swap that
 * is due and goes on with `then`. It returns 0 if there is none, and otherwise as a handler does.
 */
long lock_catch_up(struct task *task, trap_step *then);

/* Leaves that swap to the caller: returns the descriptor that is due at `number`, or -ENOENT. */
int lock_take_swap(struct task *task, int *number, int *flags);

void lock_swap_free(struct lock_swap *swap); /* takes NULL */
