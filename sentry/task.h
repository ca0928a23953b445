/* The sandbox's threads and processes. */
#pragma once

#include "fs/proc/proc.h"
#include "fs/vfs.h"
#include "platform/trap.h"
#include "sentry/audit.h"
#include "sentry/fast/path.h"
#include "sentry/folder_reads.h"
#include "sentry/huddle.h"
#include "sentry/ipc/ipc.h"
#include "sentry/observe/observe.h"
#include "sentry/pids.h"

#include <sys/resource.h>

struct exec_request;
struct trace;

struct process {
	pid_t pid;
	struct hash_link link;
	struct list sibling; /* in process_list() */
	/* Empty once it has ended. It stays listed until its parent has waited for it. */
	struct list tasks;
	struct node *exe;
	/* Equal in processes that share their memory, all but the first of which borrow it. */
	uint64_t memory_id;
	bool borrows_memory;
	/* Since its last exec, it or a thread of it has shared more or less than is usual. */
	bool is_entangled;
	struct lock_swap *lock_swap;
	/* What the guest set. The host's values must stay as the sentry needs them. */
	bool dumpable;
	struct rlimit core_limit;
	struct proc_settings proc_settings;
	/* Nanoseconds that it sees added, until it execs: see sentry/clocks.h. */
	int64_t monotonic_shift, boottime_shift;
	/* Of a zombie: who it was. */
	struct cred *last_cred;
	/* The ties of its threads to their tracees, and those threads that wait for news of one. */
	struct list traces;
	struct waitq trace_waiters;
	/* If set, gets the wait status once the last thread is gone. */
	void (*ended)(struct process *process, int status);
	/* The command that it descends from: see sentry/jobs.h. */
	uint64_t job;
	struct process_audit audit;
};

struct task {
	struct tracee tracee;
	struct actor actor;
	struct process *process;
	struct list sibling; /* in its process's `tasks` */
	/* From a clone call until its child is reported, or the next call shows that it failed. */
	bool cloning;
	uint64_t clone_flags;
	/* From an exec call until the stub has asked for it. */
	struct exec_request *exec;
	struct folder_reads folder_reads;
	/* The thread that made its process, which may be long gone. */
	pid_t parent_tid;
	/* Where CLONE_CHILD_SETTID has the host write an id that needs translating. */
	guest_addr tid_word;
	/* Its tie to the guest that traces it, if one does. */
	struct trace *trace;
	struct task_ipc ipc;
	struct task_fast fast;
	struct task_huddle huddle;
	struct task_observed observed;
	struct proc_name proc_name;
};

static inline struct task *task_of(struct tracee *tracee)
{
	return container_of(tracee, struct task, tracee);
}

/* These take host ids, and find nothing outside the sandbox. */
struct task *task_find(pid_t tid);
/* Finds a zombie too. */
struct process *process_find(pid_t pid);

/* The task that a guest means by `guest_tid`, where 0 is itself, or NULL. */
struct task *task_by_guest_id(struct task *caller, pid_t guest_tid);

/* Whether `guest_tid` is 0 or names a thread or zombie of the sandbox. */
bool guest_id_exists(pid_t guest_tid);

/* Whether any of the sandbox's processes is in the group with this host id. */
bool process_group_exists(pid_t group);

/* Every process, oldest first, with zombies that may be gone: process_find() tells. */
const struct list *process_list(void);

/* A live thread of `process`, or NULL for a zombie. */
struct task *process_any_task(const struct process *process);

/* Whether `task` may read or trace `target`, by their virtual ids: Linux's ptrace access check. */
bool task_may_inspect(const struct task *task, const struct task *target);

/* The first task of a command. Takes over `cred` and `fs`. */
struct task *task_create_first(pid_t pid, struct cred *cred, struct fs_context *fs);

/* Notes that `task` is about to clone. */
void task_begin_clone(struct task *task, uint64_t flags);
void task_end_clone(struct task *task);

/* How many threads there are. */
size_t task_total(void);

/* How many processes there have been. */
uint64_t process_births(void);

/* Whether threads, zombies and clones under way come to `limit`. */
bool task_count_reaches(size_t limit);

/* Takes over `cred`. */
void task_set_cred(struct task *task, struct cred *cred);

/* Gives `task` a root, working folder and umask of its own. */
void task_unshare_fs(struct task *task);

/* The life-cycle hooks of struct trap_hooks. */
void task_cloned(struct tracee *tracee, pid_t child);
void task_execed(struct tracee *tracee);
void task_exited(struct tracee *tracee, int status);

/* Takes a census of descriptors (fs/handle.h). */
void task_census(void);

/* One that frees nothing. Several full ones in a row would free what is on its way to a guest. */
void task_survey(void);

static inline int task_read(const struct task *task, guest_addr from, void *to, size_t size)
{
	return guest_read(task->tracee.tid, from, to, size);
}

static inline int task_write(const struct task *task, guest_addr to, const void *from, size_t size)
{
	return guest_write(task->tracee.tid, to, from, size);
}

int task_read_path(const struct task *task, int dirfd, guest_addr from, struct guest_path *path);

/* Reads a path and looks it up, with WALK_* `flags`. */
int task_lookup(const struct task *task, int dirfd, guest_addr from, unsigned int flags,
		struct node **out);
