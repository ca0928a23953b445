#include "sentry/checkpoint/region.h"

#include "fs/view.h"
#include "platform/procfs.h"
#include "platform/x86_64/arch.h"
#include "sentry/checkpoint/areas.h"

#include <sys/mman.h>

/* Four times what the host's usual limit on mappings comes to. */
#define MAX_SMAPS_BYTES (256u << 20)

void region_encode(const struct region *region, struct buf *out)
{
	buf_put_u64(out, region->start);
	buf_put_u64(out, region->end);
	buf_put_u64(out, region->offset);
	buf_put_u32(out, region->kind);
	buf_put_u32(out, region->protection);
	buf_put_u32(out, region->flags);
	buf_put_u32(out, region->key);
	buf_put_u32(out, region->source);
}

static bool is_sound(const struct region *region)
{
	if ((region->start | region->end | region->offset) % GUEST_PAGE_SIZE ||
	    region->start >= region->end || region->start < STUB_END ||
	    region->end > GUEST_ADDRESS_END ||
	    (region->start < STUB_DATA_END && region->end > STUB_DATA))
		return false;
	if (region->flags & REGION_SHARED &&
	    (region->kind == REGION_ANONYMOUS || region->flags & REGION_HAS_PAGES))
		return false;
	return region->kind <= REGION_SEGMENT && region->key < PROTECTION_KEYS &&
	       !(region->protection & ~(uint32_t)(PROT_READ | PROT_WRITE | PROT_EXEC)) &&
	       !(region->flags & ~(uint32_t)REGION_STORED_FLAGS);
}

struct region region_decode(struct reader *in)
{
	struct region region;

	region.start = reader_u64(in);
	region.end = reader_u64(in);
	region.offset = reader_u64(in);
	region.kind = reader_u32(in);
	region.protection = reader_u32(in);
	region.flags = reader_u32(in);
	region.key = reader_u32(in);
	region.source = reader_u32(in);
	in->failed |= !is_sound(&region);
	return region;
}

static enum region_kind kind_of(const struct mapping *mapping)
{
	if (mapping->end <= STUB_END || mapping->start >= GUEST_ADDRESS_END ||
	    (mapping->start >= STUB_DATA && mapping->end <= STUB_DATA_END))
		return REGION_STUB;
	if (!mapping->dev && streq(mapping->name, "[vdso]"))
		return REGION_VDSO;
	if (!mapping->dev)
		return skip_prefix(mapping->name, "[vvar") ? REGION_VDSO_DATA : REGION_ANONYMOUS;
	if (view_has_inode(mapping->dev, mapping->ino))
		return REGION_VIEW;
	return ipc_segment_of(mapping->dev, mapping->ino) >= 0 ? REGION_SEGMENT : REGION_INODE;
}

static struct region region_of(const struct mapping *mapping)
{
	const char *access = mapping->access;
	struct region region = {
		.start = mapping->start,
		.end = mapping->end,
		.offset = mapping->dev ? mapping->offset : 0,
		.kind = kind_of(mapping),
		.protection = (access[0] == 'r' ? PROT_READ : 0) |
			      (access[1] == 'w' ? PROT_WRITE : 0) |
			      (access[2] == 'x' ? PROT_EXEC : 0),
		.flags = access[3] == 's' ? REGION_SHARED : 0,
	};

	/* A heap whose place is not random joins the stub's data. */
	if (region.kind == REGION_ANONYMOUS && region.start == STUB_DATA)
		region.start = STUB_DATA_END;
	return region;
}

static uint32_t parse_flags(const char *words)
{
	static const struct {
		char word[4];
		enum region_flag flag;
	} known[] = {
		{ " mw", REGION_MAY_WRITE },    { " gd", REGION_GROWS_DOWN },
		{ " nr", REGION_NO_RESERVE },   { " dp", REGION_DROPPABLE },
		{ " lo", REGION_LOCKED },       { " sl", REGION_SEALED },
		{ " wf", REGION_WIPE_ON_FORK }, { " dc", REGION_DONT_FORK },
		{ " dd", REGION_DONT_DUMP },    { " hg", REGION_HUGE },
		{ " nh", REGION_NOT_HUGE },     { " ht", REGION_HUGETLB },
		{ " ss", REGION_SHADOW_STACK },
	};
	uint32_t flags = 0;

	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		flags |= strstr(words, known[i].word) ? known[i].flag : 0;
	return flags;
}

static void add_detail(struct region *region, const char *line)
{
	const char *value;

	if ((value = skip_prefix(line, "Anonymous:")) || (value = skip_prefix(line, "Swap:")))
		region->flags |= strtoull(value, NULL, 10) ? REGION_HAS_PAGES : 0;
	else if ((value = skip_prefix(line, "ProtectionKey:")))
		region->key = (uint32_t)strtoul(value, NULL, 10);
	else if ((value = skip_prefix(line, "VmFlags:")))
		region->flags |= parse_flags(value);

	/* Droppable memory holds the vDSO's random state, which no two processes may share. */
	if (region->flags & (REGION_SHARED | REGION_DROPPABLE))
		region->flags &= ~(uint32_t)REGION_HAS_PAGES;
}

int region_list_read(pid_t tid, bool in_detail, struct region_list *list)
{
	const int err =
		procfs_read_all(tid, in_detail ? "smaps" : "maps", &list->text, MAX_SMAPS_BYTES);
	size_t capacity = 0;
	struct mapping mapping;

	for (char *rest = list->text.data; err == 0 && rest;) {
		const char *line = strsep(&rest, "\n");

		if (!mapping_parse(line, &mapping)) {
			if (list->count)
				add_detail(&list->items[list->count - 1].region, line);
			continue;
		}
		if (list->count == capacity) {
			capacity = MAX(2 * capacity, 64);
			list->items = xreallocarray(list->items, capacity, sizeof(*list->items));
		}
		list->items[list->count++] = (struct listed_region){ region_of(&mapping), mapping };
	}
	return err;
}

void region_list_free(struct region_list *list)
{
	free(list->items);
	buf_free(&list->text);
}
