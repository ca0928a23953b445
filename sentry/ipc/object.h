/* What segments, semaphore sets and message queues share: keys, ids, owners and sleepers. */
#pragma once

#include "sentry/task.h"

#include <sys/ipc.h>

/* As mode bits of any class. */
#define IPC_READ 0444
#define IPC_WRITE 0222
#define IPC_EXECUTE 0111

/* Each kind of object has this in a structure of its own. */
struct ipc_object {
	int id;
	struct ipc_perm perm;
	time_t ctime;
	struct hash_link key_link;
	struct list sleepers; /* struct ipc_sleeper, oldest first */
};

/* The objects of one kind. */
struct ipc_table {
	struct ipc_object **slots;
	int capacity;
	mode_t mode_flags; /* what a mode may hold beside permissions */
	/* Makes an object, and leaves its struct ipc_object zeroed. */
	int (*create)(pid_t creator, key_t key, uint64_t size, struct ipc_object **out);
	/* The most that a get call may ask of an existing object. NULL if there is no such thing.
	 */
	uint64_t (*size)(const struct ipc_object *object);

	struct hash_table by_key;
	int count;
	int end; /* one past the highest slot in use */
	uint16_t sequence;
};

/* shmget(), semget() and msgget(). Returns an id. */
int ipc_get(struct ipc_table *table, const struct task *task, key_t key, uint64_t size, int flags);

/* The object with this id, if the task may use it as the IPC_READ, ... bits in `want` say. */
int ipc_find(const struct ipc_table *table, const struct task *task, int id, int want,
	     struct ipc_object **out);

/* As ipc_find(), for the *_STAT commands, which name a slot. */
int ipc_find_slot(const struct ipc_table *table, const struct task *task, int slot, int want,
		  struct ipc_object **out);

/* As ipc_find(), for IPC_SET and IPC_RMID, which only an owner may use. */
int ipc_find_owned(const struct ipc_table *table, const struct task *task, int id,
		   struct ipc_object **out);

int ipc_permission(const struct ipc_object *object, const struct task *task, int want);
bool ipc_owned_by(const struct ipc_object *object, const struct task *task);

/* IPC_SET. */
int ipc_set(struct ipc_object *object, const struct ipc_perm *perm);

/* Frees the key for another object. */
void ipc_make_private(struct ipc_table *table, struct ipc_object *object);

/* Takes it out of the table, and fails its sleepers with EIDRM. The caller frees it. */
void ipc_remove(struct ipc_table *table, struct ipc_object *object);

/* Writes the answer to an *_INFO command, and returns that command's result. */
int ipc_write_info(const struct ipc_table *table, const struct task *task, guest_addr to,
		   const void *info, size_t size);

/* Counts the sentry's own memory for semaphores and messages against one limit: 0 or -ENOMEM. */
int ipc_charge(size_t bytes);
void ipc_refund(size_t bytes);

static inline pid_t ipc_pid(const struct task *task)
{
	return pid_to_guest(task->process->pid);
}

/*
 * A blocked call, kept as its waiter's state. As on Linux, whoever makes it possible carries it
 * out, so the sleeper can neither miss a brief chance nor be overtaken before it runs again.
 */
struct ipc_sleeper {
	struct list link; /* until it has a result */
	struct waitq queue;
	long result;
};

/* Puts the task to sleep on `object`. Returns as wait_on() does. */
int ipc_sleep(struct ipc_object *object, struct ipc_sleeper *sleeper, struct task *task);
void ipc_wake(struct ipc_sleeper *sleeper, long result);

/* For checkpoints: writes what every kind of object has, with its `size` as a get call takes it. */
void ipc_write_object(struct buf *out, const struct ipc_table *table,
		      const struct ipc_object *object);

/* Reads that, and makes the object with its old id, within the limits of a get call. */
int ipc_read_object(struct reader *fields, struct ipc_table *table, struct ipc_object **out);

/* The object with this id, whoever may use it; or NULL. */
struct ipc_object *ipc_object_at(const struct ipc_table *table, uint32_t id);
