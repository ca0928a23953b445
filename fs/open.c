/* open(), and the listing of an open folder. */
#include "fs/device.h"
#include "fs/fifo.h"
#include "fs/refusal.h"
#include "fs/standin.h"
#include "fs/view.h"
#include "fs/walk.h"

#include <dirent.h>
#include <sys/inotify.h>

#define TMPFILE_BIT (O_TMPFILE & ~O_DIRECTORY)

/* Positions 0 and 1 of a listing are "." and "..". */
#define DOT_ENTRIES 2

int open_with_status(int fd, int flags)
{
	autoclose int opened = fd;

	if (opened >= 0 && (flags & (O_NONBLOCK | O_APPEND)) != O_NONBLOCK &&
	    fcntl(opened, F_SETFL, flags & (O_NONBLOCK | O_APPEND)) < 0)
		return last_error();
	return take_fd(&opened);
}

static int wanted_access(int flags)
{
	static const int by_mode[] = { R_OK, W_OK, R_OK | W_OK, R_OK | W_OK };

	return by_mode[flags & O_ACCMODE] | (flags & O_TRUNC ? W_OK : 0);
}

static int may_open(const struct actor *actor, const struct node *node, int flags)
{
	int want = wanted_access(flags);

	if (S_ISLNK(node->attr.mode))
		return -ELOOP;
	if (S_ISDIR(node->attr.mode) && (want & W_OK || flags & O_CREAT))
		return -EISDIR;
	/* Reached through a descriptor, whose own access is what counts. */
	if (node->mount->anonymous)
		return 0;

	int err = vfs_access(node, actor->cred, want);
	if (err == -EROFS)
		return refuse_write(node, NULL);
	if (err == 0 && flags & O_NOATIME && !node_owned_by(node, actor->cred))
		return -EPERM;
	return err;
}

static int open_by_type(const struct actor *actor, struct node *node, int flags)
{
	mode_t mode = node->attr.mode;

	if (node->mount->anonymous || S_ISREG(mode))
		return node->ops->open ? node->ops->open(node, actor, flags) : -ENXIO;
	if (S_ISDIR(mode))
		return standin_open(node, HANDLE_DIRECTORY, flags);
	if (S_ISFIFO(mode))
		return fifo_open(node, actor, flags);
	if (S_ISCHR(mode) || S_ISBLK(mode))
		return device_open(node, actor, flags);
	return -ENXIO;
}

static int open_node(const struct actor *actor, struct node *node, int flags)
{
	int fd = open_by_type(actor, node, flags);

	if (fd < 0)
		return fd;
	if (S_ISDIR(node->attr.mode) && flags & O_DIRECTORY)
		view_publish_listing(actor, node);
	node_notify(node, IN_OPEN);
	if (flags & O_TRUNC && S_ISREG(node->attr.mode))
		node_notify(node, IN_MODIFY);
	return fd;
}

static int open_new(const struct actor *actor, struct node *dir, const char *name,
		    const struct open_request *request)
{
	const struct node_spec spec = { .mode = S_IFREG | (request->mode & ALLPERMS) };
	autonode struct node *node = NULL;
	int err = create_in(actor, dir, name, spec, &node);

	if (err < 0)
		return err;
	node->linkable = !name && !(request->flags & O_EXCL);
	return open_node(actor, node, request->flags & ~O_TRUNC);
}

static int check_flags(int flags)
{
	if (flags & TMPFILE_BIT && (!(flags & O_DIRECTORY) || (flags & O_ACCMODE) == O_RDONLY))
		return -EINVAL;
	return flags & O_CREAT && flags & O_DIRECTORY ? -EINVAL : 0;
}

static unsigned int walk_flags(const struct open_request *request)
{
	int flags = request->flags;
	bool follow = !(flags & O_NOFOLLOW) && !(flags & O_CREAT && flags & O_EXCL);

	return request->resolve | (follow ? WALK_FOLLOW : 0) |
	       (flags & O_DIRECTORY ? WALK_DIRECTORY : 0);
}

static int open_existing(const struct actor *actor, struct node *node,
			 const struct open_request *request)
{
	int flags = request->flags;

	if (flags & O_PATH)
		return standin_open(node, HANDLE_PATH, flags);
	if (flags & TMPFILE_BIT)
		return open_new(actor, node, NULL, request);
	if (flags & O_CREAT && flags & O_EXCL)
		return -EEXIST;

	int err = may_open(actor, node, flags);
	return err < 0 ? err : open_node(actor, node, flags);
}

int vfs_open(const struct actor *actor, const struct guest_path *path,
	     const struct open_request *request)
{
	autowalk struct walk walk = { 0 };
	autonode struct node *node = NULL;
	bool create = request->flags & O_CREAT, missing_last;
	int err;

	if (fifo_resume_open(actor, request->flags, &err))
		return err;
	err = handle_table_full() ? -ENFILE : check_flags(request->flags);
	if (err == 0)
		err = walk_to_parent(&walk, actor, path, walk_flags(request));
	if (err < 0)
		return err;
	if (create && walk.trailing_slash && walk.kind == LAST_NAME)
		return -EISDIR;

	err = walk_finish(&walk, &node, &missing_last);
	if (err == 0)
		return open_existing(actor, node, request);
	if (!create || !missing_last)
		return err;
	return walk.trailing_slash ? -EISDIR : open_new(actor, walk.dir, walk.name, request);
}

struct shifted_lister {
	struct lister lister;
	struct lister *inner;
};

static bool emit_shifted(struct lister *lister, const char *name, uint64_t ino, unsigned char type,
			 uint64_t next)
{
	struct lister *inner = container_of(lister, struct shifted_lister, lister)->inner;

	return inner->emit(inner, name, ino, type, next + DOT_ENTRIES);
}

int vfs_list(const struct actor *actor, struct node *dir, uint64_t position, struct lister *lister)
{
	struct shifted_lister shifted = { { emit_shifted }, lister };
	const struct node *parent = dir->parent && dir != dir->mount->root ? dir->parent : dir;

	if (dir->attr.nlink == 0)
		return -ENOENT;
	if (position == 0 && !lister->emit(lister, ".", dir->attr.ino, DT_DIR, 1))
		return 0;
	if (position <= 1 && !lister->emit(lister, "..", parent->attr.ino, DT_DIR, DOT_ENTRIES))
		return 0;
	if (!dir->ops->list)
		return 0;
	return dir->ops->list(dir, actor, MAX(position, DOT_ENTRIES) - DOT_ENTRIES,
			      &shifted.lister);
}
