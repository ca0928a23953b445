/* The names in the overlay's folders, and the bound on those that only cache the host's. */
#include "fs/overlay/internal.h"

#include "fs/quota.h"
#include "platform/loop.h"

#include <dirent.h>

/* About 100 MiB, with their nodes. */
#define MAX_CACHED_ENTRIES 150000
#define TRIMS_PER_TURN 4096

static struct hash_table entries;

/* Oldest first. */
static struct list cache;
static size_t cached_count;

static uint64_t name_hash(const struct overlay_node *dir, const char *name)
{
	return hash_bytes(name, strlen(name), (uintptr_t)dir);
}

struct entry *entry_find(const struct overlay_node *dir, const char *name)
{
	hash_for_each_match(entry, &entries, name_hash(dir, name), struct entry, link) {
		if (entry->dir == dir && streq(entry->name, name))
			return entry;
	}
	return NULL;
}

size_t folder_rank(const struct folder *folder, uint64_t serial)
{
	size_t low = 0, high = folder->length;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (folder->slots[middle].serial < serial)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void take_slot(struct entry *entry)
{
	struct folder *folder = &entry->dir->folder;

	if (folder->length == folder->capacity) {
		folder->capacity = MAX(folder->capacity * 2, 4);
		folder->slots = xreallocarray(folder->slots, folder->capacity, sizeof(struct slot));
	}
	entry->serial = ++folder->last_serial;
	entry->ordered = false;
	folder->slots[folder->length++] = (struct slot){ entry->serial, entry };
}

static void leave_slot(const struct entry *entry)
{
	struct folder *folder = &entry->dir->folder;
	size_t kept = 0;

	folder->slots[folder_rank(folder, entry->serial)].entry = NULL;
	if (++folder->holes <= folder->length / 2)
		return;
	for (size_t i = 0; i < folder->length; i++) {
		if (folder->slots[i].entry)
			folder->slots[kept++] = folder->slots[i];
	}
	folder->length = kept;
	folder->holes = 0;
	folder->capacity = MAX(kept * 2, 4);
	folder->slots = xreallocarray(folder->slots, folder->capacity, sizeof(struct slot));
}

struct entry *entry_add(struct overlay_node *dir, const char *name)
{
	size_t size = strlen(name) + 1;
	struct entry *entry = xcalloc(1, sizeof(*entry) + size);

	entry->dir = dir;
	entry->state = ENTRY_MISSING;
	entry->epoch = overlay_epoch;
	memcpy(entry->name, name, size);
	hash_insert(&entries, &entry->link, name_hash(dir, name));
	take_slot(entry);
	return entry;
}

void entry_make_newest(struct entry *entry)
{
	leave_slot(entry);
	take_slot(entry);
}

static bool is_visible(const struct entry *entry)
{
	return entry->state == ENTRY_PRESENT || entry->state == ENTRY_LISTED;
}

static int64_t cost(const struct entry *entry)
{
	return entry->state == ENTRY_PRESENT && !entry->in_image ? QUOTA_NAME_BYTES : 0;
}

void entry_set(struct entry *entry, enum entry_state state, struct node *node)
{
	struct folder *folder = &entry->dir->folder;
	struct node *old = entry->node;

	/* A look-up of a listed name leaves the listing as it is. */
	if (entry->state != ENTRY_LISTED || !node || node->attr.ino != entry->ino)
		view_withdraw_listing(&entry->dir->node);
	view_withdraw_name(&entry->dir->node, entry->name);
	folder->visible -= is_visible(entry);
	quota_add(-cost(entry));
	entry->state = state;
	entry->node = node ? node_get(node) : NULL;
	folder->visible += is_visible(entry);
	quota_add(cost(entry));
	node_put(old);
}

void entry_keep(struct entry *entry)
{
	cached_count -= list_linked(&entry->cache_link);
	list_remove(&entry->cache_link);
}

static void discard(struct entry *entry)
{
	entry_keep(entry);
	hash_remove(&entries, &entry->link);
	free(entry->base);
	free(entry);
}

void entry_free(struct entry *entry)
{
	entry_set(entry, ENTRY_MISSING, NULL);
	leave_slot(entry);
	discard(entry);
}

void folder_free(struct folder *folder)
{
	/*
	 * What is left refers to nodes only as a second hard link: a node placed in this folder
	 * would have kept it alive.
	 */
	for (size_t i = 0; i < folder->length; i++) {
		struct entry *entry = folder->slots[i].entry;

		if (entry) {
			entry_set(entry, ENTRY_MISSING, NULL);
			discard(entry);
		}
	}
	free(folder->slots);
}

static void trim_one(struct entry *entry)
{
	autonode struct node *dir = node_get(&entry->dir->node);
	struct node *node = entry->node;

	if (entry->state == ENTRY_MISSING) {
		entry_free(entry);
	} else if (entry->state != ENTRY_PRESENT || overlay_node_of(node)->changed) {
		entry_keep(entry);
	} else if (node->refs > 1) {
		entry_cache(entry);
	} else {
		entry->ino = node->attr.ino;
		entry->type = (unsigned char)IFTODT(node->attr.mode);
		entry_keep(entry);
		entry_set(entry, ENTRY_LISTED, NULL);
	}
}

/* From a timer, so that no operation has an entry taken from under it. */
static void trim(struct timer *timer)
{
	for (int i = 0; i < TRIMS_PER_TURN && !list_empty(&cache); i++)
		trim_one(list_first(&cache, struct entry, cache_link));
}

void entry_cache(struct entry *entry)
{
	static struct timer trimmer = { .fire = trim };
	static size_t since_trim;
	bool is_new = !list_linked(&entry->cache_link);

	list_remove(&entry->cache_link);
	list_append(&cache, &entry->cache_link);
	cached_count += is_new;
	/* Spaced out, since entries that are in use stay however many there are. */
	if (is_new && cached_count > MAX_CACHED_ENTRIES && ++since_trim >= TRIMS_PER_TURN / 4) {
		since_trim = 0;
		timer_start(&trimmer, 0);
	}
}
