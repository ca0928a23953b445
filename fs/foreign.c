#include "fs/foreign.h"

#include "fs/vfs.h"
#include "platform/procfs.h"

#include <linux/magic.h>
#include <sys/sysmacros.h>

#define MEMORY_DEVICES_MAJOR 1

struct foreign {
	struct node node;
	/* Where it was last seen: the only way to it. */
	pid_t tid;
	int fd;
	struct stat st;
};

static void seen(struct node *node, const struct actor *actor, int fd, const struct stat *st)
{
	struct foreign *foreign = container_of(node, struct foreign, node);
	char path[48], text[PATH_MAX];

	foreign->tid = actor->tid;
	foreign->fd = fd;
	foreign->st = *st;
	if (S_ISFIFO(st->st_mode))
		return;
	node->attr = attr_from_host(st);
	/* Each time, since eventfds, epolls and their kin share one inode. */
	format_into(path, sizeof(path), "%d/fd/%d", actor->tid, fd);
	ssize_t length = readlinkat(procfs_fd(), path, text, sizeof(text) - 1);
	text[MAX(length, 0)] = '\0';
	node_place(node, NULL, text);
}

static int change(struct node *node, const struct actor *actor, unsigned int fields,
		  const struct attr *attr)
{
	if (!S_ISFIFO(node->attr.mode) && !S_ISCHR(node->attr.mode))
		return -EROFS;
	return node_change_attr(node, actor, fields, attr);
}

/* Whether the guest's descriptor is of the inode behind `pin`, with the access in `flags`. */
static bool holds_access(const struct foreign *foreign, int pin, int flags)
{
	struct fd_info held, pinned;

	if (procfs_fd_info(foreign->tid, foreign->fd, &held) < 0 ||
	    procfs_fd_info(getpid(), pin, &pinned) < 0)
		return false;
	if (held.ino != pinned.ino || held.mount_id != pinned.mount_id)
		return false;
	return (held.flags & O_ACCMODE) == O_RDWR ||
	       (held.flags & O_ACCMODE) == (flags & O_ACCMODE);
}

static int reopen(struct node *node, const struct actor *actor, int flags)
{
	const struct foreign *foreign = container_of(node, struct foreign, node);
	const struct stat *st = &foreign->st;
	bool harmless = S_ISCHR(st->st_mode) && major(st->st_rdev) == MEMORY_DEVICES_MAJOR;

	if (!harmless && !S_ISFIFO(st->st_mode) && !S_ISREG(st->st_mode))
		return -ENXIO;
	if (S_ISREG(st->st_mode) && flags & (O_ACCMODE | O_TRUNC))
		return -EACCES;

	autoclose int pin = procfs_pin_fd(foreign->tid, foreign->fd, st);
	if (pin < 0)
		return pin == -EBADF ? -ENOENT : pin;
	if (!holds_access(foreign, pin, flags))
		return -EACCES;
	return open_with_status(procfs_reopen(pin, (flags & O_ACCMODE) | O_NONBLOCK), flags);
}

static const struct node_ops foreign_ops = { .seen = seen, .change = change, .open = reopen };

struct node *foreign_node_new(const struct actor *actor, const struct stat *st)
{
	static struct mount mount = { .type = "pipefs", .magic = PIPEFS_MAGIC, .anonymous = true };
	struct node *node = node_new(sizeof(struct foreign), &foreign_ops, &mount, st->st_mode);
	char name[32];

	if (!mount.dev)
		mount.dev = mount_new_dev();
	node->attr = attr_from_host(st);
	if (S_ISFIFO(st->st_mode)) {
		/* Its maker is unknown, and is most likely the first to ask. */
		node->attr.uid = actor->cred->uid.fs;
		node->attr.gid = actor->cred->gid.fs;
		format_into(name, sizeof(name), "pipe:[%lu]", st->st_ino);
		node_place(node, NULL, name);
	}
	return node;
}
