/*
 * Finding paths. A node knows only where it was last seen, and the host may have moved it since, or
 * a guest removed that one of its names.
 */
#include "fs/layer.h"
#include "fs/listing.h"
#include "platform/procfs.h"
#include "sentry/checkpoint/files/inode.h"

/* Where several mounts show one host file, the first of these is taken for the one that was used.
 */
enum mount_kind {
	MOUNT_SHARED,
	MOUNT_SHOWN, /* a read-only share */
	MOUNT_IMAGE,
};

struct node *locate_root(void)
{
	return container_of(mount_table()->next, struct mount, link)->root;
}

/* Follows no link, checks no permission, and counts no denial. Returns a reference, or NULL. */
static struct node *descend(struct node *from, const char *path)
{
	autofree char *names = xstrdup(path);
	autonode struct node *node = node_get(from);

	for (char *rest = names, *name; (name = strsep(&rest, "/"));) {
		struct node *child;

		if (!name[0])
			continue;
		if (!S_ISDIR(node->attr.mode) || streq(name, ".") || streq(name, "..") ||
		    node_lookup(node, NULL, name, &child) < 0)
			return NULL;
		node_put(node);
		node = child;
	}
	return take_ptr(&node);
}

static int host_path_of(struct node *node, char path[PATH_MAX])
{
	char link[32];
	struct stat st;
	autoclose int fd = node->ops->watch_host ? node->ops->watch_host(node)
			   : layer_owns(node)    ? layer_open_source(node, &st)
						 : -ENOENT;

	if (fd < 0)
		return fd;
	format_into(link, sizeof(link), "self/fd/%d", fd);

	const long length = check_long(readlinkat(procfs_fd(), link, path, PATH_MAX - 1));
	path[MAX(length, 0)] = '\0';
	return (int)MIN(length, 0);
}

/* The mount's root is one of the folders on the way, so each is tried. */
static struct node *find_in(struct mount *mount, const char *host_path)
{
	char found[PATH_MAX];

	for (const char *tail = host_path;; tail = strchrnul(tail + 1, '/')) {
		autonode struct node *node = descend(mount->root, tail);

		if (node && node->mount == mount && host_path_of(node, found) == 0 &&
		    streq(found, host_path))
			return take_ptr(&node);
		if (!tail[0])
			return NULL;
	}
}

static bool is_of_kind(const struct mount *mount, enum mount_kind kind)
{
	if (layer_owns(mount->root))
		return kind == MOUNT_IMAGE && layer_is_backed(mount->root);
	return mount->root->ops->watch_host &&
	       kind == (mount->read_only ? MOUNT_SHOWN : MOUNT_SHARED);
}

struct node *locate_host_file(const char *host_path, bool writable)
{
	for (enum mount_kind kind = 0; kind <= (writable ? MOUNT_SHARED : MOUNT_IMAGE); kind++) {
		list_for_each(mount, mount_table(), struct mount, link) {
			struct node *node =
				is_of_kind(mount, kind) ? find_in(mount, host_path) : NULL;

			if (node)
				return node;
		}
	}
	return NULL;
}

/* Looking a node up is what makes it note its place. */
static void find_again_in_share(struct node *node)
{
	char name[NAME_MAX + 1];
	autonode struct node *dir = node_get(node->parent);
	char host_path[PATH_MAX];
	autonode struct node *moved =
		host_path_of(node, host_path) < 0 ? NULL : find_in(node->mount, host_path);

	if (moved != node && listing_find_name(dir, NULL, node->attr.ino, name))
		node_put(descend(dir, name));
}

static int verified_path(struct node *node, char path[PATH_MAX])
{
	const int length = node_path(node, locate_root(), path);

	if (length < 0)
		return length;

	autonode struct node *found = node->unlinked ? NULL : descend(locate_root(), path);
	return found == node ? 0 : -ENOENT;
}

int locate_node(struct node *node, char path[PATH_MAX])
{
	if (node->mount->anonymous || node_refresh(node) < 0 || node->attr.nlink == 0)
		return -ENOENT;
	/* Those of /proc and /sys never move, and are made anew at each look. */
	if (!layer_owns(node) && !node->ops->watch_host)
		return MIN(node_path(node, locate_root(), path), 0);

	const int err = verified_path(node, path);
	if (err != -ENOENT || !node->parent)
		return err;
	if (layer_owns(node))
		layer_find_link(node);
	else
		find_again_in_share(node);
	return verified_path(node, path);
}
