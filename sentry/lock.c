#include "sentry/lock.h"

#include "fs/standin.h"
#include "platform/procfs.h"
#include "sentry/sys/args.h"
#include "sentry/translate.h"

#include <sys/file.h>

#define MAX_ANCESTORS 8

struct lock_swap {
	int number;
	struct fd_info old;
	int fd;
};

static bool lock_waits(const struct syscall *call)
{
	int command = int_arg(call, 1);

	if (call->nr == __NR_flock)
		return !(command & LOCK_NB);
	return command == F_SETLKW || command == F_OFD_SETLKW;
}

static bool lock_asks(const struct syscall *call)
{
	int command = int_arg(call, 1);

	return call->nr == __NR_fcntl && (command == F_GETLK || command == F_OFD_GETLK);
}

static long show_holder(struct tracee *tracee, long result)
{
	const guest_addr at = tracee->call.arg[2];
	struct flock lock;

	if (result == 0 && task_read(task_of(tracee), at, &lock, sizeof(lock)) == 0 &&
	    lock.l_type != F_UNLCK)
		translate_word(task_of(tracee), at + offsetof(struct flock, l_pid));
	return result;
}

static long take_lock(struct tracee *tracee, long result)
{
	if (result < 0)
		return -ENOLCK;
	if (pids_are_translated() && lock_asks(&tracee->call))
		return trap_substitute(tracee, tracee->call, TRAP_PROMPT, show_holder);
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

void lock_swap_free(struct lock_swap *swap)
{
	if (swap)
		close_fd(&swap->fd);
	free(swap);
}

/* Fills `now` if the thread's descriptor looks like the open file that `old` describes. */
static bool holds(pid_t tid, int number, const struct fd_info *old, struct fd_info *now)
{
	return procfs_fd_info(tid, number, now) == 0 && now->ino == old->ino &&
	       now->mount_id == old->mount_id && now->position == old->position;
}

static void offer_to_ancestors(pid_t pid, int number, const struct fd_info *old, int fd)
{
	struct process_stat stat;
	struct fd_info info;

	for (int i = 0; i < MAX_ANCESTORS && procfs_process_stat(pid, &stat) == 0; i++) {
		const struct task *parent = task_find(pid = stat.parent);

		if (!parent || !holds(pid, number, old, &info))
			return;
		struct lock_swap *swap = xcalloc(1, sizeof(*swap));
		*swap = (struct lock_swap){ number, *old, fcntl(fd, F_DUPFD_CLOEXEC, 0) };
		lock_swap_free(parent->process->lock_swap);
		parent->process->lock_swap = swap;
	}
}

int lock_take_swap(struct task *task, int *number, int *flags)
{
	autofree struct lock_swap *swap = take_ptr(&task->process->lock_swap);
	autoclose int fd = swap ? swap->fd : -1;
	struct fd_info info;

	if (fd < 0 || !holds(task->tracee.tid, swap->number, &swap->old, &info))
		return -ENOENT;
	*number = swap->number;
	*flags = info.flags;
	return take_fd(&fd);
}

long lock_catch_up(struct task *task, trap_step *then)
{
	int nr = task->tracee.call.nr, number, flags;

	/* A clone that follows a swap would run with signals held, and pass that on. */
	if (!task->process->lock_swap || nr == __NR_clone || nr == __NR_fork || nr == __NR_vfork)
		return 0;

	const int fd = lock_take_swap(task, &number, &flags);
	return fd < 0 ? 0 : trap_install_fd(&task->tracee, fd, number, flags, then);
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
	if (task->tracee.call.nr == __NR_flock)
		offer_to_ancestors(task->process->pid, number, &info, fd);
	return trap_install_fd(&task->tracee, fd, number, info.flags, take_lock);
}

/* A device, or a file in a read-only share, is the host's too. Its locks exclude nobody. */
static long lock_nothing(const struct task *task, const struct syscall *call)
{
	const short unlocked = F_UNLCK;

	if (!lock_asks(call))
		return 0;
	return task_write(task, call->arg[2] + offsetof(struct flock, l_type), &unlocked,
			  sizeof(unlocked));
}

/*
 * A guest that swaps the descriptor after the check can lock a host file that it may read. That is
 * the one call continued although it is not harmless with every descriptor.
 */
long lock_serve(struct task *task, const struct syscall *call)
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
	if (S_ISCHR(node->attr.mode) ||
	    (handle->kind == HANDLE_DATA && !node->ops->make_private && node->mount->read_only))
		return lock_nothing(task, call);
	return swap_and_lock(task, int_arg(call, 0), node, handle);
}
