#include "platform/puppet.h"
#include "sentry/checkpoint/core.h"
#include "sentry/checkpoint/fixtures.h"
#include "sentry/checkpoint/pages.h"

#include <sys/mman.h>

#ifndef MAP_DROPPABLE
#define MAP_DROPPABLE 0x08
#endif

/* Twice the host's usual limit, for the calls that wait for a region's pages. */
#define MAX_REGIONS (128u << 10)

/* Files that a process is given before it is made to map them, since each run costs a round trip.
 */
#define FILES_PER_RUN 32

/*
 * The host refuses to reserve more than all its memory in one call. But it joins neighbours, so a
 * process can have such a region. From this size on, none is reserved.
 */
#define LARGE_REGION (256u << 20)

/* The address space that is being filled. */
static struct {
	struct task *task;
	size_t region_count;
	/* Arrays of calls: those that are due at once, those that may fail, and those for after the
	 * pages. */
	struct buf now, wished, later;
	/* The files that `now` maps. */
	int numbers[FILES_PER_RUN];
	size_t file_count;
	struct region last_file;
} space;

static void add(struct buf *calls, struct syscall call)
{
	buf_append(calls, &call, sizeof(call));
}

static int run(struct buf *calls)
{
	const int err = puppet_run_all(&space.task->tracee, (const void *)calls->data,
				       calls->length / sizeof(struct syscall));

	buf_free(calls);
	return err;
}

static int run_now(void)
{
	for (; space.file_count > 0; space.file_count--)
		add(&space.now, SYSCALL(close, (uint64_t)space.numbers[space.file_count - 1]));

	const int err = run(&space.now);
	/* These only tune the memory, and another kernel may not know them. */
	(void)run(&space.wished);
	return err;
}

static bool maps_writable(const struct region *region)
{
	return region->flags & REGION_SHARED && region->flags & REGION_MAY_WRITE;
}

/* Returns the process's descriptor. */
static int give_source(struct loader *loader, const struct region *region)
{
	const struct region *last = &space.last_file;
	const bool writable = maps_writable(region);

	if (space.file_count && last->kind == region->kind && last->source == region->source &&
	    maps_writable(last) == writable)
		return space.numbers[space.file_count - 1];

	const int err = space.file_count == FILES_PER_RUN ? run_now() : 0;
	if (err < 0)
		return err;

	autoclose int fd = region->kind == REGION_INODE
				   ? inodes_open_to_map(loader, region->source, writable)
				   : ipc_open_to_map((int)region->source, writable);
	const int number = fd < 0 ? fd : puppet_give_fd(&space.task->tracee, fd, -1, 0);
	if (number >= 0) {
		space.numbers[space.file_count++] = number;
		space.last_file = *region;
	}
	return number;
}

static void add_advice(const struct region *region)
{
	static const struct {
		enum region_flag flag;
		int advice;
	} advices[] = {
		{ REGION_WIPE_ON_FORK, MADV_WIPEONFORK }, { REGION_DONT_FORK, MADV_DONTFORK },
		{ REGION_DONT_DUMP, MADV_DONTDUMP },      { REGION_HUGE, MADV_HUGEPAGE },
		{ REGION_NOT_HUGE, MADV_NOHUGEPAGE },
	};
	const uint64_t size = region->end - region->start;

	for (size_t i = 0; i < ARRAY_SIZE(advices); i++) {
		if (region->flags & advices[i].flag)
			add(&space.wished,
			    SYSCALL(madvise, region->start, size, (uint64_t)advices[i].advice));
	}
	/* Not mlock(), which would fill memory behind the back of the limits. */
	if (region->flags & REGION_LOCKED)
		add(&space.wished, SYSCALL(mlock2, region->start, size, MLOCK_ONFAULT));
}

/* Where the kernel lacks such memory, it lacks the vDSO function that uses it, too. */
static bool map_droppable(const struct region *region, uint64_t flags)
{
	return region->flags & REGION_DROPPABLE && region->kind == REGION_ANONYMOUS &&
	       puppet_call(
		       &space.task->tracee,
		       SYSCALL(mmap, region->start, region->end - region->start, region->protection,
			       (flags & ~(uint64_t)MAP_TYPE) | MAP_DROPPABLE, (uint64_t)-1, 0)) >=
		       0;
}

static int map_region(struct loader *loader, const struct region *region)
{
	const uint64_t start = region->start, size = region->end - start;
	const bool is_file = region->kind != REGION_ANONYMOUS;
	const bool opens_up =
		region->flags & REGION_HAS_PAGES && !(region->protection & PROT_WRITE);
	const bool reserves = !(region->flags & REGION_NO_RESERVE) && size < LARGE_REGION;
	const uint64_t flags = MAP_FIXED_NOREPLACE | (is_file ? 0 : MAP_ANONYMOUS) |
			       (region->flags & REGION_SHARED ? MAP_SHARED : MAP_PRIVATE) |
			       (region->flags & REGION_GROWS_DOWN ? MAP_GROWSDOWN : 0) |
			       (reserves ? 0 : MAP_NORESERVE);
	const int fd = is_file ? give_source(loader, region) : -1;

	if (is_file && fd < 0)
		return fd;
	if (!map_droppable(region, flags))
		add(&space.now, SYSCALL(mmap, start, size,
					opens_up ? PROT_READ | PROT_WRITE : region->protection,
					flags, (uint64_t)fd, region->offset));
	add_advice(region);
	if (region->key)
		add(&space.later,
		    SYSCALL(pkey_mprotect, start, size, region->protection, region->key));
	else if (opens_up)
		add(&space.later, SYSCALL(mprotect, start, size, region->protection));
	if (region->flags & REGION_SEALED)
		add(&space.later, SYSCALL(mseal, start, size));
	return 0;
}

static int load_mappings(struct loader *loader, struct reader *payload)
{
	while (payload->left) {
		const struct region region = region_decode(payload);

		if (payload->failed || ++space.region_count > MAX_REGIONS)
			return -EBADMSG;

		const int err = map_region(loader, &region);
		if (err < 0)
			return err;
	}
	return run_now();
}

int space_finish(void)
{
	const int err = space.task ? run(&space.later) : 0;

	space.task = NULL;
	space.region_count = 0;
	return err;
}

int space_load(struct loader *loader, struct task *task, struct reader *payload)
{
	struct fixtures fixtures;
	int err = space_finish();

	if (err == 0)
		err = fixtures_decode(payload, &fixtures);
	space.task = task;
	return err < 0 ? err : fixtures_place(loader, task, &fixtures);
}

int space_load_more(struct loader *loader, uint32_t kind, struct reader *payload)
{
	if (!space.task)
		return -EBADMSG;

	const int err = kind == PART_PAGES ? pages_load(payload, space.task->tracee.tid)
					   : load_mappings(loader, payload);
	if (err != -ENOMEM && err != -EEXIST)
		return err;
	return state_refuse_process(&loader->why, space.task->process,
				    "cannot have its memory back (%s); check the host's limits on "
				    "memory and mappings",
				    strerror(-err));
}
