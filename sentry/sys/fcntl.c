/* fcntl() and flock(). Locks are the host's own, taken on inodes that only this sandbox has. */
#include "fs/standin.h"
#include "platform/procfs.h"
#include "sentry/handlers.h"
#include "sentry/sys/args.h"

#include <sys/file.h>

#define KERNEL_O_LARGEFILE 0100000
#define STANDIN_STATUS_FLAGS (O_PATH | O_DIRECTORY | O_NOFOLLOW | O_NONBLOCK)

static bool lock_waits(const struct syscall *call)
{
	int command = int_arg(call, 1);

	if (call->nr == __NR_flock)
		return !(command & LOCK_NB);
	return command == F_SETLKW || command == F_OFD_SETLKW;
}

static long take_lock(struct tracee *tracee, long result)
{
	if (result < 0)
		return -ENOLCK;
	return trap_continue(tracee, lock_waits(&tracee->call) ? TRAP_MAY_BLOCK : TRAP_PROMPT);
}

static int open_lockable(const struct actor *actor, struct node *node, const struct handle *handle,
			 int flags)
{
	if (handle->kind == HANDLE_DIRECTORY)
		return standin_open_lockable(node, handle->open_flags);
	if (!node->ops->make_private)
		return -ENOLCK;

	int err = node->ops->make_private(node, actor);
	return err < 0 ? err : node->ops->open(node, actor, O_RDONLY | (flags & O_NONBLOCK));
}

/* Puts an inode of the sandbox's own behind the descriptor, at the same offset. */
static long swap_and_lock(struct task *task, int number, struct node *node, struct handle *handle)
{
	struct fd_info info;
	int err = procfs_fd_info(task->tracee.tid, number, &info);

	if (err < 0)
		return err;
	int fd = open_lockable(&task->actor, node, handle, info.flags);
	if (fd < 0)
		return fd == -ESLEEP ? fd : -ENOLCK;
	lseek(fd, info.position, SEEK_SET);
	return trap_install_fd(&task->tracee, fd, number, info.flags, take_lock);
}

/* A device such as /dev/null is shared with the host, so its locks exclude nobody. */
static long lock_nothing(const struct task *task, const struct syscall *call)
{
	const short unlocked = F_UNLCK;
	int command = int_arg(call, 1);

	if (call->nr == __NR_flock || (command != F_GETLK && command != F_OFD_GETLK))
		return 0;
	return task_write(task, call->arg[2] + offsetof(struct flock, l_type), &unlocked,
			  sizeof(unlocked));
}

/*
 * A guest that swaps the descriptor after the check can lock a host file that it may read. That is
 * the one call continued although it is not harmless with every descriptor.
 */
static long lock(struct task *task, const struct syscall *call)
{
	autonode struct node *node = NULL;
	struct handle *handle;
	int err = node_of_fd(&task->actor, int_arg(call, 0), &node, &handle);

	if (err < 0)
		return err;
	if (handle->kind == HANDLE_PATH)
		return -EBADF;
	if (handle->lockable)
		return take_lock(&task->tracee, 0);
	if (S_ISCHR(node->attr.mode))
		return lock_nothing(task, call);
	return swap_and_lock(task, int_arg(call, 0), node, handle);
}

long sys_flock(struct task *task, const struct syscall *call)
{
	int operation = int_arg(call, 1) & ~LOCK_NB;

	if (operation != LOCK_SH && operation != LOCK_EX && operation != LOCK_UN)
		return -EINVAL;
	return lock(task, call);
}

static long get_status(struct task *task, int fd)
{
	struct stat st;
	const struct handle *handle = procfs_stat_fd(task->tracee.tid, fd, &st) < 0
					      ? NULL
					      : handle_find(st.st_dev, st.st_ino);

	if (!handle || handle->kind == HANDLE_DATA)
		return trap_continue(&task->tracee, TRAP_PROMPT);
	return (handle->open_flags & STANDIN_STATUS_FLAGS) |
	       (handle->kind == HANDLE_PATH ? 0 : KERNEL_O_LARGEFILE);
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
	return trap_substitute(&task->tracee, SYSCALL(fcntl, call->arg[0], F_SETOWN, (uint64_t)id),
			       TRAP_PROMPT, NULL);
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
		return lock(task, call);
	case F_SETOWN:
		if (!owner_exists(int_arg(call, 2)))
			return -ESRCH;
		return trap_continue(&task->tracee, TRAP_PROMPT);
	case F_SETOWN_EX:
		return set_owner_ex(task, call);
	case F_GETOWN:
	case F_GETOWN_EX:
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
