/*
 * The overlay's files. Guests write to a file's memfd unseen, so its size and times are the
 * memfd's; all else about it lives in the node.
 */
#include "fs/overlay.h"

#include "fs/inotify_tap.h"
#include "fs/overlay/internal.h"
#include "fs/quota.h"
#include "fs/vfs.h"

#define KEPT_OPEN_FLAGS (O_ACCMODE | O_APPEND | O_NONBLOCK | O_SYNC | O_TRUNC)

/* Half the age at which the host renews an access time. */
#define ATIME_LIFE_SECONDS (12L * 60 * 60)

/* Files that a guest may be filling, and unlinked ones that it may hold. Each has a reference. */
static struct list busy;

static void take_status(struct overlay_node *node, const struct stat *st)
{
	struct attr *attr = &node->node.attr;

	attr->ctime = view_content_ctime(st, attr->ctime, attr->mtime, node->file.content_ctime);
	node->file.content_ctime = st->st_ctim;
	attr->size = st->st_size;
	attr->blocks = st->st_blocks;
	attr->atime = st->st_atim;
	attr->mtime = st->st_mtim;
	quota_set(&node->file.charged, (uint64_t)st->st_blocks * S_BLKSIZE);
}

/* Comes before anything that lets the memfd's size or times change. */
static void unsettle(struct overlay_node *node)
{
	if (!node->file.unsettled)
		view_withdraw(&node->node);
	node->file.unsettled = true;
	node->file.looks = 0;
}

int file_set_content(struct overlay_node *node, struct content *content)
{
	struct stat st;
	int err = content_stat(content, &st);

	if (err < 0) {
		content_free(content);
		return err;
	}
	content_free(take_ptr(&node->file.shared));
	node->file.content = content;
	node->file.content_ctime = st.st_ctim;
	node->file.content_handle.lockable = true;
	node->file.content_handle.is_content = true;
	handle_register(&node->file.content_handle, &node->node, &st);
	take_status(node, &st);
	unsettle(node);
	overlay_mark_changed(node);
	return 0;
}

static int measure(struct overlay_node *node)
{
	struct stat st;

	if (!node->file.content)
		return 0;
	int err = content_stat(node->file.content, &st);
	if (err == 0)
		take_status(node, &st);
	return err;
}

void file_mark_busy(struct overlay_node *node)
{
	if (list_linked(&node->file.busy_link))
		return;
	list_append(&busy, &node->file.busy_link);
	node_get(&node->node)->descriptor_refs++;
}

static bool is_in_use(const struct overlay_node *node, bool writers_only)
{
	const struct content *content = node->file.content;
	int in_use = content ? content_in_use(content, writers_only) : 0;

	tap_disown_close(node->node.tap);
	/* Where leases are turned off, the census has the last word. */
	return in_use < 0 ? list_linked(&node->file.content_handle.held_link) : in_use;
}

/* A probe costs half a served call, so it waits for the second, fourth, eighth... look. */
static bool has_settled(struct overlay_node *node)
{
	struct file *file = &node->file;

	if (!file->unsettled || !view_is_open() || ++file->looks < 2 ||
	    file->looks & (file->looks - 1))
		return false;
	return !is_in_use(node, false);
}

static int refresh(struct node *base)
{
	struct overlay_node *node = overlay_node_of(base);
	bool settled = has_settled(node);
	int err = measure(node);

	if (err == 0 && settled) {
		node->file.unsettled = false;
		view_withdraw(base);
		view_publish(base);
	}
	return err;
}

static void describe(struct node *base, struct node_facts *facts)
{
	const struct file *file = &overlay_node_of(base)->file;

	*facts = (struct node_facts){ file->unsettled, file->content_ctime, file->target };
}

static void drop_content(struct overlay_node *node)
{
	content_free(take_ptr(&node->file.content));
	quota_set(&node->file.charged, 0);
}

void overlay_measure(void)
{
	list_for_each(node, &busy, struct overlay_node, file.busy_link)
		measure(node);
}

/* Even a reader fills these, by touching them through a mapping. */
static bool has_holes(const struct node *node)
{
	return node->attr.blocks * S_BLKSIZE < node->attr.size;
}

static void reclaim(struct overlay_node *node)
{
	struct node *base = &node->node;
	bool linked = base->attr.nlink > 0;
	bool done = (linked || base->refs == base->descriptor_refs) && !is_in_use(node, linked);

	measure(node);
	if (done && linked && has_holes(base)) {
		done = !is_in_use(node, false);
		measure(node);
	}
	if (!done)
		return;
	if (!linked) {
		drop_content(node);
		handle_let_go(&node->file.content_handle);
	}
	list_remove(&node->file.busy_link);
	base->descriptor_refs--;
	node_put(base);
}

void overlay_reclaim(void)
{
	list_for_each(node, &busy, struct overlay_node, file.busy_link)
		reclaim(node);
}

static int ensure_content(struct overlay_node *node, const struct actor *actor, bool empty)
{
	if (node->file.content)
		return 0;
	/* It was unlinked, and reached by a descriptor from before its copy-up. */
	if (node->file.content_handle.node)
		return -ENOENT;
	return copy_up(node, actor, empty);
}

struct handle *file_claim_host_inode(struct overlay_node *node, const struct stat *st)
{
	struct handle *earlier = handle_find(st->st_dev, st->st_ino);

	/* Without a link it is a deleted file, whose number the host has given out again. */
	if (earlier && earlier->node->ops->watch_host && earlier->node->attr.nlink > 0)
		return earlier;
	handle_register(&node->file.host_handle, &node->node, st);
	return &node->file.host_handle;
}

bool file_share(struct overlay_node *node)
{
	struct file *file = &node->file;
	const struct stat inode = { .st_dev = file->content_handle.dev,
				    .st_ino = file->content_handle.ino };

	/* The host's handle must be free, and watchers must not hear what another sandbox does. */
	if (node->pinned || list_linked(&file->host_handle.held_link) || node->node.tap)
		return false;
	/* A file that may have a writer is busy, and one that is not was measured after its last.
	 */
	if ((list_linked(&file->busy_link) || handle_was_sighted(&file->content_handle)) &&
	    (is_in_use(node, false) || measure(node) < 0))
		return false;
	view_withdraw(&node->node);
	file->unsettled = false;
	handle_let_go(&file->content_handle);
	handle_register(&file->host_handle, &node->node, &inode);
	file->content_handle.node = NULL;
	file->shared = take_ptr(&file->content);
	return true;
}

int file_open_source(const struct overlay_node *node, struct stat *st)
{
	if (!node->file.shared)
		return node->origin ? origin_open(node->origin, st) : -ENOENT;

	autoclose int fd = content_open(node->file.shared, O_RDONLY | O_NONBLOCK);
	return fd >= 0 && fstat(fd, st) < 0 ? last_error() : take_fd(&fd);
}

static int open_host_file(struct overlay_node *node, int flags)
{
	struct attr *attr = &node->node.attr;
	struct stat st = { 0 };
	int fd = open_with_status(file_open_source(node, &st), flags);

	if (fd < 0)
		return fd;
	/* The host may have changed the file, and a reader must be told the size that it finds. */
	if (attr->size != st.st_size || attr->blocks != st.st_blocks ||
	    !view_same_time(attr->mtime, st.st_mtim) || !view_same_time(attr->ctime, st.st_ctim))
		view_withdraw(&node->node);
	attr->size = st.st_size;
	attr->blocks = st.st_blocks;
	if (!node->changed) {
		attr->mtime = st.st_mtim;
		attr->ctime = st.st_ctim;
	}
	handle_hold(file_claim_host_inode(node, &st));
	return fd;
}

/* As the host's "relatime" has it. */
static bool read_moves_atime(const struct overlay_node *node)
{
	const struct attr *attr = &node->node.attr;

	return !view_is_later(attr->atime, attr->mtime) ||
	       !view_is_later(attr->atime, node->file.content_ctime) ||
	       wall_clock().tv_sec - attr->atime.tv_sec > ATIME_LIFE_SECONDS;
}

static int open_file(struct node *base, const struct actor *actor, int flags)
{
	struct overlay_node *node = overlay_node_of(base);
	struct file *file = &node->file;
	bool writing = flags & (O_ACCMODE | O_TRUNC);

	if (!writing && (node->origin || file->shared) && !file->content_handle.node) {
		int host_fd = open_host_file(node, flags);

		if (!reads_as_empty(host_fd))
			return host_fd;
	}

	int err = ensure_content(node, actor, flags & O_TRUNC);
	if (err < 0)
		return err;
	node->scaffold &= !writing;
	if (writing || has_holes(base) || read_moves_atime(node))
		unsettle(node);

	int fd = content_open(file->content, flags & KEPT_OPEN_FLAGS);
	if (fd < 0)
		return fd;
	handle_hold(&file->content_handle);
	if (writing || has_holes(base))
		file_mark_busy(node);
	return fd;
}

static int make_private(struct node *base, const struct actor *actor)
{
	return ensure_content(overlay_node_of(base), actor, false);
}

static int change_content(struct overlay_node *node, unsigned int fields, const struct attr *attr)
{
	struct timespec times[2];
	char path[CONTENT_PATH_SIZE];

	unsettle(node);
	/* By path, since watchers would take the close of a descriptor for a guest's. */
	content_path(node->file.content, path);
	if (attr_times(fields, attr, times) && utimensat(AT_FDCWD, path, times, 0) < 0)
		return last_error();
	return fields & ATTR_SIZE ? check(truncate(path, attr->size)) : 0;
}

static int change(struct node *base, const struct actor *actor, unsigned int fields,
		  const struct attr *attr)
{
	struct overlay_node *node = overlay_node_of(base);
	int err = fields & ATTR_SIZE ? ensure_content(node, actor, attr->size == 0) : 0;

	if (err == 0 && node->file.content && fields & (ATTR_SIZE | ATTR_ATIME | ATTR_MTIME))
		err = change_content(node, fields, attr);
	if (err < 0)
		return err;
	if (fields & ATTR_SIZE)
		file_mark_busy(node);
	overlay_mark_changed(node);
	return node_change_attr(base, actor, fields, attr);
}

static int read_link(struct node *base, const struct actor *actor, char out[PATH_MAX])
{
	struct overlay_node *node = overlay_node_of(base);

	if (node->file.target)
		return (int)(stpcpy(out, node->file.target) - out);

	int length = node->origin ? origin_readlink(node->origin, out) : -ENOENT;
	if (length < 0)
		return length;
	node->file.target = xstrdup(out);
	view_withdraw(base);
	view_publish(base);
	return length;
}

static const struct content *open_content(struct node *base)
{
	const struct file *file = &overlay_node_of(base)->file;

	return list_linked(&file->content_handle.held_link) ? file->content : NULL;
}

/* Frees an unlinked file's memory at once if it can. Otherwise overlay_reclaim() will. */
static void idle(struct node *base)
{
	struct overlay_node *node = overlay_node_of(base);

	/* Shared contents go with the node, and no guest can make more of them. */
	if (!node->file.content)
		quota_set(&node->file.charged, 0);
	else if (is_in_use(node, false))
		file_mark_busy(node);
	else
		drop_content(node);
}

static void destroy(struct node *base)
{
	struct file *file = &overlay_node_of(base)->file;

	handle_unregister(&file->host_handle);
	handle_unregister(&file->content_handle);
	content_free(file->content);
	content_free(file->shared);
	quota_set(&file->charged, 0);
	free(file->target);
	overlay_node_destroy(overlay_node_of(base));
}

const struct node_ops overlay_file_ops = {
	.refresh = refresh,
	.change = change,
	.load_xattrs = overlay_load_xattrs,
	.readlink = read_link,
	.open = open_file,
	.make_private = make_private,
	.open_content = open_content,
	.describe = describe,
	.idle = idle,
	.destroy = destroy,
};
