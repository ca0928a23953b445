/*
 * System V IPC, as the rest of the sentry sees it. It is emulated wholly: the host's objects would
 * be shared with other processes, and would outlive the sandbox.
 */
#pragma once

#include "platform/buf.h"

/* A task's part. Zeroed, it has nothing attached and nothing to undo. */
struct task_ipc {
	struct shm_space *space; /* shared by CLONE_VM */
	struct undo_list *undo;  /* shared by CLONE_SYSVSEM */
};

struct task;

/* Gives a new task what `clone_flags` say that it shares or inherits. */
void shm_inherit(struct task *child, struct task *parent, uint64_t clone_flags);
void sem_inherit(struct task *child, struct task *parent, uint64_t clone_flags);

/* At an exec or exit. The last task to leave an address space detaches its segments. */
void shm_leave(struct task *task);

/* At an exit or unshare(). The last task to leave an undo list applies it. */
void sem_leave(struct task *task);

/* The texts of /proc/sysvipc. */
void shm_print(struct buf *out);
void sem_print(struct buf *out);
void msg_print(struct buf *out);
