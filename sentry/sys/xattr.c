/* Extended attributes: four operations, each by path, by path without following, and by fd. */
#include "fs/xattr.h"

#include "fs/handle.h"
#include "sentry/handlers.h"
#include "sentry/sys/args.h"

#include <linux/limits.h>
#include <sys/xattr.h>

enum target {
	BY_PATH,
	BY_LINK,
	BY_FD,
};

typedef long operation(struct task *task, const struct syscall *call, struct node *node);

static int read_name(const struct task *task, guest_addr from, char name[XATTR_NAME_MAX + 1])
{
	int length = guest_read_string(task->tracee.tid, from, name, XATTR_NAME_MAX + 1);

	if (length == 0 || length == -ENAMETOOLONG)
		return -ERANGE;
	return MIN(length, 0);
}

static long copy_out(const struct task *task, guest_addr to, const void *data, size_t size,
		     ssize_t length)
{
	if (length > 0 && size && task_write(task, to, data, (size_t)length) < 0)
		return -EFAULT;
	return length;
}

static long get(struct task *task, const struct syscall *call, struct node *node)
{
	char name[XATTR_NAME_MAX + 1];
	size_t size = MIN(call->arg[3], XATTR_SIZE_MAX);
	autofree void *value = xreallocarray(NULL, size, 1);
	int err = read_name(task, call->arg[1], name);

	if (err < 0)
		return err;
	return copy_out(task, call->arg[2], value, size,
			xattr_get(node, task->actor.cred, name, value, size));
}

static long list(struct task *task, const struct syscall *call, struct node *node)
{
	size_t size = MIN(call->arg[2], XATTR_LIST_MAX);
	autofree char *names = xreallocarray(NULL, size, 1);

	return copy_out(task, call->arg[1], names, size,
			xattr_list(node, task->actor.cred, names, size));
}

static long set(struct task *task, const struct syscall *call, struct node *node)
{
	char name[XATTR_NAME_MAX + 1];
	size_t size = call->arg[3];
	int flags = int_arg(call, 4);
	int err = flags & ~(XATTR_CREATE | XATTR_REPLACE) ? -EINVAL
							  : read_name(task, call->arg[1], name);

	if (err < 0)
		return err;
	record_text(audit_call_on("set-xattr", node), "attribute", name);
	if (size > XATTR_SIZE_MAX)
		return -E2BIG;
	autofree void *value = xreallocarray(NULL, size, 1);
	err = task_read(task, call->arg[2], value, size);
	return err < 0 ? err : xattr_set(node, task->actor.cred, name, value, size, flags);
}

static long drop(struct task *task, const struct syscall *call, struct node *node)
{
	char name[XATTR_NAME_MAX + 1];
	int err = read_name(task, call->arg[1], name);

	if (err < 0)
		return err;
	record_text(audit_call_on("remove-xattr", node), "attribute", name);
	return xattr_remove(node, task->actor.cred, name);
}

static long apply(struct task *task, const struct syscall *call, enum target target, operation *run)
{
	autonode struct node *node = NULL;
	int err = target == BY_FD ? node_of_open_fd(&task->actor, int_arg(call, 0), &node)
				  : task_lookup(task, AT_FDCWD, call->arg[0],
						target == BY_PATH ? WALK_FOLLOW : 0, &node);

	return err < 0 ? err : run(task, call, node);
}

#define HANDLER(name, target, run)                                     \
	long sys_##name(struct task *task, const struct syscall *call) \
	{                                                              \
		return apply(task, call, target, run);                 \
	}

HANDLER(getxattr, BY_PATH, get)
HANDLER(lgetxattr, BY_LINK, get)
HANDLER(fgetxattr, BY_FD, get)
HANDLER(listxattr, BY_PATH, list)
HANDLER(llistxattr, BY_LINK, list)
HANDLER(flistxattr, BY_FD, list)
HANDLER(setxattr, BY_PATH, set)
HANDLER(lsetxattr, BY_LINK, set)
HANDLER(fsetxattr, BY_FD, set)
HANDLER(removexattr, BY_PATH, drop)
HANDLER(lremovexattr, BY_LINK, drop)
HANDLER(fremovexattr, BY_FD, drop)
