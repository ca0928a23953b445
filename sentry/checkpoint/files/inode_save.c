/* Deciding how each inode is to be found again, and saving it once. */
#include "fs/layer.h"
#include "fs/xattr.h"
#include "sentry/checkpoint/files/descriptor.h"

#include <elf.h>
#include <linux/limits.h>
#include <sys/mman.h>

/* A node, or with no node the host's inode behind a held file. */
struct saved {
	struct hash_link link;
	struct list sibling;
	struct node *node;
	dev_t dev;
	ino_t ino;
	inode_id id;
	bool listed;
};

static struct hash_table by_key;
static struct list all_saved;
static inode_id last_id;

/* Surveyed at the first need. */
static struct table open_files;

static uint64_t key_hash(const struct node *node, dev_t dev, ino_t ino)
{
	return hash_number(ino + (uintptr_t)node, dev);
}

static struct saved *recall(const struct node *node, dev_t dev, ino_t ino)
{
	hash_for_each_match(saved, &by_key, key_hash(node, dev, ino), struct saved, link) {
		if (saved->node == node && saved->dev == dev && saved->ino == ino)
			return saved;
	}
	return NULL;
}

static void remember(struct node *node, dev_t dev, ino_t ino, inode_id id)
{
	struct saved *saved = xcalloc(1, sizeof(*saved));

	*saved = (struct saved){
		.node = node ? node_get(node) : NULL, .dev = dev, .ino = ino, .id = id
	};
	hash_insert(&by_key, &saved->link, key_hash(node, dev, ino));
	list_append(&all_saved, &saved->sibling);
}

void inodes_end_save(void)
{
	list_for_each(saved, &all_saved, struct saved, sibling) {
		list_remove(&saved->sibling);
		node_put(saved->node);
		free(saved);
	}
	hash_clear(&by_key);
	last_id = NO_INODE;
	table_free(&open_files);
	mapped_end_save();
}

int inode_refuse(struct buf *why, const struct task *task, const struct node *node,
		 const char *reason)
{
	char path[PATH_MAX];

	if (node_path(node, locate_root(), path) < 0)
		format_into(path, sizeof(path), ".../%s", node->name);
	return state_refuse_process(why, task->process, "uses %s, %s", path, reason);
}

/* Inodes are numbered in the order of their parts. */
static int put_inode(struct saver *saver, uint32_t kind, const struct buf *fields, inode_id *id)
{
	if (last_id == MAX_INODES)
		return state_refuse(&saver->why, "more than %u files are in use; close some",
				    MAX_INODES);
	*id = ++last_id;
	return saver_put(saver, kind, fields);
}

/* `source` is the host's file, if it must not change. */
static int put_named(struct saver *saver, const struct task *task, struct node *node,
		     const char *path, int source, inode_id *id)
{
	autobuf struct buf fields = { 0 };
	const bool private = S_ISREG(node->attr.mode) && layer_owns(node) && layer_is_private(node);

	buf_put_string(&fields, path);
	buf_put_u32(&fields, node->attr.mode & S_IFMT);
	buf_put_u64(&fields, layer_owns(node) ? node->attr.ino : 0);
	buf_put_u32(&fields, (uint32_t)pid_to_guest(task->process->pid));
	buf_put_u32(&fields, source >= 0 ? DEMAND_UNCHANGED
			     : private   ? DEMAND_PRIVATE
					 : DEMAND_NONE);

	const int err = source >= 0 ? identity_put(&fields, source) : 0;
	return err < 0 ? err : put_inode(saver, PART_NAMED_INODE, &fields, id);
}

static void put_attr(struct buf *fields, const struct attr *attr)
{
	buf_put_u32(fields, attr->mode);
	buf_put_u32(fields, attr->uid);
	buf_put_u32(fields, attr->gid);
	buf_put_u64(fields, attr->ino);
	put_time(fields, attr->atime);
	put_time(fields, attr->mtime);
}

static void put_xattrs(struct buf *fields, struct node *node)
{
	autofree char *names = xreallocarray(NULL, XATTR_LIST_MAX + XATTR_SIZE_MAX, 1);
	autocred struct cred *root = cred_new(0, 0);
	char *value = names + XATTR_LIST_MAX;
	const ssize_t length = xattr_list(node, root, names, XATTR_LIST_MAX);

	for (const char *name = names; name < names + length; name += strlen(name) + 1) {
		const ssize_t size = xattr_get(node, root, name, value, XATTR_SIZE_MAX);

		if (size < 0)
			continue;
		buf_put_string(fields, name);
		put_bytes(fields, value, (size_t)size);
	}
}

/* The folder that it was last in, or "" and all that /proc shows of it. */
static void put_former_place(struct buf *fields, struct node *node)
{
	char path[PATH_MAX];

	if (node->parent && locate_node(node->parent, path) == 0) {
		buf_put_string(fields, path);
		buf_put_string(fields, node->name);
		return;
	}
	buf_put_string(fields, "");
	buf_put_string(fields, node_path(node, locate_root(), path) < 0 ? node->name : path);
}

/* `source` has its bytes, or is negative. */
static int put_unlinked(struct saver *saver, struct node *node, int source, inode_id *id)
{
	const int seals = source < 0 ? -1 : fcntl(source, F_GET_SEALS);
	autobuf struct buf fields = { 0 };

	put_former_place(&fields, node);
	put_attr(&fields, &node->attr);
	buf_put_u32(&fields, seals < 0 ? F_SEAL_SEAL : (uint32_t)seals);
	buf_put_u32(&fields, node->linkable);
	put_xattrs(&fields, node);

	const uint64_t file_bytes = saver->needs.file_bytes;
	int err = put_inode(saver, PART_UNLINKED_INODE, &fields, id);
	if (err == 0 && source >= 0)
		err = contents_put_file(saver, *id, source);
	/* The quota has these already. */
	if (layer_owns(node) && layer_is_private(node))
		saver->needs.file_bytes = file_bytes;
	return err;
}

int inode_save_blank(struct saver *saver, const struct task *task, const char *text, inode_id *id)
{
	const struct timespec now = wall_clock();
	autobuf struct buf fields = { 0 };

	buf_put_string(&fields, "");
	buf_put_string(&fields, text);
	put_attr(&fields, &(struct attr){ .mode = S_IFREG | ACCESSPERMS,
					  .uid = task->actor.cred->uid.fs,
					  .gid = task->actor.cred->gid.fs,
					  .atime = now,
					  .mtime = now });
	buf_put_u32(&fields, F_SEAL_SEAL);
	buf_put_u32(&fields, false);
	return put_inode(saver, PART_UNLINKED_INODE, &fields, id);
}

/* The present bytes of a file, where the sentry can still reach them by itself. */
static int open_bytes(struct node *node)
{
	enum contents_kind kind;

	if (!S_ISREG(node->attr.mode))
		return -EINVAL;
	if (layer_owns(node))
		return layer_open(node, &kind);

	autoclose int pin = node->ops->watch_host ? node->ops->watch_host(node) : -ENOENT;
	return pin < 0 ? pin : procfs_reopen(pin, O_RDONLY | O_NONBLOCK);
}

/* A link in /proc, or a pty. Its path may lead nowhere while a restore makes the descriptors. */
static bool is_fleeting(const struct node *node)
{
	const mode_t mode = node->attr.mode;

	return !layer_owns(node) && !node->ops->watch_host &&
	       (S_ISLNK(mode) || (S_ISCHR(mode) && is_pty_slave(node->attr.rdev)));
}

/* Returns 1 with its path, or 0 if it must be saved as an unlinked one. */
static int find_path(const struct task *task, struct node *node, char path[PATH_MAX],
		     struct buf *why)
{
	const mode_t mode = node->attr.mode;
	const int err = locate_node(node, path);

	if (is_fleeting(node))
		return inode_refuse(why, task, node, "which a restore could not find; close it");
	if (err == 0)
		return 1;
	if (err != -ENOENT)
		return inode_refuse(why, task, node, "whose path is too long; close it");
	if (node->ops->watch_host && node->attr.nlink > 0)
		return inode_refuse(why, task, node,
				    "which has left that place in its share; reopen it");
	if (node->mount->anonymous ? layer_owns(node)
				   : S_ISREG(mode) || S_ISDIR(mode) || S_ISFIFO(mode))
		return 0;
	return inode_refuse(why, task, node, "which has no path; close it");
}

/* `held` is a descriptor of the node's bytes, or negative. */
static int save_node(struct saver *saver, const struct task *task, struct node *node, int held,
		     inode_id *id, struct buf *why)
{
	const struct saved *saved = recall(node, 0, 0);
	char path[PATH_MAX];

	if (saved) {
		*id = saved->id;
		return 0;
	}

	int err = find_path(task, node, path, why);
	if (err < 0 || !saver)
		return MIN(err, 0);
	if (err > 0) {
		err = put_named(saver, task, node, path, -1, id);
	} else {
		autoclose int own = held < 0 ? open_bytes(node) : -1;

		err = put_unlinked(saver, node, held < 0 ? own : held, id);
	}
	if (err == 0)
		remember(node, 0, 0, *id);
	return err;
}

int inode_save_node(struct saver *saver, const struct task *task, struct node *node, inode_id *id,
		    struct buf *why)
{
	return save_node(saver, task, node, -1, id, why);
}

int inodes_save_node(struct saver *saver, const struct task *task, struct node *node, inode_id *id)
{
	return save_node(saver, task, node, -1, id, &saver->why);
}

/* Bytes that opening the node would no longer give. */
static int save_copy(struct saver *saver, const struct held_file *file, int source, inode_id *id,
		     struct buf *why)
{
	autobuf struct buf fields = { 0 };
	inode_id original;

	if (source < 0 && saver)
		return source;

	int err = inode_save_node(saver, file->task, file->node, &original, why);
	if (err < 0 || !saver)
		return err;
	buf_put_u32(&fields, original);
	err = put_inode(saver, PART_COPIED_INODE, &fields, id);
	return err < 0 ? err : contents_put_file(saver, *id, source);
}

static int open_held(struct saver *saver, const struct held_file *file)
{
	if (!saver)
		return -ENODATA;

	const int err = open_files.all ? 0 : table_survey(&open_files, &saver->why);
	return err < 0 ? err : table_open_inode(&open_files, file->dev, file->ino);
}

static int save_held_copy(struct saver *saver, const struct held_file *file, inode_id *id,
			  struct buf *why)
{
	autoclose int source = open_held(saver, file);

	return save_copy(saver, file, source, id, why);
}

/* Whether the inode is one of the sentry's memfds, which all lie on one device. */
static bool is_in_memory(dev_t dev)
{
	static struct stat probe;

	if (!probe.st_ino) {
		autoclose int fd = memfd_create("runsbx", MFD_CLOEXEC);

		(void)fstat(fd, &probe);
	}
	return dev == probe.st_dev;
}

/* A file of the overlay's, other than by the memfd that guests write. */
static int save_lower(struct saver *saver, const struct held_file *file, inode_id *id,
		      struct buf *why)
{
	struct node *node = file->node;
	char path[PATH_MAX];
	struct stat st;
	const int located = find_path(file->task, node, path, why);

	if (located < 0)
		return located;

	autoclose int source = layer_open_source(node, &st);
	const bool same = source >= 0 && st.st_dev == file->dev && st.st_ino == file->ino;

	if (source == -EMFILE || source == -ENFILE)
		return source;
	if (!same && !is_in_memory(file->dev) && !layer_is_changed(node))
		return inode_refuse(why, file->task, node,
				    "which the host has replaced or removed; restart the process");
	if (!same)
		return save_held_copy(saver, file, id, why);
	if (layer_is_private(node))
		return save_copy(saver, file, source, id, why);
	if (!located || is_in_memory(file->dev))
		return inode_save_node(saver, file->task, node, id, why);
	return saver ? put_named(saver, file->task, node, path, source, id) : 0;
}

static bool is_program(int fd)
{
	char magic[SELFMAG];

	return pread(fd, magic, SELFMAG, 0) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

/* A share's files may change, but a process cannot go on in the code of another build. */
static int save_linked(struct saver *saver, const struct held_file *file, inode_id *id,
		       struct buf *why)
{
	autoclose int source = saver && file->is_mapped_privately ? open_bytes(file->node) : -1;
	char path[PATH_MAX];

	if (source < 0 || !is_program(source) || locate_node(file->node, path) < 0)
		return inode_save_node(saver, file->task, file->node, id, why);
	/* Such as the servers' helper, which an upgrade of runsbx replaces. */
	if (file->node == file->node->mount->root)
		return save_copy(saver, file, source, id, why);
	return put_named(saver, file->task, file->node, path, source, id);
}

static int save_shared(struct saver *saver, const struct held_file *file, inode_id *id,
		       struct buf *why)
{
	if (!saver || node_refresh(file->node) < 0 || file->node->attr.nlink > 0)
		return save_linked(saver, file, id, why);

	/* The sentry lets go of a deleted file, so that the host gets its space back. */
	autoclose int source = open_held(saver, file);
	return source < 0 ? source : save_node(saver, file->task, file->node, source, id, why);
}

static int save_file(struct saver *saver, const struct held_file *file, inode_id *id,
		     struct buf *why)
{
	const struct handle *handle = handle_find(file->dev, file->ino);

	if (handle && handle->is_content)
		return inode_save_node(saver, file->task, file->node, id, why);
	if (layer_owns(file->node))
		return save_lower(saver, file, id, why);
	if (is_in_memory(file->dev))
		return save_held_copy(saver, file, id, why);
	if (file->node->ops->watch_host)
		return save_shared(saver, file, id, why);
	return inode_save_node(saver, file->task, file->node, id, why);
}

int inode_save_file(struct saver *saver, const struct held_file *file, inode_id *id,
		    struct buf *why)
{
	const struct saved *saved = recall(NULL, file->dev, file->ino);

	if (saved) {
		*id = saved->id;
		return 0;
	}

	const int err = save_file(saver, file, id, why);
	if (err == 0 && saver)
		remember(NULL, file->dev, file->ino, *id);
	return err;
}

int inode_save_listing(struct saver *saver, struct node *dir, inode_id id)
{
	struct saved *saved = recall(dir, 0, 0);
	autobuf struct buf order = { 0 };
	autobuf struct buf fields = { 0 };
	int err = 0;

	if (!layer_owns(dir) || saved->listed)
		return 0;
	saved->listed = true;
	layer_list_order(dir, &order);
	buf_put_u32(&fields, id);
	for (struct reader reader = reader_of(order.data, order.length); err == 0 && reader.left;) {
		buf_put_u64(&fields, reader_u64(&reader));
		buf_put_string(&fields, reader_string(&reader));
		err = put_list(saver, PART_LISTING, &fields, sizeof(id), !reader.left);
	}
	return err;
}
