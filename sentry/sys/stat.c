/* Calls that ask about a file. */
#include "fs/handle.h"
#include "sentry/handlers.h"
#include "sentry/sys/args.h"

#include <linux/securebits.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#define BLOCK_BYTES 4096
#define STAT_FLAGS (AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH | AT_NO_AUTOMOUNT | AT_STATX_SYNC_TYPE)
#define ST_VALID 0x20

static int find_for_stat(const struct task *task, int dirfd, guest_addr name, int flags,
			 struct node **node)
{
	int err;

	if (flags & ~STAT_FLAGS)
		return -EINVAL;
	if (!name && flags & AT_EMPTY_PATH && dirfd >= 0)
		err = node_of_fd(&task->actor, dirfd, node, NULL);
	else
		err = task_lookup(task, dirfd, name, walk_flags_at(flags), node);
	return err < 0 ? err : node_refresh(*node);
}

static long stat_at(struct task *task, int dirfd, guest_addr name, guest_addr to, int flags)
{
	autonode struct node *node = NULL;
	int err = find_for_stat(task, dirfd, name, flags, &node);

	if (err < 0)
		return err;
	const struct attr *attr = &node->attr;
	const struct stat st = {
		.st_dev = node->mount->dev,
		.st_ino = attr->ino,
		.st_nlink = attr->nlink,
		.st_mode = attr->mode,
		.st_uid = attr->uid,
		.st_gid = attr->gid,
		.st_rdev = attr->rdev,
		.st_size = attr->size,
		.st_blksize = BLOCK_BYTES,
		.st_blocks = attr->blocks,
		.st_atim = attr->atime,
		.st_mtim = attr->mtime,
		.st_ctim = attr->ctime,
	};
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

static struct statx_timestamp statx_time(struct timespec time)
{
	return (struct statx_timestamp){ .tv_sec = time.tv_sec, .tv_nsec = (uint32_t)time.tv_nsec };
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

	const struct attr *attr = &node->attr;
	const struct statx st = {
		.stx_mask = STATX_BASIC_STATS,
		.stx_blksize = BLOCK_BYTES,
		.stx_attributes = node == node->mount->root ? STATX_ATTR_MOUNT_ROOT : 0,
		.stx_attributes_mask = STATX_ATTR_MOUNT_ROOT,
		.stx_nlink = attr->nlink,
		.stx_uid = attr->uid,
		.stx_gid = attr->gid,
		.stx_mode = (uint16_t)attr->mode,
		.stx_ino = attr->ino,
		.stx_size = (uint64_t)attr->size,
		.stx_blocks = (uint64_t)attr->blocks,
		.stx_atime = statx_time(attr->atime),
		.stx_ctime = statx_time(attr->ctime),
		.stx_mtime = statx_time(attr->mtime),
		.stx_rdev_major = major(attr->rdev),
		.stx_rdev_minor = minor(attr->rdev),
		.stx_dev_major = major(node->mount->dev),
		.stx_dev_minor = minor(node->mount->dev),
	};
	return task_write(task, call->arg[4], &st, sizeof(st));
}

static long write_statfs(const struct task *task, const struct mount *mount, guest_addr to)
{
	struct statfs fs = {
		.f_type = mount->magic,
		.f_bsize = BLOCK_BYTES,
		.f_frsize = BLOCK_BYTES,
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
	struct cred real = *actor.cred;
	struct guest_path path;

	if (mode & ~(R_OK | W_OK | X_OK) ||
	    flags & ~(AT_EACCESS | AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH))
		return -EINVAL;
	if (!(flags & AT_EACCESS)) {
		real.uid.fs = real.uid.real;
		real.gid.fs = real.gid.real;
		if (!(real.securebits & SECBIT_NO_SETUID_FIXUP))
			real.cap_effective = real.uid.real == 0 ? real.cap_permitted : 0;
		actor.cred = &real;
	}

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
