/*
 * The inode numbers that guests see. A restored sandbox keeps those that its programs may remember,
 * even on a host that numbers the image's files otherwise, and gives none of them to another file.
 */
#include "fs/layer.h"

#include "fs/host.h"
#include "fs/overlay/internal.h"

/* Above the numbers of host_ino(), and below 2^53, since JavaScript rounds larger ones. */
#define FIRST_NEW_INO (1ULL << 52)

/* A host's number that is taken moves by this much, which is beyond those that hosts use. */
#define DISPLACEMENT (1ULL << 38)
#define MAX_DISPLACEMENTS 15

/* 16 MiB or so in each table. Beyond that, a file keeps its number, but others may have it too. */
#define MAX_CLAIMS 400000

struct claim {
	struct hash_link link;
	uint64_t number, shown;
};

/* By the number that is shown, and by the host's where that differs. */
static struct hash_table taken, renumbered;
static uint64_t next_ino = FIRST_NEW_INO;

static struct claim *find(const struct hash_table *table, uint64_t number)
{
	if (!table->count)
		return NULL;
	hash_for_each_match(claim, table, hash_number(number, 0), struct claim, link) {
		if (claim->number == number)
			return claim;
	}
	return NULL;
}

static void add(struct hash_table *table, uint64_t number, uint64_t shown)
{
	struct claim *claim = find(table, number);

	if (!claim && table->count == MAX_CLAIMS)
		return;
	if (!claim) {
		claim = xcalloc(1, sizeof(*claim));
		claim->number = number;
		hash_insert(table, &claim->link, hash_number(number, 0));
	}
	claim->shown = shown;
}

uint64_t number_on_host(const struct mount *mount, dev_t dev, uint64_t ino)
{
	return host_ino(mount->host_dev, dev, ino);
}

uint64_t number_shown(uint64_t on_host)
{
	const struct claim *own = find(&renumbered, on_host);

	if (own)
		return own->shown;
	for (int i = 0; i < MAX_DISPLACEMENTS && find(&taken, on_host); i++)
		on_host += DISPLACEMENT;
	return on_host;
}

uint64_t number_new(void)
{
	return next_ino++;
}

static bool is_new(uint64_t ino)
{
	return ino >= FIRST_NEW_INO && ino < next_ino;
}

uint64_t layer_next_ino(void)
{
	return next_ino;
}

void layer_set_ino(struct node *base, uint64_t ino)
{
	const struct overlay_node *node = overlay_node_of(base);

	if (!is_new(ino) && base->mount->host_dev)
		add(&taken, ino, ino);
	if (node->ino_on_host)
		add(&renumbered, node->ino_on_host, ino);
	view_withdraw(base);
	if (base->parent)
		view_withdraw_listing(base->parent);
	base->attr.ino = ino;
}

static void push(struct node *node, void *queue)
{
	buf_append(queue, &node, sizeof(struct node *));
}

void layer_retire_inos(struct node *top, uint64_t limit)
{
	autobuf struct buf queue = { 0 };

	next_ino = MAX(next_ino, limit);
	view_reset();
	push(top, &queue);
	for (size_t at = 0; at < queue.length; at += sizeof(struct node *)) {
		struct node *node = *(struct node **)(queue.data + at);

		if (is_new(node->attr.ino))
			node->attr.ino = number_new();
		if (S_ISDIR(node->attr.mode))
			node->ops->visit_children(node, push, &queue);
	}
}
