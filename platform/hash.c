#include "platform/hash.h"

#include <sys/auxv.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

static uint64_t seed(void)
{
	static uint64_t value;

	/* Hashed, because libc takes its stack canary from the same bytes. */
	if (!value)
		value = XXH3_64bits((const void *)getauxval(AT_RANDOM), 16) | 1;
	return value;
}

uint64_t hash_bytes(const void *data, size_t size, uint64_t salt)
{
	return XXH3_64bits_withSeed(data, size, seed() ^ (salt * 0x9e3779b97f4a7c15ULL));
}

uint64_t hash_number(uint64_t number, uint64_t salt)
{
	return hash_bytes(&number, sizeof(number), salt);
}

static void push(struct hash_link **buckets, size_t size, struct hash_link *link)
{
	struct hash_link **bucket = &buckets[link->hash & (size - 1)];

	link->next = *bucket;
	*bucket = link;
}

static void grow(struct hash_table *table)
{
	size_t size = table->size ? table->size * 2 : 64;
	struct hash_link **buckets = xcalloc(size, sizeof(struct hash_link *));

	for (size_t i = 0; i < table->size; i++) {
		for (struct hash_link *link = table->buckets[i], *next; link; link = next) {
			next = link->next;
			push(buckets, size, link);
		}
	}
	free(table->buckets);
	table->buckets = buckets;
	table->size = size;
}

void hash_insert(struct hash_table *table, struct hash_link *link, uint64_t hash)
{
	if (table->count >= table->size)
		grow(table);
	link->hash = hash;
	push(table->buckets, table->size, link);
	table->count++;
}

void hash_remove(struct hash_table *table, struct hash_link *link)
{
	struct hash_link **slot = &table->buckets[link->hash & (table->size - 1)];

	while (*slot != link)
		slot = &(*slot)->next;
	*slot = link->next;
	link->next = NULL;
	table->count--;
}

void hash_clear(struct hash_table *table)
{
	free(table->buckets);
	*table = (struct hash_table){ 0 };
}
