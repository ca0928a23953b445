#include "platform/hash.h"

#include <criterion/criterion.h>

struct item {
	int key;
	struct hash_link link;
};

static struct item *find(const struct hash_table *table, int key)
{
	hash_for_each_match(item, table, hash_number(key, 0), struct item, link) {
		if (item->key == key)
			return item;
	}
	return NULL;
}

/* The keys of all items with that hash, a bit each. */
static unsigned matches(const struct hash_table *table, uint64_t hash)
{
	unsigned keys = 0;

	hash_for_each_match(item, table, hash, struct item, link)
		keys |= 1U << item->key;
	return keys;
}

Test(hash, depends_on_bytes_length_and_salt)
{
	const char copy[] = "name";

	cr_assert_eq(hash_bytes("name", 4, 1), hash_bytes(copy, 4, 1));
	cr_assert_neq(hash_bytes("name", 4, 1), hash_bytes("nama", 4, 1));
	cr_assert_neq(hash_bytes("name", 4, 1), hash_bytes("name", 5, 1));
	cr_assert_neq(hash_bytes("name", 4, 1), hash_bytes("name", 4, 2));
	cr_assert_neq(hash_number(1, 2), hash_number(2, 1));
}

Test(hash, finds_items_through_growth_and_removal)
{
	static struct item items[5000];
	const int count = ARRAY_SIZE(items);
	struct hash_table table = { 0 };

	cr_assert_null(find(&table, 0));
	for (int key = 0; key < count; key++) {
		items[key].key = key;
		hash_insert(&table, &items[key].link, hash_number(key, 0));
	}
	cr_assert_geq(table.size, table.count);
	for (int key = 0; key < count; key += 2)
		hash_remove(&table, &items[key].link);
	cr_assert_eq(table.count, count / 2);
	for (int key = 0; key < count; key++)
		cr_assert_eq(find(&table, key), key % 2 ? &items[key] : NULL);
	hash_clear(&table);
	cr_assert_null(find(&table, 1));
}

Test(hash, tells_equal_hashes_from_a_shared_bucket)
{
	const uint64_t hash = 7, neighbour = 7 + (1ULL << 40);
	struct item items[] = { { .key = 0 }, { .key = 1 }, { .key = 2 }, { .key = 3 } };
	struct hash_table table = { 0 };

	for (int key = 0; key < 4; key++)
		hash_insert(&table, &items[key].link, key == 1 ? neighbour : hash);
	cr_assert_eq(matches(&table, hash), 0xd);
	cr_assert_eq(matches(&table, neighbour), 0x2);
	hash_remove(&table, &items[2].link);
	cr_assert_eq(matches(&table, hash), 0x9);
	hash_clear(&table);
}
