/*
 * After `runsbx apply`, the host has what the sandbox made, and lacks the files that the sandbox's
 * moved ones were read from. This lays the overlay's names over the host's as they are now.
 */
#include "fs/layer.h"

#include "fs/overlay/internal.h"

/* The folder that holds the last name of `path`, if each on the way is the host's of that name. */
static struct overlay_node *find_merged_parent(struct node *root, char *path, const char **name)
{
	struct overlay_node *dir = overlay_node_of(root);

	for (*name = strsep(&path, "/"); path && dir->origin; *name = strsep(&path, "/")) {
		const struct entry *entry = entry_find(dir, *name);
		struct overlay_node *next =
			entry && entry->node ? overlay_node_of(entry->node) : NULL;

		if (!next || !S_ISDIR(next->node.attr.mode) || !next->origin ||
		    !origin_is_at(next->origin, dir->origin, *name))
			return NULL;
		dir = next;
	}
	/* An unpacked image is not what was written to. */
	return dir->origin && !origin_record(dir->origin) ? dir : NULL;
}

/* What a name costs depends on `in_image`. A NULL `base` leaves that to the node. */
static void reset_entry(struct entry *entry, bool in_image, const struct change_base *base)
{
	autonode struct node *node = entry->node ? node_get(entry->node) : NULL;

	entry_set(entry, ENTRY_MISSING, NULL);
	entry->in_image = in_image;
	free(entry->base);
	entry->base = base ? xmemdup(base, sizeof(*base)) : NULL;
	entry_set(entry, node ? ENTRY_PRESENT : ENTRY_WHITEOUT, node);
}

static void swap_origin(struct overlay_node *node, struct origin **origin)
{
	struct origin *old = node->origin;

	node->origin = *origin;
	*origin = old;
}

static void merge_folder(struct overlay_node *dir, struct origin **origin)
{
	struct folder *folder = &dir->folder;

	/* Names that it was said to lack may be the host's, and the view cannot list those. */
	view_reset();
	swap_origin(dir, origin);
	/* From the end, since entry_free() closes up the slots. */
	for (size_t i = folder->length; i > 0; i = MIN(i - 1, folder->length)) {
		struct entry *entry = folder->slots[i - 1].entry;

		if (entry && entry->state == ENTRY_WHITEOUT)
			entry_free(entry);
	}
	folder->was_listed |= folder->complete;
	folder->complete = folder->conceals = false;
}

static void rebase_folder(struct entry *entry, struct origin **origin, const struct stat *st,
			  bool whole)
{
	struct overlay_node *dir = overlay_node_of(entry->node);
	const bool merged =
		dir->origin && origin_is_at(dir->origin, entry->dir->origin, entry->name);

	/* A folder that was moved, or replaces another, needs the host to have all of it. */
	if (!merged && !whole && (dir->origin || entry->in_image))
		return;
	if (!merged)
		merge_folder(dir, origin);
	dir->base = base_from_host(st);
	reset_entry(entry, true, NULL);
}

static void rebase_file(struct entry *entry, struct origin **origin, const struct stat *st,
			struct timespec mtime)
{
	const struct change_base base = base_from_host(st);
	struct node *node = entry->node;

	/* A guest may have put another file here since. */
	if (node && layer_is_backed(node) && !((node->attr.mode ^ st->st_mode) & S_IFMT) &&
	    node->attr.size == st->st_size && time_compare(node->attr.mtime, mtime) == 0)
		swap_origin(overlay_node_of(node), origin);
	/* One that only came along with its folder follows the host from here on. */
	const bool follows = node && !overlay_node_of(node)->changed;
	if (follows)
		overlay_node_of(node)->base = base;
	reset_entry(entry, true, follows ? NULL : &base);
}

static void rebase_on_nothing(struct entry *entry)
{
	if (entry->state == ENTRY_WHITEOUT)
		entry_free(entry);
	else if (entry->node && overlay_node_of(entry->node)->changed)
		reset_entry(entry, false, NULL);
}

void layer_rebase(struct node *root, const char *path, bool whole, struct timespec mtime)
{
	autofree char *copy = xstrdup(path);
	const char *name;
	struct overlay_node *dir = find_merged_parent(root, copy, &name);
	struct entry *entry = dir ? entry_find(dir, name) : NULL;
	struct origin *origin = NULL;
	struct stat st;

	if (!dir || (entry && entry->state == ENTRY_LISTED) || (!entry && !whole))
		return;

	const int err = origin_lookup(dir->origin, name, &origin, &st);
	if (err == -ENOENT && entry)
		rebase_on_nothing(entry);
	if (!origin)
		return;
	/* With no entry, a guest has removed it since, and it must not come back. */
	if (!entry)
		entry = entry_add(dir, name);
	if (entry->node && S_ISDIR(entry->node->attr.mode) && S_ISDIR(st.st_mode))
		rebase_folder(entry, &origin, &st, whole);
	else if (whole)
		rebase_file(entry, &origin, &st, mtime);
	if (entry->state == ENTRY_WHITEOUT)
		entry_keep(entry);
	origin_put(origin);
}
