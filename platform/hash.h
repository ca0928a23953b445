/*
 * Intrusive chained hash tables. A zeroed table is empty. The table stores only hashes: callers
 * compare their own keys. Hashes are seeded at random, since guests choose the keys.
 */
#pragma once

#include "platform/util.h"

struct hash_link {
	struct hash_link *next;
	uint64_t hash;
};

struct hash_table {
	struct hash_link **buckets;
	size_t size, count;
};

/* `salt` joins a second key to the bytes, such as the folder that holds a name. */
uint64_t hash_bytes(const void *data, size_t size, uint64_t salt);
uint64_t hash_number(uint64_t number, uint64_t salt);

void hash_insert(struct hash_table *table, struct hash_link *link, uint64_t hash);

/* `link` must be in the table. */
void hash_remove(struct hash_table *table, struct hash_link *link);

/* Frees the buckets, not the items. */
void hash_clear(struct hash_table *table);

static inline void *hash_match(struct hash_link *link, uint64_t hash, size_t offset)
{
	while (link && link->hash != hash)
		link = link->next;
	return link ? (char *)link - offset : NULL;
}

static inline void *hash_first_match(const struct hash_table *table, uint64_t hash, size_t offset)
{
	return table->size ? hash_match(table->buckets[hash & (table->size - 1)], hash, offset)
			   : NULL;
}

/* Declares `item` and visits each one that was inserted with hash `value`. */
#define hash_for_each_match(item, table, value, type, member)                             \
	for (type *item = hash_first_match(table, value, offsetof(type, member)); (item); \
	     (item) =                                                                     \
		     hash_match((item)->member.next, (item)->member.hash, offsetof(type, member)))
