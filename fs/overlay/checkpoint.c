/* What a checkpoint needs of the overlay, beside its layer. */
#include "fs/layer.h"
#include "fs/overlay/internal.h"

/* Leaves room for more names than a sandbox can ever make. */
#define MAX_RESTORED_SERIAL (1ULL << 60)

bool layer_is_changed(struct node *node)
{
	return overlay_node_of(node)->changed;
}

const struct content *layer_content(struct node *node)
{
	return overlay_node_of(node)->file.content;
}

int layer_open_source(struct node *node, struct stat *st)
{
	return S_ISREG(node->attr.mode) ? file_open_source(overlay_node_of(node), st) : -EINVAL;
}

void layer_find_link(struct node *node)
{
	autobuf struct buf folders = { 0 };

	buf_append(&folders, &node->mount->root, sizeof(struct node *));
	for (size_t at = 0; at < folders.length; at += sizeof(struct node *)) {
		struct node *dir = *(struct node **)(void *)(folders.data + at);
		const struct folder *folder = &overlay_node_of(dir)->folder;

		for (size_t i = 0; S_ISDIR(dir->attr.mode) && i < folder->length; i++) {
			const struct entry *entry = folder->slots[i].entry;

			if (entry && entry->node == node) {
				node_place(node, dir, entry->name);
				return;
			}
			if (entry && entry->node && S_ISDIR(entry->node->attr.mode))
				buf_append(&folders, &entry->node, sizeof(struct node *));
		}
	}
}

void layer_list_order(struct node *dir, struct buf *order)
{
	const struct folder *folder = &overlay_node_of(dir)->folder;

	for (size_t i = 0; i < folder->length; i++) {
		const struct entry *entry = folder->slots[i].entry;

		if (entry && (entry->state == ENTRY_PRESENT || entry->state == ENTRY_LISTED)) {
			buf_put_u64(order, entry->serial);
			buf_put_string(order, entry->name);
		}
	}
}

static int compare_slots(const void *left, const void *right)
{
	const struct slot *a = left, *b = right;

	return (a->serial > b->serial) - (a->serial < b->serial);
}

/* Puts the slots in order again. Names that have no restored number come after those that do. */
static void renumber(struct folder *folder)
{
	size_t kept = 0;

	for (size_t i = 0; i < folder->length; i++) {
		if (folder->slots[i].entry)
			folder->slots[kept++] = folder->slots[i];
	}
	folder->length = kept;
	folder->holes = 0;
	folder->last_serial = folder->ordered;
	for (struct slot *slot = folder->slots; slot < folder->slots + kept; slot++) {
		if (!slot->entry->ordered)
			slot->entry->serial = ++folder->last_serial;
		slot->serial = slot->entry->serial;
	}
	if (kept)
		qsort(folder->slots, kept, sizeof(struct slot), compare_slots);
}

int layer_restore_order(struct node *base, struct reader *order)
{
	struct overlay_node *dir = overlay_node_of(base);
	const int err = folder_complete(dir);

	while (err == 0 && order->left && !order->failed) {
		const uint64_t serial = reader_u64(order);
		struct entry *entry = entry_find(dir, reader_string(order));

		order->failed |= serial <= dir->folder.ordered || serial > MAX_RESTORED_SERIAL;
		if (!entry || order->failed)
			continue;
		dir->folder.ordered = entry->serial = serial;
		entry->ordered = true;
	}
	renumber(&dir->folder);
	return err < 0 ? err : reader_finish(order);
}
