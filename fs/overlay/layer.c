#include "fs/layer.h"

#include "fs/overlay/internal.h"
#include "fs/quota.h"

#include <fcntl.h>

bool layer_owns(const struct node *node)
{
	return node->ops == &overlay_folder_ops || node->ops == &overlay_file_ops;
}

bool layer_is_backed(const struct node *node)
{
	return container_of(node, const struct overlay_node, node)->origin;
}

void layer_mark_scaffold(struct node *dir, struct node *node)
{
	overlay_node_of(dir)->scaffold = overlay_node_of(node)->scaffold = true;
}

bool layer_is_scaffold(struct node *node)
{
	return overlay_node_of(node)->scaffold;
}

static bool is_changed(struct node *node)
{
	return overlay_node_of(node)->changed && !layer_is_scaffold(node);
}

struct change_base base_from_host(const struct stat *st)
{
	struct timespec now;

	/* A ctime can be ahead of wall_clock(), and would then seem to come after this look. */
	clock_gettime(CLOCK_REALTIME, &now);
	return (struct change_base){ .kind = BASE_PRESENT,
				     .mode = st->st_mode,
				     .size = (uint64_t)st->st_size,
				     .mtime = st->st_mtim,
				     .ctime = st->st_ctim,
				     .seen = now };
}

static struct change_base base_of(const struct entry *entry)
{
	if (entry->base)
		return *entry->base;
	if (entry->in_image && entry->node)
		return overlay_node_of(entry->node)->base;
	return (struct change_base){ .kind = BASE_ABSENT };
}

static void set_base(struct entry *entry, struct change_base base)
{
	free(entry->base);
	entry->base = xmemdup(&base, sizeof(base));
}

static bool holds_mount(const struct node *dir)
{
	list_for_each(mount, mount_table(), struct mount, link) {
		if (node_is_within(mount->root->parent, dir))
			return true;
	}
	return false;
}

/* An emptied folder has been listed to its depths. Of one that is moved, only its rules tell. */
static bool may_conceal(const struct overlay_node *dir)
{
	const struct folder *folder = &dir->folder;

	if (folder->conceals || (folder->complete && !folder->visible) || !dir->origin)
		return folder->conceals;
	return origin_may_hide(dir->origin) || holds_mount(&dir->node);
}

void entry_save_base(struct entry *entry)
{
	struct timespec *seen = &entry->dir->base.seen;

	if (entry->in_image && !entry->base)
		set_base(entry, base_of(entry));
	if (entry->base && entry->node && S_ISDIR(entry->node->attr.mode))
		entry->base->veiled |= may_conceal(overlay_node_of(entry->node));
	/* Should the folder go too, its base has to speak for this name's. */
	entry->dir->folder.conceals |= entry->base && entry->base->veiled;
	if (entry->base && entry->base->kind == BASE_PRESENT &&
	    view_is_later(*seen, entry->base->seen))
		*seen = entry->base->seen;
}

void layer_set_base(struct node *dir, const char *name, const struct change_base *base)
{
	struct entry *entry = entry_find(overlay_node_of(dir), name);

	if (entry && (base->kind == BASE_PRESENT || (base->kind == BASE_ABSENT && entry->in_image)))
		set_base(entry, *base);
}

struct layer_name layer_inspect_root(struct node *root)
{
	const struct overlay_node *node = overlay_node_of(root);

	return (struct layer_name){ .node = root,
				    .changed = is_changed(root),
				    .merged = node->origin,
				    .opaque = !node->origin,
				    .base = node->base };
}

static bool may_hold_change(const struct entry *entry)
{
	return entry->state == ENTRY_WHITEOUT ||
	       (entry->node && (is_changed(entry->node) || S_ISDIR(entry->node->attr.mode)));
}

static void list_entries(struct node *dir, bool (*wanted)(const struct entry *entry),
			 struct buf *names)
{
	const struct folder *folder = &overlay_node_of(dir)->folder;

	for (size_t i = 0; i < folder->length; i++) {
		const struct entry *entry = folder->slots[i].entry;

		if (entry && wanted(entry))
			buf_append(names, entry->name, strlen(entry->name) + 1);
	}
}

void layer_list(struct node *dir, struct buf *names)
{
	list_entries(dir, may_hold_change, names);
}

bool layer_inspect(struct node *dir, const char *name, struct layer_name *out)
{
	const struct entry *entry = entry_find(overlay_node_of(dir), name);

	if (!entry || !may_hold_change(entry))
		return false;
	*out = (struct layer_name){ .node = entry->node, .changed = true, .base = base_of(entry) };
	if (!entry->node)
		return true;

	const struct overlay_node *node = overlay_node_of(entry->node);
	if (!S_ISDIR(entry->node->attr.mode)) {
		out->tied = node->pinned && entry->in_image &&
			    (!entry->base || origin_is_at(node->origin, entry->dir->origin, name));
		return true;
	}
	out->changed = is_changed(entry->node);
	out->merged = !out->changed ||
		      (node->origin && origin_is_at(node->origin, entry->dir->origin, name));
	out->opaque = !out->merged && entry->in_image &&
		      (out->base.kind != BASE_PRESENT || S_ISDIR(out->base.mode));
	return true;
}

int layer_open(struct node *base, enum contents_kind *kind)
{
	struct overlay_node *node = overlay_node_of(base);
	struct stat st;

	*kind = node->file.content ? CONTENTS_LENT : CONTENTS_SHARED;
	return node->file.content ? content_open(node->file.content, O_RDONLY | O_NOATIME)
				  : file_open_source(node, &st);
}

const struct content *layer_share(struct node *base)
{
	struct overlay_node *node = overlay_node_of(base);

	if (base->attr.nlink == 0 || (node->file.content && !file_share(node)))
		return NULL;
	return node->file.shared;
}

int layer_adopt(struct node *base, int fd, const struct stat *st, enum contents_kind kind)
{
	struct overlay_node *node = overlay_node_of(base);
	struct content *content;

	/* Guests are going to write it, so it must be in memory and nowhere on the host. */
	if (kind == CONTENTS_GIVEN && (st->st_nlink || fcntl(fd, F_GET_SEALS) < 0)) {
		close(fd);
		return -EBADF;
	}

	int err = content_adopt(fd, &content);
	if (err < 0 || kind == CONTENTS_GIVEN)
		return err < 0 ? err : file_set_content(node, content);
	node->file.shared = content;
	base->attr.size = st->st_size;
	base->attr.blocks = st->st_blocks;
	/* One with a name is the image's, which takes no memory. */
	quota_set(&node->file.charged, st->st_nlink ? 0 : (uint64_t)st->st_blocks * S_BLKSIZE);
	return 0;
}

/* Folders that wait their turn, each with a reference: a guest decides how deep they nest. */
static void push_folder(struct buf *folders, struct node *dir)
{
	buf_append(folders, &(struct node *){ node_get(dir) }, sizeof(struct node *));
}

static struct node *folder_at(const struct buf *folders, size_t offset)
{
	return *(struct node **)(folders->data + offset);
}

static void push_if_folder(struct node *child, void *folders)
{
	if (S_ISDIR(child->attr.mode))
		push_folder(folders, child);
}

static bool is_visible(const struct entry *entry)
{
	return entry->state == ENTRY_PRESENT || entry->state == ENTRY_LISTED;
}

/* Has `drop` deal with each name that was looked up, and forgets those that are only the host's. */
static void sift(struct node *base, void (*drop)(struct entry *entry, void *context), void *context)
{
	struct overlay_node *dir = overlay_node_of(base);
	autobuf struct buf names = { 0 };

	dir->folder.conceals |= !dir->folder.complete && origin_may_hide(dir->origin);
	list_entries(base, is_visible, &names);
	for (size_t at = 0; at < names.length; at += strlen(names.data + at) + 1) {
		struct entry *entry = entry_find(dir, names.data + at);

		if (mount_on(base, entry->name))
			continue;
		if (entry->node)
			drop(entry, context);
		else
			entry_free(entry);
	}
	dir->folder.complete = true;
}

static void remove_entry(struct entry *entry, void *unused)
{
	autonode struct node *node = node_get(entry->node);
	autofree char *name = xstrdup(entry->name);

	(void)overlay_folder_ops.remove(&entry->dir->node, name, node);
}

int layer_remove(struct node *dir, const char *name, struct node *node)
{
	autobuf struct buf folders = { 0 };

	if (holds_mount(node))
		return -EBUSY;
	push_if_folder(node, &folders);
	for (size_t at = 0; at < folders.length; at += sizeof(struct node *))
		overlay_folder_ops.visit_children(folder_at(&folders, at), push_if_folder,
						  &folders);
	for (size_t end = folders.length; end > 0; end -= sizeof(struct node *)) {
		autonode struct node *folder = folder_at(&folders, end - sizeof(struct node *));

		sift(folder, remove_entry, NULL);
	}
	return overlay_folder_ops.remove(dir, name, node);
}

static void remove_if_from_image(struct entry *entry, void *folders)
{
	autonode struct node *node = node_get(entry->node);
	autofree char *name = xstrdup(entry->name);

	if (!layer_is_backed(node))
		return;
	if ((S_ISDIR(node->attr.mode) && overlay_node_of(node)->changed) ||
	    layer_remove(&entry->dir->node, name, node) == -EBUSY)
		push_folder(folders, node);
}

static void count_if_folder(struct node *child, void *dir)
{
	((struct node *)dir)->attr.nlink += S_ISDIR(child->attr.mode);
}

void layer_make_opaque(struct node *top)
{
	autobuf struct buf folders = { 0 };

	push_folder(&folders, top);
	for (size_t at = 0; at < folders.length; at += sizeof(struct node *)) {
		autonode struct node *dir = folder_at(&folders, at);

		if (!layer_is_backed(dir))
			continue;
		overlay_load_xattrs(dir, true);
		sift(dir, remove_if_from_image, &folders);
		overlay_node_of(dir)->base.veiled = overlay_node_of(dir)->folder.conceals;
		origin_put(take_ptr(&overlay_node_of(dir)->origin));
		dir->attr.nlink = 2;
		overlay_folder_ops.visit_children(dir, count_if_folder, dir);
	}
}
