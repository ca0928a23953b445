/* Calls that ask about a file. */
#include "fs/view.h"
#include "sentry/handlers.h"
#include "sentry/sys/args.h"

#include <sys/statvfs.h>
#include <sys/vfs.h>

#define STAT_FLAGS (AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH | AT_NO_AUTOMOUNT | AT_STATX_SYNC_TYPE)
#define ST_VALID 0x20

static int find_for_stat(const struct task *task, int dirfd, guest_addr name, int flags,
			 struct node **node)
{
	struct guest_path path;
	int err = 0;

	if (flags & ~STAT_FLAGS)
		return -EINVAL;
	if (!name && flags & AT_EMPTY_PATH && dirfd >= 0) {
		path.dirfd = dirfd;
		path.text[0] = '\0';
	} else {
		err = task_read_path(task, dirfd, name, &path);
	}
	if (err >= 0)
		err = vfs_lookup(&task->actor, &path, walk_flags_at(flags), node);
	if (err < 0)
		return err;

	struct node *dir = (*node)->parent;
	if (path.text[0] && dir && dir->mount == (*node)->mount && dir->ops->asked_about)
		dir->ops->asked_about(dir, &task->actor, *node);
	return node_refresh(*node);
}

static long stat_at(struct task *task, int dirfd, guest_addr name, guest_addr to, int flags)
{
	autonode struct node *node = NULL;
	int err = find_for_stat(task, dirfd, name, flags, &node);

	if (err < 0)
		return err;
	const struct view_status status = view_status_of(node);
	const struct stat st = view_stat(&status);
	return task_write(task, to, &st, sizeof(st));
}

long sys_stat(struct task *task, const struct syscall *call)
{
	return stat_at(task, AT_FDCWD, call->arg[0], call->arg[1], 0);
}

long sys_lstat(struct task *task, const struct syscall *call)
{
	return stat_at(task, AT_FDCWD, call->arg[0], call->arg[1], AT_SYMLINK_NOFOLLOW);
}

long sys_fstat(struct task *task, const struct syscall *call)
{
	int fd = int_arg(call, 0);

	return fd < 0 ? -EBADF : stat_at(task, fd, 0, call->arg[1], AT_EMPTY_PATH);
}

long sys_newfstatat(struct task *task, const struct syscall *call)
{
	return stat_at(task, int_arg(call, 0), call->arg[1], call->arg[2], int_arg(call, 3));
}

long sys_statx(struct task *task, const struct syscall *call)
{
	autonode struct node *node = NULL;
	int flags = int_arg(call, 2);

	if (call->arg[3] & STATX__RESERVED || (flags & AT_STATX_SYNC_TYPE) == AT_STATX_SYNC_TYPE)
		return -EINVAL;
	int err = find_for_stat(task, int_arg(call, 0), call->arg[1], flags, &node);
	if (err < 0)
		return err;

	const struct view_status status = view_status_of(node);
	const struct statx st = view_statx(&status, node == node->mount->root);
	return task_write(task, call->arg[4], &st, sizeof(st));
}

static long write_statfs(const struct task *task, const struct mount *mount, guest_addr to)
{
	struct statfs fs = {
		.f_type = mount->magic,
		.f_bsize = VIEW_BLOCK_BYTES,
		.f_frsize = VIEW_BLOCK_BYTES,
		.f_namelen = NAME_MAX,
		.f_flags = ST_VALID | ST_NOSUID | (mount->read_only ? ST_RDONLY : 0),
	};

	memcpy(&fs.f_fsid, &mount->dev, sizeof(fs.f_fsid));
	if (mount->measure)
		mount->measure(mount, &fs);
	return task_write(task, to, &fs, sizeof(fs));
}

long sys_statfs(struct task *task, const struct syscall *call)
{
	autonode struct node *node = NULL;
	int err = task_lookup(task, AT_FDCWD, call->arg[0], WALK_FOLLOW, &node);

	return err < 0 ? err : write_statfs(task, node->mount, call->arg[1]);
}

long sys_fstatfs(struct task *task, const struct syscall *call)
{
	autonode struct node *node = NULL;
	int err = node_of_fd(&task->actor, int_arg(call, 0), &node, NULL);

	return err < 0 ? err : write_statfs(task, node->mount, call->arg[1]);
}

static long access_at(struct task *task, int dirfd, guest_addr name, int mode, int flags)
{
	autonode struct node *node = NULL;
	struct actor actor = task->actor;
	struct cred real = cred_for_access(actor.cred);
	struct guest_path path;

	if (mode & ~(R_OK | W_OK | X_OK) ||
	    flags & ~(AT_EACCESS | AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH))
		return -EINVAL;
	if (!(flags & AT_EACCESS))
		actor.cred = &real;

	int err = task_read_path(task, dirfd, name, &path);
	if (err == 0)
		err = vfs_lookup(&actor, &path, walk_flags_at(flags), &node);
	return err < 0 ? err : vfs_access(node, actor.cred, mode);
}

long sys_access(struct task *task, const struct syscall *call)
{
	return access_at(task, AT_FDCWD, call->arg[0], int_arg(call, 1), 0);
}

long sys_faccessat(struct task *task, const struct syscall *call)
{
	return access_at(task, int_arg(call, 0), call->arg[1], int_arg(call, 2), 0);
}

long sys_faccessat2(struct task *task, const struct syscall *call)
{
	return access_at(task, int_arg(call, 0), call->arg[1], int_arg(call, 2), int_arg(call, 3));
}

static long readlink_at(struct task *task, int dirfd, guest_addr name, guest_addr to, int size)
{
	autonode struct node *node = NULL;
	struct guest_path path;
	char text[PATH_MAX];
	int err = size <= 0 ? -EINVAL : task_read_path(task, dirfd, name, &path);

	if (err >= 0)
		err = vfs_lookup(&task->actor, &path, WALK_EMPTY, &node);
	if (err < 0)
		return err;
	if (!S_ISLNK(node->attr.mode) || !node->ops->readlink)
		return path.text[0] ? -EINVAL : -ENOENT;

	int length = node->ops->readlink(node, &task->actor, text);
	if (length < 0)
		return length;
	length = MIN(length, size);
	return task_write(task, to, text, (size_t)length) < 0 ? -EFAULT : length;
}

long sys_readlink(struct task *task, const struct syscall *call)
{
	return readlink_at(task, AT_FDCWD, call->arg[0], call->arg[1], int_arg(call, 2));
}

long sys_readlinkat(struct task *task, const struct syscall *call)
{
	return readlink_at(task, int_arg(call, 0), call->arg[1], call->arg[2], int_arg(call, 3));
}
