/* Finding a checkpoint's inodes again, or making them. */
#include "fs/device.h"
#include "fs/inotify_tap.h"
#include "fs/layer.h"
#include "fs/quota.h"
#include "fs/xattr.h"
#include "sentry/checkpoint/files/inode.h"

#include <linux/major.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#ifndef MFD_NOEXEC_SEAL
#define MFD_NOEXEC_SEAL 0x8
#define F_SEAL_EXEC 0x20
#endif

#define OPEN_FLAGS (O_ACCMODE | O_APPEND | O_NONBLOCK | O_SYNC)

#define NAMELESS "#"

struct inode {
	struct node *node;
	/* Of a copy: what its descriptors are to lead to. */
	struct node *original;
	pid_t viewer;
	/* Whether it takes contents, and what it gets once it has them and has been mapped. */
	bool made;
	uint32_t seals;
	struct timespec times[2];
};

static struct buf inodes;

static struct inode *inode_at(inode_id id)
{
	const bool known = id != NO_INODE && id <= inodes.length / sizeof(struct inode);

	return known ? (struct inode *)(void *)inodes.data + (id - 1) : NULL;
}

/* Takes over the references in `inode`. */
static int add(struct inode inode)
{
	buf_append(&inodes, &inode, sizeof(inode));
	return inodes.length / sizeof(inode) > MAX_INODES ? -EBADMSG : 0;
}

struct node *inodes_node(inode_id id)
{
	const struct inode *inode = inode_at(id);

	return !inode ? NULL : inode->original ? inode->original : inode->node;
}

/* With no waiter, a copy-up runs to its end. The viewer counts only for its private part of /proc.
 */
static struct actor actor_for(const struct loader *loader, pid_t viewer)
{
	return (struct actor){ viewer, viewer, loader->actor->cred, loader->actor->fs, NULL };
}

static int refuse_path(struct loader *loader, const char *path, int err)
{
	const char *remedy = err == -EROFS    ? "share it writable"
			     : err == -EACCES ? "restore as a user who may use it"
			     : err == -ENOSPC ? "raise --disk"
			     : err == -EMFILE
				     ? "raise ulimit -n"
				     : "restore with the image, shares and hiding rules that "
				       "the sandbox had";

	return state_refuse(&loader->why, "the checkpoint uses %s, which cannot be opened (%s); %s",
			    path, strerror(-err), remedy);
}

static int refuse_node(struct loader *loader, const struct node *node, int err)
{
	char path[PATH_MAX];

	return refuse_path(loader, node_path(node, locate_root(), path) < 0 ? node->name : path,
			   err);
}

int inode_permit(struct loader *loader, struct node *node, int want)
{
	const struct cred *cred = loader->actor->cred;
	const int err = vfs_access(node, cred, want);

	/* Programs take away their own rights to what they hold open, and could take them back. */
	if (err == -EACCES && layer_owns(node) &&
	    (!node->attr.nlink || (node_owned_by(node, cred) && !node->mount->read_only)))
		return 0;
	return err < 0 ? refuse_node(loader, node, err) : 0;
}

static bool is_plain_device(const struct node *node)
{
	return S_ISCHR(node->attr.mode) && major(node->attr.rdev) == MEM_MAJOR;
}

static int open_inode(struct loader *loader, const struct inode *inode, int flags)
{
	const struct actor actor = actor_for(loader, inode->viewer);
	struct node *node = inode->node;

	if (!is_plain_device(node) && (!S_ISREG(node->attr.mode) || !node->ops->open))
		return -EBADMSG;

	int fd = inode_permit(loader, node, access_of(flags));
	if (fd < 0)
		return fd;
	fd = (S_ISREG(node->attr.mode) ? node->ops->open : device_open)(node, &actor,
									flags & OPEN_FLAGS);
	return fd < 0 ? refuse_node(loader, node, fd) : fd;
}

/* A lock swaps such a descriptor for one of the original, so that must be readable. */
static int open_copy(struct loader *loader, const struct inode *inode, int flags)
{
	int err = inode_permit(loader, inode->original, R_OK);
	autoclose int fd =
		err < 0 ? err : content_open(layer_content(inode->node), flags & OPEN_FLAGS);

	err = fd < 0 ? fd : handle_new(inode->original, fd, !inode->original->ops->make_private);
	return err < 0 ? err : take_fd(&fd);
}

int inode_open(struct loader *loader, inode_id id, int flags)
{
	const struct inode *inode = inode_at(id);

	if (!inode || handle_table_full() || (inode->original && (flags & O_ACCMODE) != O_RDONLY))
		return -EBADMSG;
	return inode->original ? open_copy(loader, inode, flags) : open_inode(loader, inode, flags);
}

int inodes_open_to_map(struct loader *loader, inode_id id, bool writable)
{
	return inode_open(loader, id, writable ? O_RDWR : O_RDONLY);
}

static int look_up(const struct loader *loader, pid_t viewer, const char *text, struct node **out)
{
	const struct actor actor = actor_for(loader, viewer);
	struct guest_path path;
	const int err = text[0] == '/' ? guest_path_set(&path, text) : -ENOENT;

	return err < 0 ? err : vfs_lookup(&actor, &path, WALK_NO_SYMLINKS, out);
}

int inode_open_device(struct loader *loader, const char *path, int flags)
{
	autonode struct node *node = NULL;
	int fd = look_up(loader, 0, path, &node);

	if (fd == 0)
		fd = vfs_access(node, loader->actor->cred, access_of(flags));
	if (fd == 0)
		fd = device_open(node, loader->actor, flags & OPEN_FLAGS);
	return fd < 0 ? refuse_path(loader, path, fd) : fd;
}

/* A file with no name that is shown as `text`. Unless it is regular, it has no contents. */
static int make(struct inode *inode, struct node *dir, const char *text, const struct attr *attr)
{
	/* Added later, this seal would bring those against writing with it. */
	const unsigned int flags = inode->seals & F_SEAL_EXEC ? MFD_NOEXEC_SEAL : MFD_ALLOW_SEALING;
	const int fd =
		S_ISREG(attr->mode) ? check(memfd_create("runsbx", MFD_CLOEXEC | flags)) : -1;

	/* Only a regular file can do without a folder. */
	if (!dir && !S_ISREG(attr->mode)) {
		dir = locate_root();
		text = NAMELESS;
	}
	inode->made = S_ISREG(attr->mode);
	inode->times[0] = attr->atime;
	inode->times[1] = attr->mtime;
	return inode->made && fd < 0 ? fd : layer_make_unlinked(dir, text, attr, fd, &inode->node);
}

/* What a process that has ended left open in /proc reads as empty. */
static int add_vanished(const char *path, mode_t type)
{
	struct inode inode = { .seals = F_SEAL_SEAL };
	const struct attr attr = { .mode = type | (S_ISDIR(type) ? 0555 : 0444) };
	const int err = make(&inode, NULL, path, &attr);

	return err < 0 ? err : add(inode);
}

static int meet_demand(struct loader *loader, const struct inode *inode, uint32_t demand,
		       const struct identity *identity, const char *path)
{
	const struct actor actor = actor_for(loader, 0);
	struct node *node = inode->node;

	if (demand == DEMAND_PRIVATE && node->ops->make_private) {
		const int err = node->ops->make_private(node, &actor);

		return err < 0 ? refuse_path(loader, path, err) : 0;
	}
	if (demand != DEMAND_UNCHANGED)
		return 0;

	autoclose int fd = open_inode(loader, inode, O_RDONLY);
	const int same = fd < 0 ? fd : identity_matches(identity, fd);

	if (same != 0)
		return MIN(same, 0);
	return state_refuse(&loader->why,
			    "%s is in use in the checkpoint, and has changed since; %s", path,
			    layer_owns(node) ? "restore on the image that the sandbox had"
					     : "put back what was there");
}

static int load_named(struct loader *loader, struct reader *fields)
{
	const char *path = reader_string(fields);
	const mode_t type = reader_u32(fields);
	const uint64_t ino = reader_u64(fields);
	const struct process *viewer = state_find_process(reader_u32(fields));
	const uint32_t demand = reader_u32(fields);
	const struct identity identity =
		demand == DEMAND_UNCHANGED ? identity_take(fields) : (struct identity){ 0 };
	struct inode inode = { .viewer = viewer ? process_any_task(viewer)->tracee.tid : 0 };

	if (reader_finish(fields) < 0 || demand > DEMAND_UNCHANGED || strlen(path) >= PATH_MAX ||
	    (demand != DEMAND_NONE && type != S_IFREG))
		return -EBADMSG;

	int err = look_up(loader, inode.viewer, path, &inode.node);
	if (err == -ENOENT && skip_prefix(path, "/proc/") && (type == S_IFREG || type == S_IFDIR))
		return add_vanished(path, type);
	if (err < 0)
		return refuse_path(loader, path, err);
	err = add(inode);
	if (err == 0 && (inode.node->attr.mode & S_IFMT) != type)
		return state_refuse(&loader->why,
				    "%s is in use in the checkpoint, and is now another kind of "
				    "file; put back what was there",
				    path);
	/* This host may number the image's files otherwise. */
	if (err == 0 && ino && layer_owns(inode.node))
		layer_set_ino(inode.node, ino);
	return err < 0 ? err : meet_demand(loader, &inode, demand, &identity, path);
}

static struct attr take_attr(struct reader *fields)
{
	struct attr attr = { .mode = reader_u32(fields) & (S_IFMT | ALLPERMS) };

	attr.uid = reader_u32(fields);
	attr.gid = reader_u32(fields);
	attr.ino = reader_u64(fields);
	attr.atime = take_time(fields);
	attr.mtime = take_time(fields);
	fields->failed |= !S_ISREG(attr.mode) && !S_ISDIR(attr.mode) && !S_ISFIFO(attr.mode);
	return attr;
}

static int load_xattrs(struct node *node, struct reader *fields)
{
	autocred struct cred *root = cred_new(0, 0);

	while (fields->left && !fields->failed) {
		const char *name = reader_string(fields);
		const struct iovec value = take_bytes(fields);

		if (!fields->failed &&
		    xattr_set(node, root, name, value.iov_base, value.iov_len, 0) < 0)
			return -EBADMSG;
	}
	return reader_finish(fields);
}

static int load_unlinked(struct loader *loader, struct reader *fields)
{
	const char *folder = reader_string(fields), *name = reader_string(fields);
	const struct attr attr = take_attr(fields);
	struct inode inode = { .seals = reader_u32(fields) };
	const bool linkable = reader_u32(fields);
	autonode struct node *dir = NULL;

	if (fields->failed || strlen(folder) >= PATH_MAX ||
	    strlen(name) > (folder[0] ? NAME_MAX : PATH_MAX - 1))
		return -EBADMSG;

	/* A file that a share has lost lives on in memory, and so in another mount. */
	const bool placed = look_up(loader, 0, folder, &dir) == 0 && layer_owns(dir) &&
			    S_ISDIR(dir->attr.mode) && !dir->mount->read_only;
	autofree char *text =
		folder[0] ? xasprintf("%s/%s (deleted)", folder, name) : xstrdup(name);
	int err = placed ? make(&inode, dir, name, &attr) : make(&inode, NULL, text, &attr);

	if (err < 0)
		return refuse_path(loader, text, err);
	inode.node->linkable = placed && linkable && inode.made;
	err = add(inode);
	return err < 0 ? err : load_xattrs(inode.node, fields);
}

static int load_copied(struct loader *loader, struct reader *fields)
{
	struct node *original = inodes_node(reader_u32(fields));
	struct inode inode = { .seals = F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE };

	if (reader_finish(fields) < 0 || !original || !S_ISREG(original->attr.mode))
		return -EBADMSG;

	const int err = make(&inode, NULL, "", &original->attr);
	if (err < 0)
		return refuse_node(loader, original, err);
	inode.original = node_get(original);
	return add(inode);
}

static int write_contents(struct node *node, uint64_t offset, const char *data, size_t size)
{
	autoclose int fd = content_open(layer_content(node), O_WRONLY);
	int err = fd < 0 ? fd : quota_check(size);

	if (err == 0 && size == 0 && (int64_t)offset > node->attr.size)
		err = check(ftruncate(fd, (off_t)offset));
	if (err == 0 && size > 0)
		err = lseek(fd, (off_t)offset, SEEK_SET) < 0 ? last_error()
							     : write_all(fd, data, size);
	/* This is what charges it. */
	return err < 0 ? err : node_refresh(node);
}

static int load_contents(struct loader *loader, struct reader *fields)
{
	const struct inode *inode = inode_at(reader_u32(fields));
	const uint64_t offset = reader_u64(fields);

	if (fields->failed || !inode || !inode->made || offset > INT64_MAX - fields->left)
		return -EBADMSG;

	const int err = write_contents(inode->node, offset, fields->next, fields->left);
	if (err < 0)
		return refuse_node(loader, inode->original ? inode->original : inode->node,
				   err == -EFBIG ? -ENOSPC : err);
	return 0;
}

static int load_listing(struct reader *fields)
{
	struct node *dir = inodes_node(reader_u32(fields));

	if (!dir || !S_ISDIR(dir->attr.mode))
		return -EBADMSG;
	return layer_owns(dir) ? layer_restore_order(dir, fields) : 0;
}

int inodes_load(struct loader *loader, uint32_t kind, struct reader *payload)
{
	switch (kind) {
	case PART_NAMED_INODE:
		return load_named(loader, payload);
	case PART_UNLINKED_INODE:
		return load_unlinked(loader, payload);
	case PART_COPIED_INODE:
		return load_copied(loader, payload);
	case PART_CONTENTS:
		return load_contents(loader, payload);
	case PART_LISTING:
		return load_listing(payload);
	default:
		return -EBADMSG;
	}
}

static int seal(const struct inode *inode)
{
	autoclose int fd = content_open(layer_content(inode->node), O_RDWR);

	if (fd < 0 || futimens(fd, inode->times) < 0)
		return fd < 0 ? fd : last_error();
	return fcntl(fd, F_ADD_SEALS, inode->seals & ~(uint32_t)F_SEAL_EXEC) < 0 ? -EBADMSG : 0;
}

int inodes_finish(struct loader *loader)
{
	int err = 0;

	tap_mute(true);
	for (inode_id id = NO_INODE + 1; inode_at(id); id++) {
		const struct inode *inode = inode_at(id);

		if (err == 0 && inode->made)
			err = seal(inode);
		node_put(inode->node);
		node_put(inode->original);
	}
	tap_mute(false);
	buf_free(&inodes);
	return err;
}
