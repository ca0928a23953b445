/* Calls that make, remove and move names. */
#include "sentry/handlers.h"
#include "sentry/sys/args.h"

#include <stdio.h>

static long create_at(struct task *task, int dirfd, guest_addr name, struct node_spec spec)
{
	struct guest_path path;
	int err = task_read_path(task, dirfd, name, &path);
	struct buf *record = audit_call("create");

	audit_mode(record, spec.mode & ~(S_ISLNK(spec.mode) ? 0 : task->actor.fs->umask));
	record_text(record, "target", spec.target);
	return err < 0 ? err : vfs_create(&task->actor, &path, spec, NULL);
}

static long mkdir_at(struct task *task, int dirfd, guest_addr name, uint64_t mode)
{
	const struct node_spec spec = { .mode = S_IFDIR | (mode & (ACCESSPERMS | S_ISVTX)) };

	return create_at(task, dirfd, name, spec);
}

long sys_mkdir(struct task *task, const struct syscall *call)
{
	return mkdir_at(task, AT_FDCWD, call->arg[0], call->arg[1]);
}

long sys_mkdirat(struct task *task, const struct syscall *call)
{
	return mkdir_at(task, int_arg(call, 0), call->arg[1], call->arg[2]);
}

static long mknod_at(struct task *task, int dirfd, guest_addr name, uint64_t mode, uint64_t rdev)
{
	struct node_spec spec = { .mode = mode & (S_IFMT | ALLPERMS) };

	switch (mode & S_IFMT) {
	case 0:
		spec.mode |= S_IFREG;
		break;
	case S_IFCHR:
	case S_IFBLK:
		spec.rdev = (uint32_t)rdev;
		break;
	case S_IFREG:
	case S_IFIFO:
	case S_IFSOCK:
		break;
	default:
		return S_ISDIR(mode) ? -EPERM : -EINVAL;
	}
	return create_at(task, dirfd, name, spec);
}

long sys_mknod(struct task *task, const struct syscall *call)
{
	return mknod_at(task, AT_FDCWD, call->arg[0], call->arg[1], call->arg[2]);
}

long sys_mknodat(struct task *task, const struct syscall *call)
{
	return mknod_at(task, int_arg(call, 0), call->arg[1], call->arg[2], call->arg[3]);
}

static long symlink_at(struct task *task, guest_addr text, int dirfd, guest_addr name)
{
	char target[PATH_MAX];
	int length = guest_read_string(task->tracee.tid, text, target, sizeof(target));

	if (length <= 0)
		return length < 0 ? length : -ENOENT;
	return create_at(task, dirfd, name,
			 (struct node_spec){ .mode = S_IFLNK | ACCESSPERMS, .target = target });
}

long sys_symlink(struct task *task, const struct syscall *call)
{
	return symlink_at(task, call->arg[0], AT_FDCWD, call->arg[1]);
}

long sys_symlinkat(struct task *task, const struct syscall *call)
{
	return symlink_at(task, call->arg[0], int_arg(call, 1), call->arg[2]);
}

static long link_at(struct task *task, int old_dirfd, guest_addr old_name, int new_dirfd,
		    guest_addr new_name, int flags)
{
	autonode struct node *node = NULL;
	struct guest_path path;

	if (flags & ~(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH))
		return -EINVAL;
	int err = task_lookup(
		task, old_dirfd, old_name,
		walk_flags_at(flags & AT_SYMLINK_FOLLOW ? flags : flags | AT_SYMLINK_NOFOLLOW),
		&node);
	audit_call_on("link", node);
	if (err == 0)
		err = task_read_path(task, new_dirfd, new_name, &path);
	return err < 0 ? err : vfs_link(&task->actor, node, &path);
}

long sys_link(struct task *task, const struct syscall *call)
{
	return link_at(task, AT_FDCWD, call->arg[0], AT_FDCWD, call->arg[1], 0);
}

long sys_linkat(struct task *task, const struct syscall *call)
{
	return link_at(task, int_arg(call, 0), call->arg[1], int_arg(call, 2), call->arg[3],
		       int_arg(call, 4));
}

static long unlink_at(struct task *task, int dirfd, guest_addr name, int flags)
{
	struct guest_path path;
	int err = flags & ~AT_REMOVEDIR ? -EINVAL : task_read_path(task, dirfd, name, &path);

	if (err < 0)
		return err;
	audit_call("remove");
	return flags ? vfs_rmdir(&task->actor, &path) : vfs_unlink(&task->actor, &path);
}

long sys_unlink(struct task *task, const struct syscall *call)
{
	return unlink_at(task, AT_FDCWD, call->arg[0], 0);
}

long sys_rmdir(struct task *task, const struct syscall *call)
{
	return unlink_at(task, AT_FDCWD, call->arg[0], AT_REMOVEDIR);
}

long sys_unlinkat(struct task *task, const struct syscall *call)
{
	return unlink_at(task, int_arg(call, 0), call->arg[1], int_arg(call, 2));
}

static long rename_at(struct task *task, int old_dirfd, guest_addr old_name, int new_dirfd,
		      guest_addr new_name, unsigned int flags)
{
	struct guest_path from, to;
	int err = task_read_path(task, old_dirfd, old_name, &from);
	struct buf *record = audit_call("rename");

	if (flags & RENAME_EXCHANGE)
		record_flag(record, "exchange", true);
	if (err == 0)
		err = task_read_path(task, new_dirfd, new_name, &to);
	return err < 0 ? err : vfs_rename(&task->actor, &from, &to, flags);
}

long sys_rename(struct task *task, const struct syscall *call)
{
	return rename_at(task, AT_FDCWD, call->arg[0], AT_FDCWD, call->arg[1], 0);
}

long sys_renameat(struct task *task, const struct syscall *call)
{
	return rename_at(task, int_arg(call, 0), call->arg[1], int_arg(call, 2), call->arg[3], 0);
}

long sys_renameat2(struct task *task, const struct syscall *call)
{
	return rename_at(task, int_arg(call, 0), call->arg[1], int_arg(call, 2), call->arg[3],
			 (unsigned int)call->arg[4]);
}
