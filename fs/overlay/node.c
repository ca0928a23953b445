/* Making the overlay's nodes and mounts. */
#include "fs/overlay.h"

#include "fs/image.h"
#include "fs/layer.h"
#include "fs/overlay/internal.h"
#include "fs/quota.h"
#include "fs/xattr.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <linux/magic.h>

#define NEW_FOLDER_SIZE 4096

static struct overlay_node *allocate(struct mount *mount, mode_t mode)
{
	return node_new(sizeof(struct overlay_node),
			S_ISDIR(mode) ? &overlay_folder_ops : &overlay_file_ops, mount, mode);
}

/* Another name for a node that is known, unless the host has since reused the number. */
static struct node *find_hard_link(const struct mount *mount, const struct stat *st)
{
	const struct handle *handle = handle_find(st->st_dev, st->st_ino);

	if (st->st_nlink < 2 || !handle || handle->node->mount != mount ||
	    (handle->node->attr.mode & S_IFMT) != (st->st_mode & S_IFMT))
		return NULL;
	return handle->node;
}

struct attr overlay_attr_from_host(const struct mount *mount, const struct origin *origin,
				   const struct stat *st)
{
	struct attr attr = attr_from_host(st);

	if (origin && origin_record(origin))
		image_restore_attr(origin_record(origin), &attr);
	attr.nlink = MAX(attr.nlink, 1);
	attr.ino = number_shown(number_on_host(mount, st->st_dev, st->st_ino));
	return attr;
}

struct node *overlay_node_from_host(struct mount *mount, struct origin *origin,
				    const struct stat *st)
{
	struct node *known = S_ISDIR(st->st_mode) ? NULL : find_hard_link(mount, st);

	if (known) {
		if (overlay_epoch)
			overlay_node_update(overlay_node_of(known), origin, st);
		else
			origin_put(origin);
		return node_get(known);
	}

	struct overlay_node *node = allocate(mount, st->st_mode);
	node->origin = origin;
	node->base = base_from_host(st);
	node->ino_on_host = number_on_host(mount, st->st_dev, st->st_ino);
	node->node.attr = overlay_attr_from_host(mount, origin, st);
	node->base.mode = node->node.attr.mode;
	node->node.inert = true;
	if (S_ISDIR(st->st_mode))
		node->folder.complete = !origin;
	else if (origin)
		file_claim_host_inode(node, st);
	else
		node->node.attr.size = 0;
	return &node->node;
}

static struct overlay_node *new_node(struct mount *mount, const struct node_spec *spec)
{
	struct overlay_node *node = allocate(mount, spec->mode);
	struct attr *attr = &node->node.attr;

	attr->uid = spec->uid;
	attr->gid = spec->gid;
	attr->rdev = spec->rdev;
	attr->ino = number_new();
	attr->atime = attr->mtime = attr->ctime = wall_clock();
	if (S_ISDIR(spec->mode)) {
		attr->nlink = 2;
		attr->size = NEW_FOLDER_SIZE;
		attr->blocks = NEW_FOLDER_SIZE / S_BLKSIZE;
		node->folder.complete = true;
	} else if (spec->target) {
		node->file.target = xstrdup(spec->target);
		attr->size = (int64_t)strlen(spec->target);
		quota_set(&node->file.charged, (uint64_t)attr->size);
	}
	overlay_mark_changed(node);
	return node;
}

int overlay_node_create(struct mount *mount, const struct node_spec *spec, struct node **out)
{
	struct content *content = NULL;
	int err = quota_check(QUOTA_NODE_BYTES + QUOTA_NAME_BYTES);

	if (err == 0 && S_ISREG(spec->mode) && !spec->bare)
		err = content_new(&content);
	if (err < 0)
		return err;

	autonode struct node *node = &new_node(mount, spec)->node;
	err = content ? file_set_content(overlay_node_of(node), content) : 0;
	if (err == 0)
		*out = take_ptr(&node);
	return err;
}

void overlay_mark_changed(struct overlay_node *node)
{
	view_withdraw(&node->node);
	node->scaffold = false;
	if (node->changed)
		return;
	quota_add(QUOTA_NODE_BYTES);
	node->changed = true;
	node->pinned = node->origin && !S_ISDIR(node->node.attr.mode) && node->node.attr.nlink > 1;
	if (node->pinned)
		node_get(&node->node);
}

void overlay_node_destroy(struct overlay_node *node)
{
	if (node->changed)
		quota_add(-QUOTA_NODE_BYTES);
	origin_put(node->origin);
}

/* Security labels and ACLs are the host's own business. */
static void load_host_xattrs(struct overlay_node *node)
{
	autofree char *names = xreallocarray(NULL, XATTR_LIST_MAX + XATTR_SIZE_MAX, 1);
	char *value = names + XATTR_LIST_MAX;
	ssize_t length = origin_xattr(node->origin, NULL, names, XATTR_LIST_MAX);

	for (const char *name = names; name < names + length; name += strlen(name) + 1) {
		if (!skip_prefix(name, "user.") && !streq(name, "security.capability"))
			continue;
		ssize_t size = origin_xattr(node->origin, name, value, XATTR_SIZE_MAX);
		if (size >= 0)
			xattr_add(&node->node, name, value, (size_t)size);
	}
}

int overlay_load_xattrs(struct node *base, bool writing)
{
	struct overlay_node *node = overlay_node_of(base);

	if (node->origin && !node->xattrs_loaded) {
		if (origin_record(node->origin))
			image_restore_xattrs(origin_record(node->origin), base);
		else
			load_host_xattrs(node);
	}
	node->xattrs_loaded = true;
	if (writing)
		overlay_mark_changed(node);
	return 0;
}

static void measure(const struct mount *mount, struct statfs *fs)
{
	overlay_measure();

	uint64_t left = quota_limit() - MIN(quota_used(), quota_limit());
	fs->f_blocks = quota_limit() / (uint64_t)fs->f_bsize;
	fs->f_bfree = fs->f_bavail = left / (uint64_t)fs->f_bsize;
	fs->f_files = quota_limit() / (QUOTA_NODE_BYTES + QUOTA_NAME_BYTES);
	fs->f_ffree = left / (QUOTA_NODE_BYTES + QUOTA_NAME_BYTES);
}

int overlay_new(int root_fd, const struct veil *veil, struct mount **out)
{
	struct origin *origin;
	struct stat st;
	int err = origin_new_root(root_fd, veil, &origin, &st);

	if (err < 0)
		return err;
	struct mount *mount = xcalloc(1, sizeof(*mount));
	mount->type = mount->source = "overlay";
	mount->magic = OVERLAYFS_SUPER_MAGIC;
	mount->dev = mount->host_dev = st.st_dev;
	mount->measure = measure;
	mount->root = overlay_node_from_host(mount, origin, &st);
	*out = mount;
	return 0;
}

struct mount *memory_fs_new(const char *type, mode_t root_mode)
{
	struct mount *mount = xcalloc(1, sizeof(*mount));

	mount->type = mount->source = type;
	mount->magic = TMPFS_MAGIC;
	mount->dev = mount_new_dev();
	mount->measure = measure;
	if (!(root_mode & S_IFMT))
		root_mode |= S_IFDIR;
	mount->root = &new_node(mount, &(struct node_spec){ .mode = root_mode })->node;
	return mount;
}

static struct mount *memfd_mount(void)
{
	static struct mount mount = { .type = "tmpfs", .magic = TMPFS_MAGIC, .anonymous = true };

	if (!mount.dev)
		mount.dev = mount_new_dev();
	return &mount;
}

/* Takes over `fd`, which only a regular file has. */
static int new_unlinked(struct mount *mount, const struct node_spec *spec, int fd,
			struct node **out)
{
	autoclose int memfd = fd;
	struct content *content = NULL;
	int err = quota_check(QUOTA_NODE_BYTES);

	if (err >= 0 && S_ISREG(spec->mode))
		err = content_adopt(take_fd(&memfd), &content);
	if (err < 0)
		return err;

	autonode struct node *node = &new_node(mount, spec)->node;
	node->attr.nlink = 0;
	err = content ? file_set_content(overlay_node_of(node), content) : 0;
	if (err < 0)
		return err;
	*out = take_ptr(&node);
	return 0;
}

int layer_make_unlinked(struct node *dir, const char *name, const struct attr *attr, int fd,
			struct node **out)
{
	const struct node_spec spec = { .mode = attr->mode, .uid = attr->uid, .gid = attr->gid };
	const int err = new_unlinked(dir ? dir->mount : memfd_mount(), &spec, fd, out);

	if (err < 0)
		return err;
	if (attr->ino)
		layer_set_ino(*out, attr->ino);
	node_place(*out, dir, name);
	(*out)->unlinked = dir != NULL;
	if (S_ISREG(attr->mode))
		file_mark_busy(overlay_node_of(*out));
	return 0;
}

int overlay_adopt_memfd(int fd, const char *name, const struct actor *actor)
{
	const struct node_spec spec = { .mode = S_IFREG | ACCESSPERMS,
					.uid = actor->cred->uid.fs,
					.gid = actor->cred->gid.fs };
	autofree char *text = xasprintf("/memfd:%s (deleted)", name);
	autonode struct node *node = NULL;
	const int err = new_unlinked(memfd_mount(), &spec, fd, &node);

	if (err < 0)
		return err;
	node_place(node, NULL, text);
	/* Reopened, since content_in_use() cannot see a memfd's first open file. */
	return node->ops->open(node, actor, O_RDWR);
}
