/* The regions of an address space, as the host shows them and as a checkpoint keeps them. */
#pragma once

#include "fs/mapping.h"
#include "platform/buf.h"
#include "platform/x86_64/stub_abi.h"

#define STUB_DATA_END (STUB_SCRATCH + STUB_SCRATCH_SIZE)

#define PROTECTION_KEYS 16

/* The most that one PART_PAGES holds. */
#define PAGES_PER_PART 128

/* These two are stored. */
enum region_kind {
	REGION_ANONYMOUS = 0,
	REGION_INODE = 1,
	REGION_SEGMENT = 2, /* of System V */

	/* Each restore brings its own of these. */
	REGION_STUB = 0x100,
	REGION_VIEW,
	REGION_VDSO,
	REGION_VDSO_DATA,
};

enum region_flag {
	REGION_SHARED = 1 << 0,
	REGION_MAY_WRITE = 1 << 1,
	REGION_HAS_PAGES = 1 << 2, /* of its own, that neither a file nor a fault would give */
	REGION_GROWS_DOWN = 1 << 3,
	REGION_NO_RESERVE = 1 << 4,
	REGION_DROPPABLE = 1 << 5,
	REGION_LOCKED = 1 << 6,
	REGION_SEALED = 1 << 7,
	REGION_WIPE_ON_FORK = 1 << 8,
	REGION_DONT_FORK = 1 << 9,
	REGION_DONT_DUMP = 1 << 10,
	REGION_HUGE = 1 << 11,
	REGION_NOT_HUGE = 1 << 12,
	REGION_STORED_FLAGS = (1 << 13) - 1,

	REGION_HUGETLB = 1 << 16,
	REGION_SHADOW_STACK = 1 << 17,
};

struct region {
	uint64_t start, end, offset;
	enum region_kind kind;
	uint32_t protection, flags, key;
	uint32_t source; /* the inode or segment */
};

void region_encode(const struct region *region, struct buf *out);

/* Fails `in` unless the region is whole pages of the guest's own part of the address space. */
struct region region_decode(struct reader *in);

/* Zero it. */
struct region_list {
	struct listed_region {
		struct region region;
		struct mapping mapping;
	} * items;
	size_t count;
	struct buf text;
};

/* All but `source` of each. The flags that only the host's page tables tell need `in_detail`. */
int region_list_read(pid_t tid, bool in_detail, struct region_list *list);
void region_list_free(struct region_list *list);
#define autoregions __attribute__((cleanup(region_list_free)))
