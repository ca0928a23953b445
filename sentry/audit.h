/*
 * The sentry's records for the audit log. Without a log these functions do nothing.
 *
 * A handler only names its event and adds what it alone knows. The paths come from the walks that
 * it makes, and the error from its result. The record leaves before the guest has its answer.
 */
#pragma once

#include "fs/vfs.h"
#include "net/address.h"
#include "platform/record.h"

struct process;
struct request;
struct task;

/* Part of a process. */
struct process_audit {
	uint64_t job; /* as runsbx numbers commands in the log */
	pid_t parent; /* the process that made it, or 0 for a command's first */
};

/* Takes over the writer's socket. */
void audit_start(int socket);

/* Around the search for a job's program, which only leaves records of the symlinks on the way. */
void audit_begin_search(uint64_t job);
void audit_end_search(void);

/* Around each run of a handler. */
void audit_begin_call(const struct task *task);
void audit_end_call(long result);

/* From a handler: makes the call an `event`, and returns its record for further fields. */
struct buf *audit_call(const char *event);

/* The same, for a call that acts on `node`, which it may have found without a walk; or NULL. */
struct buf *audit_call_on(const char *event, const struct node *node);

void audit_open(int flags);
void audit_mode(struct buf *record, mode_t mode);
void audit_socket(const char *event, int type, const struct address *address);

/* The files behind an exec. `loader` may be NULL. */
struct audit_program {
	const char *name;
	const struct node *file, *program, *loader;
};

/* The life of a process. At an exec, the host has loaded the stub, which has yet to run. A restored
 * process may have no parent. */
void audit_spawn(struct process *child, const struct process *parent);
void audit_exec(const struct task *task, const struct audit_program *program);
void audit_exec_refused(const struct task *task, const struct node *file, long result);
void audit_exit(const struct process *process, int status);

/* Leaves out spawns and exits, while a restore makes processes that no guest will know. */
void audit_hush_lives(bool hush);

/* Something that was asked for from outside. `path` may be NULL. */
void audit_request(const struct request *request, const char *action, const char *path);
