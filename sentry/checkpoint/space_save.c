#include "platform/procfs.h"
#include "platform/puppet.h"
#include "sentry/checkpoint/core.h"
#include "sentry/checkpoint/pages.h"
#include "sentry/fast/space.h"

#include <inttypes.h>
#include <sys/mman.h>

/* Finding the pages of a region takes a second for each of these. */
#define MAX_SEARCHED_BYTES (1ULL << 40)

#define REGIONS_PER_PART 4096

static int check_region(const struct task *task, const struct listed_region *listed,
			struct buf *why)
{
	const struct region *region = &listed->region;
	const char *what = NULL;

	if (region->flags & REGION_HUGETLB)
		what = "huge pages from hugetlbfs";
	else if (region->flags & REGION_SHADOW_STACK)
		what = "a shadow stack";
	else if (region->flags & REGION_HAS_PAGES &&
		 region->end - region->start > MAX_SEARCHED_BYTES)
		what = "more than 1 TiB in one mapping, as under a sanitizer";
	else if (region->kind < REGION_STUB && region->start < STUB_DATA_END &&
		 region->end > STUB_DATA)
		what = "memory of its own in place of the loader's";
	if (what)
		return state_refuse_process(why, task->process,
					    "has %s at %#" PRIx64
					    ", which cannot be saved; let it end first",
					    what, region->start);
	return region->kind == REGION_INODE ? inodes_check_mapping(task, &listed->mapping, why) : 0;
}

static int check_regions(const struct task *task, const struct region_list *regions,
			 struct buf *why)
{
	int err = 0;

	for (size_t i = 0; err == 0 && i < regions->count; i++)
		err = check_region(task, &regions->items[i], why);
	return err;
}

int space_check(const struct task *task, struct buf *why)
{
	autoregions struct region_list regions = { 0 };

	if (region_list_read(task->tracee.tid, true, &regions) < 0)
		return 0;
	return check_regions(task, &regions, why);
}

static guest_addr start_of(const struct region_list *regions, enum region_kind kind)
{
	for (size_t i = 0; i < regions->count; i++) {
		if (regions->items[i].region.kind == kind)
			return regions->items[i].region.start;
	}
	return 0;
}

/* The host checks a key before it finds that nothing is mapped below the stub. */
static int find_keys(struct task *task, uint32_t *keys)
{
	struct syscall calls[PROTECTION_KEYS];
	long results[PROTECTION_KEYS];

	for (uint64_t key = 0; key < PROTECTION_KEYS; key++)
		calls[key] =
			SYSCALL(pkey_mprotect, GUEST_PAGE_SIZE, GUEST_PAGE_SIZE, PROT_NONE, key);

	const int err = puppet_run(&task->tracee, calls, PROTECTION_KEYS, results);
	for (int key = 1; err == 0 && key < PROTECTION_KEYS; key++)
		*keys |= (uint32_t)(results[key] == -ENOMEM) << key;
	return err;
}

static int put_space(struct saver *saver, struct task *task, const struct region_list *regions,
		     uint32_t keys)
{
	const struct space_state *fast = &task->fast.space->state;
	const long heap_end = puppet_call(&task->tracee, SYSCALL(brk, 0));
	autobuf struct buf part = { 0 };
	struct process_stat stat;
	struct stub_state stub;
	int err = heap_end < 0 ? (int)heap_end : procfs_process_stat(task->process->pid, &stat);

	if (err == 0)
		err = task_read(task, STUB_DATA, &stub, sizeof(stub));
	if (err < 0)
		return err;
	buf_put_u32(&part, (uint32_t)pid_to_guest(task->process->pid));
	buf_put_u64(&part, stat.stack_start);
	buf_put_u64(&part, stat.heap_start);
	buf_put_u64(&part, (uint64_t)heap_end);
	buf_put_u64(&part, start_of(regions, REGION_VDSO));
	buf_put_u64(&part, start_of(regions, REGION_VIEW) == fast->context.address
				   ? fast->context.address
				   : 0);
	buf_put_u32(&part, keys);
	buf_append(&part, &stub, sizeof(stub));
	buf_put_u32(&part, (uint32_t)fast->tried_count);
	buf_append(&part, fast->tried, fast->tried_count * sizeof(*fast->tried));
	return saver_put(saver, PART_SPACE, &part);
}

static int name_source(struct saver *saver, struct task *task, struct listed_region *listed)
{
	struct region *region = &listed->region;

	if (region->kind == REGION_SEGMENT)
		region->source = (uint32_t)ipc_segment_of(listed->mapping.dev, listed->mapping.ino);
	return region->kind == REGION_INODE
		       ? inodes_save_mapping(saver, task, &listed->mapping, &region->source)
		       : 0;
}

static int put_regions(struct saver *saver, const struct region_list *regions, uint32_t keys)
{
	int err = 0;

	for (size_t first = 0; err == 0 && first < regions->count; first += REGIONS_PER_PART) {
		autobuf struct buf part = { 0 };

		for (size_t i = first; i < MIN(first + REGIONS_PER_PART, regions->count); i++) {
			struct region region = regions->items[i].region;

			/* The host has a key of its own for memory that can only be executed. */
			if (!(keys >> region.key & 1))
				region.key = 0;
			if (region.kind < REGION_STUB)
				region_encode(&region, &part);
		}
		err = saver_put(saver, PART_MAPPINGS, &part);
	}
	return err;
}

static uint64_t span_with_pages(const struct region_list *regions)
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < regions->count; i++) {
		const struct region *region = &regions->items[i].region;

		bytes += region->flags & REGION_HAS_PAGES ? region->end - region->start : 0;
	}
	return bytes;
}

int space_save(struct saver *saver, struct task *task)
{
	autoregions struct region_list regions = { 0 };
	uint32_t keys = 0;
	int err = region_list_read(task->tracee.tid, true, &regions);

	if (err == 0)
		err = check_regions(task, &regions, &saver->why);
	if (err == 0)
		err = saver_will_search(saver, task->process, span_with_pages(&regions));
	for (size_t i = 0; err == 0 && i < regions.count; i++)
		err = name_source(saver, task, &regions.items[i]);
	if (err == 0)
		err = find_keys(task, &keys);
	if (err == 0)
		err = put_space(saver, task, &regions, keys);
	if (err == 0)
		err = put_regions(saver, &regions, keys);
	return err < 0 ? err : pages_save(saver, task->tracee.tid, &regions);
}
