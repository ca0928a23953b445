#include "sentry/checkpoint/pages.h"

#include "platform/memory.h"
#include "platform/procfs.h"
#include "platform/x86_64/arch.h"

#include <fcntl.h>
#include <sys/mman.h>

#define PAGEMAP_ENTRIES 4096

/* Pages that lie side by side in one buffer, and anywhere in the guest. */
struct runs {
	struct guest_iovec items[PAGES_PER_PART];
	size_t count, size;
};

struct harvest {
	struct saver *saver;
	pid_t tid;
	int pagemap, memory;
	/* The pages of the next part. The first `read` of them are in `data`. */
	guest_addr addresses[PAGES_PER_PART];
	size_t count, read;
	bool any_shared; /* whether a fork may still share one of the unread */
	char data[PAGES_PER_PART][GUEST_PAGE_SIZE];
	uint64_t entries[PAGEMAP_ENTRIES];
};

static void runs_fill(struct runs *runs, const guest_addr *addresses, size_t count)
{
	runs->count = 0;
	runs->size = count * GUEST_PAGE_SIZE;
	for (size_t i = 0; i < count; i++) {
		if (i == 0 || addresses[i] != addresses[i - 1] + GUEST_PAGE_SIZE)
			runs->items[runs->count++] = (struct guest_iovec){ addresses[i], 0 };
		runs->items[runs->count - 1].length += GUEST_PAGE_SIZE;
	}
}

static int put_part(struct harvest *harvest)
{
	autobuf struct buf head = { 0 };
	struct runs runs;

	runs_fill(&runs, harvest->addresses, harvest->count);
	harvest->count = harvest->read = 0;
	harvest->saver->needs.page_bytes += runs.size;
	buf_put_u32(&head, (uint32_t)runs.count);
	buf_append(&head, runs.items, runs.count * sizeof(*runs.items));
	return saver_put_data(harvest->saver, PART_PAGES, &head, harvest->data, runs.size);
}

/*
 * Only a debugger's way leads into memory that the guest itself cannot read. And the quicker way
 * pins pages, for which the host gives a process its own copy of each that it shares.
 */
static int read_runs(const struct harvest *harvest, const struct region *region,
		     const struct runs *runs, char *to)
{
	if (region->protection & PROT_READ && !harvest->any_shared)
		return guest_gather(harvest->tid, runs->items, runs->count, to, runs->size);
	for (const struct guest_iovec *run = runs->items; run < runs->items + runs->count; run++) {
		if (pread(harvest->memory, to, run->length, (off_t)run->base) !=
		    (ssize_t)run->length)
			return -EFAULT;
		to += run->length;
	}
	return 0;
}

static bool is_zero(const char *page)
{
	return page[0] == 0 && memcmp(page, page + 1, GUEST_PAGE_SIZE - 1) == 0;
}

/* Reads the pages that were noted, all of which are this region's. */
static int read_noted(struct harvest *harvest, const struct region *region)
{
	const size_t first = harvest->read, end = harvest->count;
	struct runs runs;

	if (first == end)
		return 0;
	runs_fill(&runs, harvest->addresses + first, end - first);

	const int err = read_runs(harvest, region, &runs, harvest->data[first]);
	harvest->any_shared = false;
	if (err < 0)
		return err;
	for (size_t i = first; i < end; i++) {
		if (region->kind == REGION_ANONYMOUS && is_zero(harvest->data[i]))
			continue;
		if (i != harvest->read)
			memcpy(harvest->data[harvest->read], harvest->data[i], GUEST_PAGE_SIZE);
		harvest->addresses[harvest->read++] = harvest->addresses[i];
	}
	harvest->count = harvest->read;
	return harvest->count > PAGES_PER_PART * 3 / 4 ? put_part(harvest) : 0;
}

static int harvest_region(struct harvest *harvest, const struct region *region)
{
	const uint64_t end = region->end / GUEST_PAGE_SIZE;
	int err = 0;

	for (uint64_t page = region->start / GUEST_PAGE_SIZE; err == 0 && page < end;) {
		const size_t count = MIN(end - page, PAGEMAP_ENTRIES),
			     size = count * sizeof(uint64_t);

		if (pread(harvest->pagemap, harvest->entries, size,
			  (off_t)(page * sizeof(uint64_t))) != (ssize_t)size)
			return -ESRCH;
		for (size_t i = 0; err == 0 && i < count; i++, page++) {
			if (!pagemap_is_private(harvest->entries[i]))
				continue;
			harvest->any_shared |= !pagemap_is_exclusive(harvest->entries[i]);
			harvest->addresses[harvest->count++] = page * GUEST_PAGE_SIZE;
			if (harvest->count == PAGES_PER_PART)
				err = read_noted(harvest, region);
		}
	}
	return err < 0 ? err : read_noted(harvest, region);
}

int pages_save(struct saver *saver, pid_t tid, const struct region_list *regions)
{
	autofree struct harvest *harvest = xcalloc(1, sizeof(*harvest));
	autoclose int pagemap = procfs_open(tid, "pagemap");
	autoclose int memory = procfs_open(tid, "mem");
	int err = MIN(MIN(pagemap, memory), 0);

	harvest->saver = saver;
	harvest->tid = tid;
	harvest->pagemap = pagemap;
	harvest->memory = memory;
	for (size_t i = 0; err == 0 && i < regions->count; i++) {
		const struct region *region = &regions->items[i].region;

		if (region->kind < REGION_STUB && region->flags & REGION_HAS_PAGES)
			err = harvest_region(harvest, region);
	}
	return err < 0 || !harvest->count ? err : put_part(harvest);
}

int pages_load(struct reader *payload, pid_t tid)
{
	struct runs runs = { .count = reader_u32(payload) };

	if (runs.count > PAGES_PER_PART)
		return -EBADMSG;
	reader_copy(payload, runs.items, runs.count * sizeof(*runs.items));
	for (size_t i = 0; i < runs.count; i++) {
		payload->failed |= runs.items[i].length > PART_MAX_SIZE;
		runs.size += runs.items[i].length;
	}

	const void *data = reader_bytes(payload, runs.size);
	if (reader_finish(payload) < 0)
		return -EBADMSG;

	/* This respects protections, so it cannot reach the stub. */
	return guest_scatter(tid, runs.items, runs.count, data, runs.size);
}
