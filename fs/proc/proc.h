/*
 * The synthetic /proc and /sys. Nothing is read or built until a guest looks it up.
 *
 * The sentry owns the tasks, and tells /proc about them through a struct proc_source. Process ids
 * are the host's here, unless they are said to be a guest's.
 */
#pragma once

#include "fs/node.h"
#include "platform/buf.h"

#include <sys/resource.h>

#define PROC_NAME_SIZE 16

/* What guests wrote to a process's files. The host never hears of it. Zeroed, it is the default. */
struct proc_settings {
	int oom_score_adj;
	bool has_coredump_filter, has_loginuid;
	uint32_t coredump_filter, loginuid;
};

/* What was written to a thread's `comm`. It stands until the host's name for the thread changes. */
struct proc_name {
	bool written;
	char text[PROC_NAME_SIZE], host_text[PROC_NAME_SIZE];
};

/*
 * One look at a thread or zombie. The pointers are good while the current handler runs, but a
 * zombie's only until it is next described or listed, which may find it gone.
 */
struct proc_task {
	pid_t pid, tid;
	const struct cred *cred;
	/* NULL for a zombie. */
	const struct actor *actor;
	struct node *exe;
	struct proc_name *name;

	struct proc_settings *settings;
	struct rlimit core_limit;
	bool dumpable;
	/* The guest that traces it, or 0. */
	pid_t tracer;
	/* The state letter to show while the host has it in one of the sentry's ptrace stops. */
	char stop_state;
	/* A descriptor that is the platform's rather than the guest's, or -1. */
	int hidden_fd;
};

struct proc_source {
	/* -ESRCH for anything outside the sandbox. */
	int (*describe)(pid_t tid, struct proc_task *out);
	/* These two add an id with buf_put_u32() for each one, zombies included. */
	void (*list_processes)(struct buf *pids);
	void (*list_threads)(pid_t pid, struct buf *tids);
	/* Linux's ptrace access check. */
	bool (*may_inspect)(const struct actor *actor, pid_t tid);
	pid_t (*to_guest)(pid_t host_pid);
	pid_t (*to_host)(pid_t guest_pid);
	/* Adds /proc/net's table for AF_UNIX, or for one `type` of AF_INET or AF_INET6. */
	void (*list_sockets)(struct buf *out, int family, int type);
	/* Adds the text of /proc/sysvipc/NAME. */
	void (*list_ipc)(struct buf *out, const char *name);
	/* Whether a limit stands in for the host's memory. If so, gives it and the use, in bytes.
	 */
	bool (*memory)(uint64_t *total, uint64_t *used);
};

/* Neither is attached yet. `source` must outlive the mount. */
struct mount *proc_fs_new(const struct proc_source *source);
struct mount *sys_fs_new(void);

/* Takes in what guests have written to /proc. Call it before a child inherits proc_settings. */
void proc_collect_writes(void);
