/*
 * Exec. The sentry resolves the target in its own tree, the host runs the stub, and the stub asks
 * for the files and a plan to map them by.
 */
#pragma once

#include "sentry/task.h"

/*
 * Resolves `path` through "#!" lines to a program and its interpreter, with exec's errors.
 * `flags` are WALK_*.
 */
int exec_prepare(const struct actor *actor, const struct guest_path *path, unsigned int flags,
		 struct exec_request **out);

/* The path that was asked for. */
const char *exec_request_path(const struct exec_request *request);

void exec_request_free(struct exec_request *request); /* takes NULL */

/* The host has started the stub for task->exec: updates the task as exec does. */
void exec_commit(struct task *task);

/* The host has refused to start it, with `result`. */
void exec_abandon(struct task *task, long result);

/* Answers the stub's STUB_IOCTL. Returns as a handler does. */
long exec_hand_over(struct task *task);
