#include "fs/node.h"

#include "fs/content.h"
#include "fs/fifo.h"
#include "fs/inotify_tap.h"
#include "fs/view.h"
#include "fs/xattr.h"

#include <sys/inotify.h>
#include <sys/sysmacros.h>

/* Above the numbers that the host gives its own mounts in practice. */
#define FIRST_MOUNT_MINOR 0xf0000

static struct list mounts;

void *node_new(size_t size, const struct node_ops *ops, struct mount *mount, mode_t mode)
{
	struct node *node = xcalloc(1, size);

	node->ops = ops;
	node->mount = mount;
	node->refs = 1;
	node->attr.mode = mode;
	node->attr.nlink = 1;
	return node;
}

struct node *node_get(struct node *node)
{
	node->refs++;
	return node;
}

static void node_free(struct node *node)
{
	if (node->ops->destroy)
		node->ops->destroy(node);
	xattr_clear(node);
	fifo_free(node->fifo);
	tap_free(node->tap);
	content_free(node->lock_file);
	free(node->name);
	free(node);
}

void node_put(struct node *node)
{
	/* A loop, since a guest decides how long the chain of parents is. */
	while (node && --node->refs == 0) {
		struct node *parent = node->parent;

		node_free(node);
		node = parent;
	}
	if (node && node->attr.nlink == 0 && node->refs == node->descriptor_refs && !node->idled &&
	    node->ops->idle) {
		node->idled = true;
		node->ops->idle(node);
	}
}

void node_place(struct node *node, struct node *parent, const char *name)
{
	struct node *old_parent = node->parent;

	node->unlinked = false;
	if (!node->name || !streq(node->name, name)) {
		char *copy = xstrdup(name);

		free(node->name);
		node->name = copy;
	}
	if (parent != old_parent) {
		node->parent = parent ? node_get(parent) : NULL;
		node_put(old_parent);
	}
}

int node_lookup(struct node *dir, const struct actor *actor, const char *name, struct node **out)
{
	const struct mount *mount = mount_on(dir, name);
	int err = 0;

	if (mount)
		*out = node_get(mount->root);
	else if (dir->attr.nlink == 0 || !dir->ops->lookup)
		err = -ENOENT;
	else
		err = dir->ops->lookup(dir, actor, name, out);
	if (err == 0 || err == -ENOENT)
		view_publish_name(dir, name, err == 0 ? *out : NULL);
	return err;
}

int node_refresh(struct node *node)
{
	return node->ops->refresh ? node->ops->refresh(node) : 0;
}

bool node_name_hidden(struct node *dir, const char *name)
{
	return dir->ops->hides && dir->ops->hides(dir, name);
}

struct attr attr_from_host(const struct stat *st)
{
	return (struct attr){
		.mode = st->st_mode,
		.uid = uid_from_host(st->st_uid),
		.gid = gid_from_host(st->st_gid),
		.nlink = (uint32_t)st->st_nlink,
		.ino = st->st_ino,
		.rdev = st->st_rdev,
		.size = st->st_size,
		.blocks = st->st_blocks,
		.atime = st->st_atim,
		.mtime = st->st_mtim,
		.ctime = st->st_ctim,
	};
}

bool attr_times(unsigned int fields, const struct attr *attr, struct timespec times[2])
{
	const struct timespec omit = { .tv_nsec = UTIME_OMIT };

	times[0] = fields & ATTR_ATIME ? attr->atime : omit;
	times[1] = fields & ATTR_MTIME ? attr->mtime : omit;
	return fields & (ATTR_ATIME | ATTR_MTIME);
}

int node_change_attr(struct node *node, const struct actor *actor, unsigned int fields,
		     const struct attr *attr)
{
	struct timespec now = wall_clock();

	if (fields & ATTR_MODE)
		node->attr.mode = (node->attr.mode & S_IFMT) | (attr->mode & ALLPERMS);
	if (fields & ATTR_UID)
		node->attr.uid = attr->uid;
	if (fields & ATTR_GID)
		node->attr.gid = attr->gid;
	if (fields & ATTR_ATIME)
		node->attr.atime = attr->atime.tv_nsec == UTIME_NOW ? now : attr->atime;
	if (fields & ATTR_MTIME)
		node->attr.mtime = attr->mtime.tv_nsec == UTIME_NOW ? now : attr->mtime;
	node->attr.ctime = now;
	return 0;
}

/* Puts `text` before the `*start` that it moves. */
static bool prepend(const char *buffer, char **start, const char *text)
{
	size_t length = strlen(text);

	if (length > (size_t)(*start - buffer))
		return false;
	*start -= length;
	for (size_t i = 0; i < length; i++)
		(*start)[i] = text[i];
	return true;
}

int node_path(const struct node *node, const struct node *root, char out[PATH_MAX])
{
	char *end = out + PATH_MAX - 1, *start = end;

	if (node->mount->anonymous)
		return format_into(out, PATH_MAX, "%s", node->name ? node->name : "");
	*end = '\0';
	if (node->unlinked)
		prepend(out, &start, " (deleted)");
	if (node == root || !node->parent)
		prepend(out, &start, "/");
	for (; node != root && node->parent; node = node->parent) {
		if (!prepend(out, &start, node->name) || !prepend(out, &start, "/"))
			return -ENAMETOOLONG;
	}
	memmove(out, start, (size_t)(end - start) + 1);
	return (int)(end - start);
}

bool node_is_within(const struct node *node, const struct node *dir)
{
	while (node && node != dir)
		node = node->parent;
	return node != NULL;
}

int node_permission(const struct node *node, const struct cred *cred, int want)
{
	const struct attr *attr = &node->attr;
	mode_t granted = attr->mode;

	if (attr->uid == cred->uid.fs)
		granted >>= 6;
	else if (cred_in_group(cred, attr->gid))
		granted >>= 3;
	if (((mode_t)want & ~granted) == 0)
		return 0;

	bool is_dir = S_ISDIR(attr->mode);
	if (cred_capable(cred, CAP_DAC_READ_SEARCH) && (is_dir ? !(want & W_OK) : want == R_OK))
		return 0;
	if (cred_capable(cred, CAP_DAC_OVERRIDE) && (is_dir || !(want & X_OK) || attr->mode & 0111))
		return 0;
	return -EACCES;
}

bool node_owned_by(const struct node *node, const struct cred *cred)
{
	return node->attr.uid == cred->uid.fs || cred_capable(cred, CAP_FOWNER);
}

void mount_attach(struct mount *mount, struct node *dir, const char *name)
{
	node_place(mount->root, dir, name);
	view_reset();
	list_append(&mounts, &mount->link);
	if (dir)
		list_append(&dir->mounts, &mount->sibling);
}

struct mount *mount_on(const struct node *dir, const char *name)
{
	struct mount *top = NULL;

	list_for_each(mount, &dir->mounts, struct mount, sibling) {
		if (streq(mount->root->name, name))
			top = mount;
	}
	return top;
}

const struct list *mount_table(void)
{
	return &mounts;
}

static struct mount *mount_with_dev(dev_t dev)
{
	list_for_each(mount, &mounts, struct mount, link) {
		if (mount->dev == dev)
			return mount;
	}
	return NULL;
}

dev_t mount_new_dev(void)
{
	static unsigned int next = FIRST_MOUNT_MINOR;

	while (mount_with_dev(makedev(0, next)))
		next++;

	const unsigned int minor = next++;
	return makedev(0, minor);
}

void mount_restore_dev(struct mount *mount, dev_t dev)
{
	struct mount *other = mount_with_dev(dev);

	if (other)
		other->dev = mount->dev;
	mount->dev = dev;
	view_reset();
}

void node_notify_one(struct node *observed, uint32_t mask, struct node *subject, const char *name,
		     uint32_t cookie)
{
	if (S_ISDIR(subject->attr.mode) && !(mask & (IN_DELETE_SELF | IN_MOVE_SELF)))
		mask |= IN_ISDIR;
	list_for_each(observer, &observed->observers, struct observer, link)
		observer->event(observer, mask, subject, name, cookie);
}

void node_notify(struct node *node, uint32_t mask)
{
	if (node->parent && node->parent->mount == node->mount)
		node_notify_one(node->parent, mask, node, node->name, 0);
	node_notify_one(node, mask, node, NULL, 0);
}

struct fs_context *fs_context_new(struct node *root, struct node *cwd, mode_t umask)
{
	struct fs_context *fs = xcalloc(1, sizeof(*fs));

	*fs = (struct fs_context){ 1, node_get(root), node_get(cwd), umask };
	return fs;
}

void fs_context_put(struct fs_context *fs)
{
	if (!fs || --fs->refs > 0)
		return;
	node_put(fs->root);
	node_put(fs->cwd);
	free(fs);
}
