#include "fs/origin.h"

#include "fs/host.h"
#include "fs/image.h"
#include "platform/list.h"
#include "platform/procfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/xattr.h>

#define MAX_OPEN_FOLDERS 32
#define LIST_CHUNK 32768

struct origin {
	struct origin *parent;
	struct veil *veil;
	const struct image_record *record;
	unsigned int refs;
	dev_t dev;
	/* Of a root, always; of other folders, while they are among those used last. */
	int fd;
	struct list open_link;
	char name[];
};

static struct list open_folders;
static size_t open_count;
static bool swaps_expected;

static struct origin *origin_new(struct origin *parent, const char *name, dev_t dev)
{
	size_t size = strlen(name) + 1;
	struct origin *origin = xcalloc(1, sizeof(*origin) + size);

	origin->parent = parent;
	origin->record = parent ? image_find(parent->record, name) : image_root();
	origin->refs = 1;
	origin->dev = dev;
	origin->fd = -1;
	memcpy(origin->name, name, size);
	if (parent)
		parent->refs++;
	return origin;
}

int origin_new_root(int fd, const struct veil *veil, struct origin **out, struct stat *st)
{
	autoclose int root = fd;

	if (fstat(root, st) < 0)
		return last_error();
	if (host_is_pseudo_fs(root))
		return -EPERM;
	*out = origin_new(NULL, ".", st->st_dev);
	(*out)->fd = take_fd(&root);
	(*out)->veil = veil_merge(veil, NULL);
	return 0;
}

void origin_expect_swaps(void)
{
	swaps_expected = true;
}

bool origin_hides(struct origin *dir, const char *name)
{
	return veil_descend(dir->veil, name, NULL) < 0;
}

bool origin_may_hide(const struct origin *dir)
{
	return !veil_covers(NULL, dir->veil);
}

static void close_folder(struct origin *dir)
{
	open_count -= list_linked(&dir->open_link);
	list_remove(&dir->open_link);
	close_fd(&dir->fd);
}

void origin_close_folders(void)
{
	list_for_each(dir, &open_folders, struct origin, open_link)
		close_folder(dir);
}

void origin_put(struct origin *origin)
{
	while (origin && --origin->refs == 0) {
		struct origin *parent = origin->parent;

		close_folder(origin);
		veil_put(origin->veil);
		free(origin);
		origin = parent;
	}
}

bool origin_is_at(const struct origin *origin, const struct origin *dir, const char *name)
{
	return origin->parent == dir && streq(origin->name, name);
}

dev_t origin_dev(const struct origin *origin)
{
	return origin->dev;
}

const struct image_record *origin_record(const struct origin *origin)
{
	return origin->record;
}

/* Every host file that the sandbox reads is opened here. */
static int open_in(int dir, const struct origin *origin, int flags, struct stat *st)
{
	autoclose int fd = check(
		openat(dir, origin->name, flags | O_NOFOLLOW | O_NOCTTY | O_NONBLOCK | O_CLOEXEC));

	if (fd < 0)
		return fd == -ELOOP || fd == -ENOTDIR ? -ENOENT : fd;
	if (fstat(fd, st) < 0)
		return last_error();
	/* Something was mounted here since the look-up, and it has not been checked. */
	if (st->st_dev != origin->dev && host_is_pseudo_fs(fd))
		return -ENOENT;
	return take_fd(&fd);
}

static void mark_used(struct origin *dir)
{
	list_remove(&dir->open_link);
	list_append(&open_folders, &dir->open_link);
}

static void keep_open(struct origin *dir, int fd)
{
	struct origin *oldest = list_first(&open_folders, struct origin, open_link);

	if (oldest && open_count == MAX_OPEN_FOLDERS)
		close_folder(oldest);
	dir->fd = fd;
	open_count++;
	mark_used(dir);
}

/* A descriptor of the folder, valid until the next call. */
static int folder_fd(struct origin *dir)
{
	while (dir->fd < 0) {
		struct origin *next = dir;
		struct stat st;

		while (next->parent && next->parent->fd < 0)
			next = next->parent;
		if (!next->parent)
			return -ENOENT;
		int fd = open_in(next->parent->fd, next, O_PATH | O_DIRECTORY, &st);
		if (fd < 0)
			return fd;
		if (next->parent->parent)
			mark_used(next->parent);
		keep_open(next, fd);
	}
	if (dir->parent)
		mark_used(dir);
	return dir->fd;
}

/* The folder that the origin's name is in. A root's name is ".". */
static int holder_fd(struct origin *origin)
{
	return folder_fd(origin->parent ? origin->parent : origin);
}

const char *origin_conceals(struct origin *dir, const char *name)
{
	const char *reason = veil_reason(dir->veil, name);
	const int fd = reason ? folder_fd(dir) : -1;
	struct stat st;

	if (fd < 0 || fstatat(fd, name, &st, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT) < 0)
		return NULL;
	return reason;
}

int origin_lookup(struct origin *dir, const char *name, struct origin **out, struct stat *st)
{
	autoveil struct veil *veil = NULL;
	int fd = veil_descend(dir->veil, name, &veil) < 0 ? -ENOENT : folder_fd(dir);

	if (fd < 0)
		return fd;
	if (fstatat(fd, name, st, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT) < 0)
		return last_error();
	*out = NULL;
	if (st->st_dev != dir->dev) {
		autoclose int mounted = check(openat(fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC));

		if (mounted < 0)
			return mounted;
		if (host_is_pseudo_fs(mounted))
			return 0;
	}
	*out = origin_new(dir, name, st->st_dev);
	(*out)->veil = take_ptr(&veil);
	return 0;
}

int origin_open(struct origin *origin, struct stat *st)
{
	int dir = holder_fd(origin);
	autoclose int fd =
		dir < 0 ? dir : open_in(dir, origin, swaps_expected ? O_PATH : O_RDONLY, st);

	if (fd < 0)
		return fd;
	if (!S_ISREG(st->st_mode))
		return -ENOENT;
	return swaps_expected ? procfs_reopen(fd, O_RDONLY | O_NONBLOCK) : take_fd(&fd);
}

int origin_readlink(struct origin *origin, char out[PATH_MAX])
{
	int dir = holder_fd(origin);
	long length = dir < 0 ? dir : check_long(readlinkat(dir, origin->name, out, PATH_MAX - 1));

	if (length >= 0)
		out[length] = '\0';
	return (int)length;
}

int origin_list(struct origin *dir, struct buf *entries)
{
	struct stat st;
	int holder = holder_fd(dir);
	autoclose int fd = holder < 0 ? holder : open_in(holder, dir, O_RDONLY | O_DIRECTORY, &st);
	char chunk[LIST_CHUNK];
	ssize_t got;

	if (fd < 0)
		return fd;
	while ((got = check_long(getdents64(fd, chunk, sizeof(chunk)))) > 0)
		buf_append(entries, chunk, (size_t)got);
	/* Look-ups in it are likely to follow. */
	if (dir->fd < 0)
		keep_open(dir, take_fd(&fd));
	return (int)got;
}

ssize_t origin_xattr(struct origin *origin, const char *name, void *out, size_t size)
{
	char path[32 + NAME_MAX];
	int dir = holder_fd(origin);

	if (dir < 0)
		return dir;
	/* Before Linux 6.13 these calls have no *at form. */
	format_into(path, sizeof(path), "/proc/self/fd/%d/%s", dir, origin->name);
	return check_long(name ? lgetxattr(path, name, out, size) : llistxattr(path, out, size));
}
