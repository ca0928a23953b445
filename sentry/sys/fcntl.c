/* fcntl() and flock(). */
#include "fs/standin.h"
#include "fs/view.h"
#include "platform/procfs.h"
#include "sentry/handlers.h"
#include "sentry/lock.h"
#include "sentry/sys/args.h"
#include "sentry/translate.h"

#include <sys/file.h>

long sys_flock(struct task *task, const struct syscall *call)
{
	int operation = int_arg(call, 1) & ~LOCK_NB;

	if (operation != LOCK_SH && operation != LOCK_EX && operation != LOCK_UN)
		return -EINVAL;
	return lock_serve(task, call);
}

static long get_status(struct task *task, int fd)
{
	struct stat st;
	const struct handle *handle = procfs_stat_fd(task->tracee.tid, fd, &st) < 0
					      ? NULL
					      : handle_find(st.st_dev, st.st_ino);

	if (!handle || handle->kind == HANDLE_DATA)
		return trap_continue(&task->tracee, TRAP_PROMPT);
	view_publish_handle(handle);
	return standin_status_flags(handle);
}

/* `owner` is as for F_SETOWN: a process or thread, a negated group, or 0. */
static bool owner_exists(int owner)
{
	if (owner == INT_MIN)
		return false;
	return owner < 0 ? process_group_exists(pid_to_host(-owner)) : guest_id_exists(owner);
}

/* The owner is in guest memory, so the call is made again with it in a register. */
static long set_owner_ex(struct task *task, const struct syscall *call)
{
	struct f_owner_ex owner;

	if (task_read(task, call->arg[2], &owner, sizeof(owner)) < 0)
		return -EFAULT;
	if (owner.type != F_OWNER_TID && owner.type != F_OWNER_PID && owner.type != F_OWNER_PGRP)
		return -EINVAL;
	if (owner.pid < 0)
		return -ESRCH;

	int id = owner.type == F_OWNER_PGRP ? -owner.pid : owner.pid;
	if (!owner_exists(id))
		return -ESRCH;

	const struct syscall set = SYSCALL(fcntl, call->arg[0], F_SETOWN, (uint64_t)id);
	return trap_substitute(&task->tracee, translate_argument(set, 2), TRAP_PROMPT, NULL);
}

static long show_owner(struct tracee *tracee, long result)
{
	const struct task *task = task_of(tracee);
	struct f_owner_ex owner;

	if (result == 0)
		result = task_read(task, trap_scratch(tracee), &owner, sizeof(owner));
	if (result != 0)
		return result;
	owner.pid = pid_to_guest(MAX(owner.pid, 0));
	if (int_arg(&tracee->call, 1) == F_GETOWN_EX)
		return task_write(task, tracee->call.arg[2], &owner, sizeof(owner));
	result = owner.type == F_OWNER_PGRP ? -owner.pid : owner.pid;
	/* On Linux too, a low group looks like an error. These two would be taken for orders. */
	return result == -ESLEEP || result == -EDEFERRED ? -EIO : result;
}

static long get_owner(struct task *task, const struct syscall *call)
{
	struct tracee *tracee = &task->tracee;

	if (!pids_are_translated())
		return trap_continue(tracee, TRAP_PROMPT);
	if (!trap_scratch(tracee))
		return -ENOMEM;
	return trap_substitute(tracee,
			       SYSCALL(fcntl, call->arg[0], F_GETOWN_EX, trap_scratch(tracee)),
			       TRAP_PROMPT, show_owner);
}

long sys_fcntl(struct task *task, const struct syscall *call)
{
	struct stat st;

	switch (int_arg(call, 1)) {
	case F_GETFL:
		return get_status(task, int_arg(call, 0));
	case F_GETLK:
	case F_SETLK:
	case F_SETLKW:
	case F_OFD_GETLK:
	case F_OFD_SETLK:
	case F_OFD_SETLKW:
		return lock_serve(task, call);
	case F_SETOWN:
		if (!owner_exists(int_arg(call, 2)))
			return -ESRCH;
		return translate_continue(task, 2);
	case F_SETOWN_EX:
		return set_owner_ex(task, call);
	case F_GETOWN:
	case F_GETOWN_EX:
		return get_owner(task, call);
	case F_GETSIG:
	case F_SETSIG:
	case F_GETPIPE_SZ:
	case F_SETPIPE_SZ:
	case F_ADD_SEALS:
	case F_GET_SEALS:
	case F_GETLEASE:
		return trap_continue(&task->tracee, TRAP_PROMPT);
	default:
		return procfs_stat_fd(task->tracee.tid, int_arg(call, 0), &st) < 0 ? -EBADF
										   : -EINVAL;
	}
}
