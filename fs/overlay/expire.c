/*
 * Forgetting what the host said. overlay_expire() only starts a new epoch. A name or a listing from
 * an earlier one is checked when it is next used, so the cost is that of what a command touches.
 */
#include "fs/overlay.h"

#include "fs/overlay/internal.h"
#include "fs/xattr.h"

#include <dirent.h>

uint32_t overlay_epoch;

void overlay_expire(void)
{
	overlay_epoch++;
	view_reset();
	origin_close_folders();
}

/* An unpacked image never changes. */
static bool can_change(const struct overlay_node *dir)
{
	return dir->origin && !origin_record(dir->origin);
}

void folder_check(struct overlay_node *dir)
{
	if (dir->folder.epoch == overlay_epoch)
		return;
	dir->folder.epoch = overlay_epoch;
	if (can_change(dir) && dir->folder.complete) {
		dir->folder.complete = dir->folder.read_ahead = false;
		dir->folder.was_listed = true;
	}
}

void overlay_node_update(struct overlay_node *node, struct origin *origin, const struct stat *st)
{
	const uint64_t ino = node->node.attr.ino;

	if (node->changed || !origin || origin_record(origin)) {
		origin_put(origin);
		return;
	}
	view_withdraw(&node->node);
	node->node.attr = attr_from_host(st);
	node->node.attr.nlink = MAX(node->node.attr.nlink, 1);
	node->node.attr.ino = ino;
	node->base = base_from_host(st);
	xattr_clear(&node->node);
	node->xattrs_loaded = false;
	/* A folder's origin is its children's too. A file's may be a link that has since gone. */
	if (S_ISDIR(st->st_mode)) {
		origin_put(origin);
		return;
	}
	free(take_ptr(&node->file.target));
	origin_put(node->origin);
	node->origin = origin;
}

/* Fills `folders` with `top` and the folders known below it, unless guests have changed any. */
static bool gather_unchanged(struct overlay_node *top, struct buf *folders)
{
	buf_append(folders, &top, sizeof(void *));
	for (size_t at = 0; at < folders->length / sizeof(void *); at++) {
		const struct overlay_node *dir = ((void **)folders->data)[at];

		if (dir->changed || !list_empty(&dir->node.mounts))
			return false;
		for (size_t i = 0; i < dir->folder.length; i++) {
			const struct entry *entry = dir->folder.slots[i].entry;
			struct overlay_node *child =
				entry && entry->node ? overlay_node_of(entry->node) : NULL;

			if (child && child->changed)
				return false;
			if (child && S_ISDIR(child->node.attr.mode))
				buf_append(folders, &child, sizeof(void *));
		}
	}
	return true;
}

static void empty_folder(struct overlay_node *dir)
{
	/* From the end, since entry_free() closes up the slots. */
	for (size_t i = dir->folder.length; i > 0; i = MIN(i - 1, dir->folder.length)) {
		if (dir->folder.slots[i - 1].entry)
			entry_free(dir->folder.slots[i - 1].entry);
	}
	view_withdraw(&dir->node);
	dir->node.attr.nlink = 0;
	dir->node.unlinked = true;
}

/* Lets go of what the host has removed or replaced. A folder that holds guests' work stays. */
static bool let_go(struct overlay_node *node)
{
	autobuf struct buf folders = { 0 };

	if (!S_ISDIR(node->node.attr.mode)) {
		node->node.unlinked = true;
		return true;
	}
	if (!gather_unchanged(node, &folders))
		return false;
	/* Children first, while their entries keep them alive. */
	for (size_t at = folders.length / sizeof(void *); at-- > 0;)
		empty_folder(((void **)folders.data)[at]);
	return true;
}

static bool is_same(struct node *node, const struct stat *st)
{
	/* A folder is known by its name, so that changes below it outlast its replacement. */
	return (node->attr.mode & S_IFMT) == (st->st_mode & S_IFMT) &&
	       (S_ISDIR(st->st_mode) ||
		overlay_node_of(node)->ino_on_host ==
			number_on_host(node->mount, st->st_dev, st->st_ino));
}

static void check_present(struct entry *entry)
{
	struct overlay_node *node = overlay_node_of(entry->node);
	struct origin *origin = NULL;
	struct stat st;

	if (node->changed)
		return;

	const int err = origin_lookup(entry->dir->origin, entry->name, &origin, &st);
	if (err == 0 && is_same(entry->node, &st)) {
		overlay_node_update(node, origin, &st);
		return;
	}
	origin_put(origin);
	if ((err < 0 && err != -ENOENT) || !let_go(node))
		return;
	entry_set(entry, err < 0 ? ENTRY_MISSING : ENTRY_LISTED, NULL);
	if (err == 0) {
		entry->ino =
			number_shown(number_on_host(entry->dir->node.mount, st.st_dev, st.st_ino));
		entry->type = (unsigned char)IFTODT(st.st_mode);
	}
}

struct entry *entry_check(struct entry *entry)
{
	if (!entry || entry->epoch == overlay_epoch)
		return entry;
	entry->epoch = overlay_epoch;
	if (!can_change(entry->dir))
		return entry;
	if (entry->state == ENTRY_PRESENT)
		check_present(entry);
	if (entry->state != ENTRY_MISSING)
		return entry;
	entry_free(entry);
	return NULL;
}

void folder_drop_unlisted(struct overlay_node *dir)
{
	for (size_t i = dir->folder.length; i > 0; i = MIN(i - 1, dir->folder.length)) {
		struct entry *entry = dir->folder.slots[i - 1].entry;

		if (entry && entry->state == ENTRY_LISTED && entry->epoch != overlay_epoch)
			entry_free(entry);
		else
			entry_check(entry);
	}
}
