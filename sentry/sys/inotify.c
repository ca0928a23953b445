#include "fs/inotify.h"

#include "sentry/handlers.h"
#include "sentry/sys/args.h"

#include <sys/inotify.h>

#define KNOWN_BITS                                                                               \
	(IN_ALL_EVENTS | IN_UNMOUNT | IN_Q_OVERFLOW | IN_IGNORED | IN_ONLYDIR | IN_DONT_FOLLOW | \
	 IN_EXCL_UNLINK | IN_MASK_CREATE | IN_MASK_ADD | IN_ISDIR | IN_ONESHOT)

static long open_instance(struct task *task, int flags)
{
	if (flags & ~(IN_CLOEXEC | IN_NONBLOCK))
		return -EINVAL;
	return trap_install_fd(&task->tracee, inotify_open(task->actor.cred, flags & IN_NONBLOCK),
			       -1, flags, NULL);
}

long sys_inotify_init(struct task *task, const struct syscall *call)
{
	return open_instance(task, 0);
}

long sys_inotify_init1(struct task *task, const struct syscall *call)
{
	return open_instance(task, int_arg(call, 0));
}

long sys_inotify_add_watch(struct task *task, const struct syscall *call)
{
	uint32_t mask = (uint32_t)call->arg[2];
	unsigned int flags = (mask & IN_DONT_FOLLOW ? 0 : WALK_FOLLOW) |
			     (mask & IN_ONLYDIR ? WALK_DIRECTORY : 0);
	autonode struct node *node = NULL;
	struct inotify *inotify;

	if (mask == 0 || mask & ~KNOWN_BITS)
		return -EINVAL;
	int err = inotify_of_fd(&task->actor, int_arg(call, 0), &inotify);
	if (err < 0)
		return err;
	if (mask & IN_MASK_ADD && mask & IN_MASK_CREATE)
		return -EINVAL;
	err = task_lookup(task, AT_FDCWD, call->arg[1], flags, &node);
	if (err == 0)
		err = vfs_access(node, task->actor.cred, R_OK);
	return err < 0 ? err : inotify_watch(inotify, node, mask);
}

long sys_inotify_rm_watch(struct task *task, const struct syscall *call)
{
	struct inotify *inotify;
	int err = inotify_of_fd(&task->actor, int_arg(call, 0), &inotify);

	return err < 0 ? err : inotify_unwatch(inotify, int_arg(call, 1));
}
