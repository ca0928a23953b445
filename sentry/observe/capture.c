/* Copies what an unwinder needs, so that the thread need not wait for it. Nothing is parsed here.
 */
#include "fs/mapping.h"
#include "platform/procfs.h"
#include "sentry/observe/spectator.h"

#define MAX_MAPS_BYTES (1 << 20)
#define MAX_CODE_MAPPINGS 1024

struct regions {
	struct capture_region items[CAPTURE_MAX_REGIONS];
	uint32_t count;
};

/* Adds at most `most` bytes to `copy`. */
static struct capture_stack copy_stack(const struct task *task, guest_addr pointer, size_t most,
				       struct buf *copy)
{
	const guest_addr first = ALIGN_DOWN(pointer, sizeof(uint64_t)) - STACK_RED_ZONE;
	struct capture_stack stack = { .start = first };
	char page[GUEST_PAGE_SIZE];

	for (guest_addr at = first; at - first <= most - GUEST_PAGE_SIZE;) {
		const size_t size = GUEST_PAGE_SIZE - at % GUEST_PAGE_SIZE;

		if (task_read(task, at, page, size) == 0) {
			buf_append(copy, page, size);
			stack.size += size;
		} else if (stack.size) {
			break;
		} else {
			stack.start = at + size; /* it has overflowed */
		}
		at += size;
	}
	return stack;
}

static bool is_referred_to(const struct mapping *mapping, uint64_t instruction,
			   const struct buf *stack)
{
	const uint64_t size = mapping->end - mapping->start;

	for (size_t at = 0; at + sizeof(uint64_t) <= stack->length; at += sizeof(uint64_t)) {
		uint64_t word;

		memcpy(&word, stack->data + at, sizeof(word));
		if (word - mapping->start < size)
			return true;
	}
	return instruction - mapping->start < size;
}

/* The task's own waiter may be in use for its call. */
static int open_at_once(const struct task *task, struct node *file)
{
	struct waiter waiter = { 0 };
	struct actor actor = task->actor;

	actor.waiter = &waiter;

	const int fd = file->ops->open(file, &actor, O_RDONLY);
	waiter_reset(&waiter);
	return fd;
}

static void add_region(const struct task *task, const struct mapping *mapping,
		       struct regions *regions, struct observation *observation)
{
	autonode struct node *file = mapping->ino ? mapping_node(&task->actor, mapping) : NULL;
	struct capture_region region = { mapping->start, mapping->end, mapping->offset, "" };
	char path[PATH_MAX] = "";
	int fd = -1;

	if (file && node_path(file, task->actor.fs->root, path) < 0)
		path[0] = '\0';
	if (file && S_ISREG(file->attr.mode) && file->ops->open && !file->mount->anonymous)
		fd = open_at_once(task, file);

	const char *name = mapping->name[0] == '[' ? mapping->name : path;
	const size_t length = strlen(name), kept = MIN(length, sizeof(region.name) - 1);

	memcpy(region.name, name + length - kept, kept);
	regions->items[regions->count++] = region;
	if (fd < 0)
		return;
	/* Those with files come first. */
	regions->items[regions->count - 1] = regions->items[observation->fd_count];
	regions->items[observation->fd_count] = region;
	observation->fds[observation->fd_count++] = fd;
}

static void find_regions(const struct task *task, uint64_t instruction, const struct buf *stack,
			 struct regions *regions, struct observation *observation)
{
	autofree char *path = xasprintf("%d/maps", task->tracee.tid);
	autoclose int fd = openat(procfs_fd(), path, O_RDONLY | O_CLOEXEC);
	autobuf struct buf maps = { 0 };
	struct mapping mapping;
	size_t tried = 0;

	if (fd >= 0)
		(void)buf_read_all(&maps, fd, MAX_MAPS_BYTES);
	for (char *rest = maps.data;
	     rest && regions->count < CAPTURE_MAX_REGIONS && tried < MAX_CODE_MAPPINGS;) {
		if (!mapping_parse(strsep(&rest, "\n"), &mapping) || mapping.access[2] != 'x')
			continue;
		tried++;
		if (is_referred_to(&mapping, instruction, stack))
			add_region(task, &mapping, regions, observation);
	}
}

void capture_task(const struct task *task, struct observation *observation)
{
	autobuf struct buf stack = { 0 };
	struct capture capture = { 0 };
	struct regions regions = { 0 };

	if (regs_load(task->tracee.tid, &capture.regs) < 0)
		return;

	const uint64_t instruction = regs_instruction(&capture.regs);
	const guest_addr earlier = task->observed.fault_stack;
	const size_t share = earlier ? CAPTURE_MAX_STACK / 2 : CAPTURE_MAX_STACK;

	/* The code may end within those bytes. */
	while (capture.code_size < CAPTURE_CODE_SIZE &&
	       task_read(task, instruction + capture.code_size, capture.code + capture.code_size,
			 1) == 0)
		capture.code_size++;
	capture.stacks[0] = copy_stack(task, regs_stack(&capture.regs), share, &stack);
	if (earlier)
		capture.stacks[1] = copy_stack(task, earlier, share, &stack);
	find_regions(task, instruction, &stack, &regions, observation);
	capture.region_count = regions.count;
	buf_append(&observation->bytes, &capture, sizeof(capture));
	buf_append(&observation->bytes, regions.items, regions.count * sizeof(*regions.items));
	if (stack.length)
		buf_append(&observation->bytes, stack.data, stack.length);
}
