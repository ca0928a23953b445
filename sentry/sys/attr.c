/* Calls that change a file's mode, owner, size or times. */
#include "fs/handle.h"
#include "fs/overlay.h"
#include "fs/quota.h"
#include "sentry/handlers.h"
#include "sentry/sys/args.h"

#include <linux/falloc.h>
#include <sys/time.h>
#include <utime.h>

#define US_PER_SEC 1000000

static int find_at(const struct task *task, int dirfd, guest_addr name, int flags,
		   struct node **node)
{
	if (flags & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH))
		return -EINVAL;
	return task_lookup(task, dirfd, name, walk_flags_at(flags), node);
}

static long chmod_at(struct task *task, int dirfd, guest_addr name, uint64_t mode, int flags)
{
	autonode struct node *node = NULL;
	int err = find_at(task, dirfd, name, flags, &node);

	audit_mode(audit_call_on("chmod", node), mode & ALLPERMS);
	return err < 0 ? err : vfs_chmod(&task->actor, node, (mode_t)mode);
}

long sys_chmod(struct task *task, const struct syscall *call)
{
	return chmod_at(task, AT_FDCWD, call->arg[0], call->arg[1], 0);
}

long sys_fchmodat(struct task *task, const struct syscall *call)
{
	return chmod_at(task, int_arg(call, 0), call->arg[1], call->arg[2], 0);
}

long sys_fchmodat2(struct task *task, const struct syscall *call)
{
	return chmod_at(task, int_arg(call, 0), call->arg[1], call->arg[2], int_arg(call, 3));
}

long sys_fchmod(struct task *task, const struct syscall *call)
{
	autonode struct node *node = NULL;
	int err = node_of_open_fd(&task->actor, int_arg(call, 0), &node);

	audit_mode(audit_call_on("chmod", node), call->arg[1] & ALLPERMS);
	return err < 0 ? err : vfs_chmod(&task->actor, node, (mode_t)call->arg[1]);
}

/* `ids` points to the call's uid and gid. `err` is from the look-up of `node`. */
static long change_owner(struct task *task, int err, struct node *node, const uint64_t *ids)
{
	struct buf *record = audit_call_on("chown", node);
	const uid_t uid = (uid_t)ids[0];
	const gid_t gid = (gid_t)ids[1];

	if (uid != (uid_t)-1)
		record_number(record, "uid", uid);
	if (gid != (gid_t)-1)
		record_number(record, "gid", gid);
	return err < 0 ? err : vfs_chown(&task->actor, node, uid, gid);
}

static long chown_at(struct task *task, int dirfd, guest_addr name, const uint64_t *ids, int flags)
{
	autonode struct node *node = NULL;
	int err = find_at(task, dirfd, name, flags, &node);

	return change_owner(task, err, node, ids);
}

long sys_chown(struct task *task, const struct syscall *call)
{
	return chown_at(task, AT_FDCWD, call->arg[0], &call->arg[1], 0);
}

long sys_lchown(struct task *task, const struct syscall *call)
{
	return chown_at(task, AT_FDCWD, call->arg[0], &call->arg[1], AT_SYMLINK_NOFOLLOW);
}

long sys_fchownat(struct task *task, const struct syscall *call)
{
	return chown_at(task, int_arg(call, 0), call->arg[1], &call->arg[2], int_arg(call, 4));
}

long sys_fchown(struct task *task, const struct syscall *call)
{
	autonode struct node *node = NULL;
	int err = node_of_open_fd(&task->actor, int_arg(call, 0), &node);

	return change_owner(task, err, node, &call->arg[1]);
}

long sys_truncate(struct task *task, const struct syscall *call)
{
	autonode struct node *node = NULL;
	int64_t size = (int64_t)call->arg[1];
	int err = size < 0 ? -EINVAL : find_at(task, AT_FDCWD, call->arg[0], 0, &node);

	record_number(audit_call("truncate"), "size", (uint64_t)MAX(size, 0));
	return err < 0 ? err : vfs_truncate(&task->actor, node, size);
}

/* Served only because a stand-in would give another errno. */
long sys_ftruncate(struct task *task, const struct syscall *call)
{
	autonode struct node *node = NULL;
	int err = (int64_t)call->arg[1] < 0
			  ? -EINVAL
			  : node_of_open_fd(&task->actor, int_arg(call, 0), &node);

	return err < 0 ? err : trap_continue(&task->tracee, TRAP_PROMPT);
}

/* Served so that one call cannot take more memory than the limit on files leaves. */
long sys_fallocate(struct task *task, const struct syscall *call)
{
	autonode struct node *node = NULL;
	int64_t length = (int64_t)call->arg[3];
	int err = node_of_open_fd(&task->actor, int_arg(call, 0), &node);

	if (err < 0)
		return err;
	if (!node->ops->make_private || call->arg[1] & FALLOC_FL_PUNCH_HOLE || length <= 0)
		return trap_continue(&task->tracee, TRAP_PROMPT);
	node_refresh(node);
	length -= MIN(length, node->attr.blocks * S_BLKSIZE);
	if (!quota_fits((uint64_t)length))
		overlay_reclaim();
	return quota_fits((uint64_t)length) ? trap_continue(&task->tracee, TRAP_PROMPT) : -ENOSPC;
}

static long set_times_at(struct task *task, int dirfd, guest_addr name,
			 const struct timespec *times, int flags)
{
	autonode struct node *node = NULL;
	int err;

	if (name || dirfd == AT_FDCWD)
		err = find_at(task, dirfd, name, flags, &node);
	else
		err = flags ? -EINVAL : node_of_open_fd(&task->actor, dirfd, &node);
	audit_call_on("touch", node);
	return err < 0 ? err : vfs_set_times(&task->actor, node, times);
}

long sys_utimensat(struct task *task, const struct syscall *call)
{
	struct timespec times[2];
	guest_addr from = call->arg[2];

	if (from && task_read(task, from, times, sizeof(times)) < 0)
		return -EFAULT;
	if (from && times[0].tv_nsec == UTIME_OMIT && times[1].tv_nsec == UTIME_OMIT)
		return 0;
	return set_times_at(task, int_arg(call, 0), call->arg[1], from ? times : NULL,
			    int_arg(call, 3));
}

static long utimes_at(struct task *task, int dirfd, guest_addr name, guest_addr from)
{
	struct timeval given[2];
	struct timespec times[2];

	if (!from)
		return set_times_at(task, dirfd, name, NULL, 0);
	if (task_read(task, from, given, sizeof(given)) < 0)
		return -EFAULT;
	for (size_t i = 0; i < ARRAY_SIZE(given); i++) {
		if (given[i].tv_usec < 0 || given[i].tv_usec >= US_PER_SEC)
			return -EINVAL;
		TIMEVAL_TO_TIMESPEC(&given[i], &times[i]);
	}
	return set_times_at(task, dirfd, name, times, 0);
}

long sys_utimes(struct task *task, const struct syscall *call)
{
	return utimes_at(task, AT_FDCWD, call->arg[0], call->arg[1]);
}

long sys_futimesat(struct task *task, const struct syscall *call)
{
	return utimes_at(task, int_arg(call, 0), call->arg[1], call->arg[2]);
}

long sys_utime(struct task *task, const struct syscall *call)
{
	struct utimbuf given = { 0 };
	guest_addr from = call->arg[1];

	if (from && task_read(task, from, &given, sizeof(given)) < 0)
		return -EFAULT;
	const struct timespec times[] = { { .tv_sec = given.actime }, { .tv_sec = given.modtime } };
	return set_times_at(task, AT_FDCWD, call->arg[0], from ? times : NULL, 0);
}

/* The host's own caches are none of a guest's business. */
long sys_sync(struct task *task, const struct syscall *call)
{
	return 0;
}

long sys_syncfs(struct task *task, const struct syscall *call)
{
	autonode struct node *node = NULL;

	return node_of_open_fd(&task->actor, int_arg(call, 0), &node);
}
