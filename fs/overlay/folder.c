/* The overlay's folders: the host's names merged with the guest's changes. */
#include "fs/overlay/internal.h"

#include "fs/image.h"
#include "fs/quota.h"

#include <dirent.h>

/* Asks the host about a name. `entry` is NULL or LISTED. */
static int resolve(struct overlay_node *dir, const char *name, struct entry **entry)
{
	struct origin *origin = NULL;
	struct stat st;
	int err = origin_lookup(dir->origin, name, &origin, &st);

	if (err < 0 && err != -ENOENT && !reads_as_empty(err))
		return err;
	if (!*entry)
		*entry = entry_add(dir, name);
	entry_cache(*entry);
	if (err < 0) {
		entry_set(*entry, ENTRY_MISSING, NULL);
		(*entry)->in_image = false;
		return 0;
	}

	autonode struct node *node = overlay_node_from_host(dir->node.mount, origin, &st);
	(*entry)->in_image = true;
	entry_set(*entry, ENTRY_PRESENT, node);
	return 0;
}

static void merge_host_entry(struct overlay_node *dir, const struct dirent64 *host)
{
	if (streq(host->d_name, ".") || streq(host->d_name, ".."))
		return;
	if (origin_hides(dir->origin, host->d_name)) {
		dir->folder.conceals = true;
		return;
	}

	struct entry *entry = entry_find(dir, host->d_name);
	if (!entry)
		entry = entry_add(dir, host->d_name);
	/* A guest may be half way through an earlier listing, whose order must then hold. */
	else if (!dir->folder.was_listed)
		entry_make_newest(entry);
	if (entry->state != ENTRY_MISSING && entry->state != ENTRY_LISTED)
		return;
	entry->epoch = overlay_epoch;
	entry->in_image = true;
	entry->ino =
		number_shown(number_on_host(dir->node.mount, origin_dev(dir->origin), host->d_ino));

	const struct image_record *record = image_find(origin_record(dir->origin), host->d_name);
	entry->type = record ? (unsigned char)IFTODT(record->mode) : host->d_type;
	entry_keep(entry);
	entry_set(entry, ENTRY_LISTED, NULL);
}

int folder_complete(struct overlay_node *dir)
{
	autobuf struct buf host = { 0 };
	autobuf struct buf offsets = { 0 };

	folder_check(dir);
	if (dir->folder.complete)
		return 0;
	int err = origin_list(dir->origin, &host);
	if (err < 0 && err != -ENOENT && !reads_as_empty(err))
		return err;

	for (size_t at = 0; at < host.length; at += ((struct dirent64 *)(host.data + at))->d_reclen)
		buf_append(&offsets, &at, sizeof(at));
	/* Backwards, so that a listing comes out in the host's order. */
	for (size_t i = offsets.length / sizeof(size_t); i-- > 0;)
		merge_host_entry(dir, (struct dirent64 *)(host.data + ((size_t *)offsets.data)[i]));
	if (overlay_epoch)
		folder_drop_unlisted(dir);
	dir->folder.complete = true;
	dir->folder.read_ahead = false;
	return 0;
}

static int lookup(struct node *node, const struct actor *actor, const char *name, struct node **out)
{
	struct overlay_node *dir = overlay_node_of(node);
	struct entry *entry = entry_check(entry_find(dir, name));

	folder_check(dir);
	if (entry ? entry->state == ENTRY_LISTED : !dir->folder.complete) {
		int err = resolve(dir, name, &entry);

		if (err < 0)
			return err;
	}
	if (!entry || entry->state != ENTRY_PRESENT)
		return -ENOENT;
	node_place(entry->node, node, name);
	*out = node_get(entry->node);
	return 0;
}

static const char *conceals(struct node *node, const char *name)
{
	struct origin *origin = overlay_node_of(node)->origin;

	return origin ? origin_conceals(origin, name) : NULL;
}

static bool would_conceal(struct node *node, const char *name)
{
	struct origin *origin = overlay_node_of(node)->origin;

	return origin && origin_hides(origin, name);
}

/* Newest first, so that a listing ends even if its reader keeps adding names. */
static int list(struct node *node, const struct actor *actor, uint64_t position,
		struct lister *lister)
{
	struct overlay_node *dir = overlay_node_of(node);
	const struct folder *folder = &dir->folder;

	folder_check(dir);

	bool is_new = !folder->complete;
	int err = folder_complete(dir);
	if (err < 0)
		return err;
	if (is_new && actor)
		ahead_after_listing(dir, actor);
	for (size_t i = position ? folder_rank(folder, position) : folder->length; i-- > 0;) {
		const struct entry *entry = folder->slots[i].entry;
		bool taken = true;

		if (entry && entry->state == ENTRY_LISTED)
			taken = lister->emit(lister, entry->name, entry->ino, entry->type,
					     entry->serial);
		else if (entry && entry->state == ENTRY_PRESENT)
			taken = lister->emit(lister, entry->name, entry->node->attr.ino,
					     (unsigned char)IFTODT(entry->node->attr.mode),
					     entry->serial);
		if (!taken)
			break;
	}
	return 0;
}

static void visit_children(struct node *dir, void (*visit)(struct node *child, void *context),
			   void *context)
{
	const struct folder *folder = &overlay_node_of(dir)->folder;

	for (size_t i = 0; i < folder->length; i++) {
		const struct entry *entry = folder->slots[i].entry;

		if (entry && entry->node)
			visit(entry->node, context);
	}
}

static void touch_folder(struct overlay_node *dir, const struct node *child, int links)
{
	/* Some file systems give every folder one link, which means "not counted". */
	if (S_ISDIR(child->attr.mode) && dir->node.attr.nlink > 1)
		dir->node.attr.nlink = (uint32_t)MAX((int64_t)dir->node.attr.nlink + links, 2);
	dir->node.attr.mtime = dir->node.attr.ctime = wall_clock();
	overlay_mark_changed(dir);
}

static void touch_node(struct node *node)
{
	node->attr.ctime = wall_clock();
	overlay_mark_changed(overlay_node_of(node));
}

static void add_name(struct node *dir_node, const char *name, struct node *node)
{
	struct overlay_node *dir = overlay_node_of(dir_node);
	struct entry *entry = entry_find(dir, name);

	if (!entry)
		entry = entry_add(dir, name);
	else if (entry->state == ENTRY_PRESENT)
		touch_folder(dir, entry->node, -1);
	else
		entry_make_newest(entry);
	entry_keep(entry);
	entry_save_base(entry);
	entry_set(entry, ENTRY_PRESENT, node);
	node_place(node, dir_node, name);
	touch_folder(dir, node, 1);
	touch_node(node);
}

static void remove_name(struct node *dir_node, const char *name, const struct node *node)
{
	struct overlay_node *dir = overlay_node_of(dir_node);
	struct entry *entry = entry_find(dir, name);

	touch_folder(dir, node, -1);
	entry_keep(entry);
	entry_save_base(entry);
	if (entry->in_image)
		entry_set(entry, ENTRY_WHITEOUT, NULL);
	else
		entry_free(entry);
}

static void lose_link(struct node *dir, const char *name, struct node *node)
{
	touch_node(node);
	node->attr.nlink = S_ISDIR(node->attr.mode) || !node->attr.nlink ? 0 : node->attr.nlink - 1;
	node_place(node, dir, name);
	node->unlinked = true;
	if (node->attr.nlink == 0 && overlay_node_of(node)->pinned) {
		overlay_node_of(node)->pinned = false;
		node_put(node);
	}
}

static int create(struct node *dir, const char *name, const struct node_spec *spec,
		  struct node **out)
{
	char unnamed[32];
	int err = overlay_node_create(dir->mount, spec, out);

	if (err < 0)
		return err;
	if (name) {
		add_name(dir, name, *out);
	} else {
		format_into(unnamed, sizeof(unnamed), "#%lu", (*out)->attr.ino);
		lose_link(dir, unnamed, *out);
	}
	return 0;
}

static int add_link(struct node *dir, const char *name, struct node *node)
{
	int err = quota_check(QUOTA_NAME_BYTES);

	if (err < 0)
		return err;
	/* The node is about to leave the folder that it has kept from being dropped. */
	overlay_mark_changed(overlay_node_of(node->parent));
	add_name(dir, name, node);
	node->attr.nlink++;
	return 0;
}

static int check_empty(struct node *node)
{
	if (!S_ISDIR(node->attr.mode))
		return 0;

	struct overlay_node *dir = overlay_node_of(node);
	/* From an earlier epoch, the count may hold names that the host has since removed. */
	int err = dir->folder.visible && !overlay_epoch ? 0 : folder_complete(dir);
	if (err < 0)
		return err;
	return dir->folder.visible || !list_empty(&node->mounts) ? -ENOTEMPTY : 0;
}

static int remove_node(struct node *dir, const char *name, struct node *node)
{
	int err = check_empty(node);

	if (err < 0)
		return err;
	remove_name(dir, name, node);
	lose_link(dir, name, node);
	return 0;
}

static int rename_node(const struct move *move)
{
	if (move->exchange) {
		add_name(move->old_dir, move->old_name, move->replaced);
		add_name(move->new_dir, move->new_name, move->node);
		return 0;
	}

	int err = move->replaced ? check_empty(move->replaced) : 0;
	if (err < 0)
		return err;
	remove_name(move->old_dir, move->old_name, move->node);
	add_name(move->new_dir, move->new_name, move->node);
	if (move->replaced)
		lose_link(move->new_dir, move->new_name, move->replaced);
	return 0;
}

static int change(struct node *node, const struct actor *actor, unsigned int fields,
		  const struct attr *attr)
{
	overlay_mark_changed(overlay_node_of(node));
	return node_change_attr(node, actor, fields, attr);
}

/* A folder has nothing to add to its attributes. */
static void describe(struct node *node, struct node_facts *facts)
{
}

static void destroy(struct node *node)
{
	folder_free(&overlay_node_of(node)->folder);
	overlay_node_destroy(overlay_node_of(node));
}

const struct node_ops overlay_folder_ops = {
	.lookup = lookup,
	.conceals = conceals,
	.would_conceal = would_conceal,
	.list = list,
	.create = create,
	.link = add_link,
	.remove = remove_node,
	.rename = rename_node,
	.change = change,
	.load_xattrs = overlay_load_xattrs,
	.visit_children = visit_children,
	.describe = describe,
	.asked_about = ahead_after_question,
	.destroy = destroy,
};
