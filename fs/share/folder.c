/* A share's folders. */
#include "fs/host.h"
#include "fs/share/internal.h"
#include "platform/procfs.h"

#include <dirent.h>
#include <stdio.h>

/* ext4 ends a listing at the largest offset there is, and the VFS adds to positions. */
#define END_POSITION ((uint64_t)INT64_MAX - 16)

static bool hides(struct node *dir, const char *name)
{
	return veil_descend(share_node_of(dir)->veil, name, NULL) < 0;
}

static const char *conceals(struct node *dir, const char *name)
{
	const char *reason = veil_reason(share_node_of(dir)->veil, name);
	char path[SHARE_PATH_SIZE];
	struct stat st;

	if (!reason || fstatat(AT_FDCWD, share_path(path, dir, name), &st,
			       AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT) < 0)
		return NULL;
	return reason;
}

static int host_path(struct node *dir, char out[PATH_MAX])
{
	char path[SHARE_PATH_SIZE];
	const long length =
		check_long(readlinkat(AT_FDCWD, share_path(path, dir, NULL), out, PATH_MAX - 1));

	out[MAX(length, 0)] = '\0';
	return (int)length;
}

static int lookup(struct node *dir, const struct actor *actor, const char *name, struct node **out)
{
	char path[SHARE_PATH_SIZE];

	if (hides(dir, name))
		return -ENOENT;
	int fd = check(
		openat(AT_FDCWD, share_path(path, dir, name), O_PATH | O_NOFOLLOW | O_CLOEXEC));
	return share_node_get(dir, name, fd, out);
}

static bool emit(struct node *dir, const struct dirent64 *entry, struct lister *lister)
{
	const struct share *share = container_of(dir->mount, struct share, mount);

	if (streq(entry->d_name, ".") || streq(entry->d_name, "..") || hides(dir, entry->d_name))
		return true;
	return lister->emit(lister, entry->d_name,
			    host_ino(share->host_dev, share_node_of(dir)->dev, entry->d_ino),
			    entry->d_type, MIN((uint64_t)entry->d_off, END_POSITION));
}

static int list(struct node *dir, const struct actor *actor, uint64_t position,
		struct lister *lister)
{
	const struct content *pin = share_node_of(dir)->pin;
	_Alignas(struct dirent64) char entries[16384];
	ssize_t length;

	if (!pin || position >= END_POSITION)
		return 0;
	autoclose int fd = content_open(pin, O_RDONLY | O_DIRECTORY);
	if (fd < 0)
		return fd;
	if (position && lseek(fd, (off_t)position, SEEK_SET) < 0)
		return last_error();
	while ((length = check_long(getdents64(fd, entries, sizeof(entries)))) > 0) {
		for (ssize_t at = 0; at < length;) {
			const struct dirent64 *entry = (const void *)(entries + at);

			if (!emit(dir, entry, lister))
				return 0;
			at += entry->d_reclen;
		}
	}
	return (int)length;
}

static int create_file(struct node *dir, const char *name, mode_t mode, struct node **out)
{
	char path[SHARE_PATH_SIZE];
	int flags = name ? O_RDONLY | O_CREAT | O_EXCL : O_RDWR | O_TMPFILE;
	autoclose int fd =
		check(openat(AT_FDCWD, share_path(path, dir, name), flags | O_CLOEXEC, mode));
	int err = share_node_get(dir, name, fd < 0 ? fd : procfs_reopen(fd, O_PATH), out);

	if (err < 0)
		return err;
	share_node_of(*out)->just_made = true;
	(*out)->unlinked = !name;
	return 0;
}

static int create(struct node *dir, const char *name, const struct node_spec *spec,
		  struct node **out)
{
	mode_t mode = share_safe_mode(spec->mode);
	char path[SHARE_PATH_SIZE];
	int err = -EPERM;

	/* The host may have that name, and must not be given it either. */
	if (name && hides(dir, name))
		return -EACCES;
	if (S_ISREG(spec->mode))
		return create_file(dir, name, mode, out);

	share_path(path, dir, name);
	if (S_ISDIR(spec->mode))
		err = check(mkdirat(AT_FDCWD, path, mode));
	else if (S_ISLNK(spec->mode))
		err = check(symlinkat(spec->target, AT_FDCWD, path));
	else if (S_ISFIFO(spec->mode) || S_ISSOCK(spec->mode))
		err = check(mknodat(AT_FDCWD, path, (spec->mode & S_IFMT) | mode, 0));
	return err < 0 ? err : lookup(dir, NULL, name, out);
}

static int add_link(struct node *dir, const char *name, struct node *node)
{
	char from[SHARE_PATH_SIZE], to[SHARE_PATH_SIZE];
	mode_t mode = node->attr.mode;

	if (hides(dir, name))
		return -EACCES;
	/* A second name would keep such a file in place after the host has replaced it. */
	if (mode & (S_ISUID | S_ISGID) || S_ISCHR(mode) || S_ISBLK(mode))
		return -EPERM;
	/* What is followed is the link in /proc, which ends at the node even if that is a symlink.
	 */
	if (linkat(AT_FDCWD, share_path(from, node, NULL), AT_FDCWD, share_path(to, dir, name),
		   AT_SYMLINK_FOLLOW) < 0)
		return last_error();
	return share_refresh(node);
}

static void note_unlinked(struct node *node)
{
	share_refresh(node);
	node->unlinked = true;
}

static int remove_node(struct node *dir, const char *name, struct node *node)
{
	char path[SHARE_PATH_SIZE];

	if (!list_empty(&node->mounts))
		return -ENOTEMPTY;
	if (unlinkat(AT_FDCWD, share_path(path, dir, name),
		     S_ISDIR(node->attr.mode) ? AT_REMOVEDIR : 0) < 0)
		return last_error();
	note_unlinked(node);
	return 0;
}

/*
 * Rules go by where a file is on the host, so a folder must not carry hidden names out of their
 * reach, nor bring into it folders that guests hold open. It is the names that are checked, not the
 * nodes, which another sandbox may have swapped. EXDEV makes mv(1) copy what it can see instead.
 */
static int keeps_hidden(struct node *old_dir, const char *old_name, struct node *new_dir,
			const char *new_name)
{
	autoveil struct veil *old = NULL;
	autoveil struct veil *now = NULL;

	if (veil_descend(share_node_of(old_dir)->veil, old_name, &old) < 0 ||
	    veil_descend(share_node_of(new_dir)->veil, new_name, &now) < 0)
		return -EACCES;
	return veil_covers(now, old) && veil_covers(old, now) ? 0 : -EXDEV;
}

/* Looking it up again gives the node its place and its veil. */
static void note_moved(struct node *dir, const char *name)
{
	autonode struct node *node = NULL;

	lookup(dir, NULL, name, &node);
}

static int rename_node(const struct move *move)
{
	char from[SHARE_PATH_SIZE], to[SHARE_PATH_SIZE];
	int err = keeps_hidden(move->old_dir, move->old_name, move->new_dir, move->new_name);

	if (err < 0)
		return err;

	unsigned int flags =
		move->exchange ? RENAME_EXCHANGE : move->keep_existing * RENAME_NOREPLACE;
	if (renameat2(AT_FDCWD, share_path(from, move->old_dir, move->old_name), AT_FDCWD,
		      share_path(to, move->new_dir, move->new_name), flags) < 0)
		return last_error();
	note_moved(move->new_dir, move->new_name);
	if (move->exchange)
		note_moved(move->old_dir, move->old_name);
	else if (move->replaced)
		note_unlinked(move->replaced);
	return 0;
}

const struct node_ops share_folder_ops = {
	.lookup = lookup,
	.list = list,
	.create = create,
	.link = add_link,
	.remove = remove_node,
	.rename = rename_node,
	.refresh = share_refresh,
	.change = share_change,
	.watch_host = share_watch_host,
	.hides = hides,
	.conceals = conceals,
	.host_path = host_path,
	.destroy = share_destroy,
};
