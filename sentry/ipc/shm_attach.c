/*
 * shmat() and shmdt(): the guest maps and unmaps a segment's memfd itself.
 *
 * The sentry notes where each address space has attached what. A guest can unmap those addresses
 * unseen, so the host's /proc/PID/maps has the last word before anything is unmapped for it.
 */
#include "platform/procfs.h"
#include "platform/x86_64/stub_abi.h"
#include "sentry/handlers.h"
#include "sentry/ipc/shm.h"
#include "sentry/sys/args.h"

#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/shm.h>

/* A call to shmat(), between its steps. It counts as an attachment, which keeps the segment. */
struct attaching {
	struct shm_space *space;
	struct segment *segment;
	struct syscall mmap;
	long result;
};

/* A line of /proc/PID/maps. */
struct mapping {
	guest_addr start, end;
	uint64_t offset, ino;
};

static struct shm_space *space_of(struct task *task)
{
	if (!task->ipc.space) {
		task->ipc.space = xcalloc(1, sizeof(*task->ipc.space));
		task->ipc.space->refs = 1;
	}
	return task->ipc.space;
}

/* How many attachments lie below `address`. */
static size_t rank(const struct shm_space *space, guest_addr address)
{
	size_t low = 0, high = space->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (space->attachments[middle].address < address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static struct attachment *attachment_at(const struct shm_space *space, guest_addr address)
{
	size_t index = rank(space, address);

	if (index == space->count || space->attachments[index].address != address)
		return NULL;
	return &space->attachments[index];
}

static void count_attachment(const struct task *task, struct segment *segment)
{
	segment->attachments++;
	segment->atime = time(NULL);
	segment->last_user = ipc_pid(task);
}

static void detach(struct task *task, struct attachment *attachment)
{
	struct shm_space *space = task->ipc.space;
	struct segment *segment = attachment->segment;
	size_t above = --space->count - (size_t)(attachment - space->attachments);

	memmove(attachment, attachment + 1, above * sizeof(*attachment));
	segment->dtime = time(NULL);
	segment->last_user = ipc_pid(task);
	segment_put(segment);
}

static void insert(struct shm_space *space, struct segment *segment, guest_addr address)
{
	size_t index = rank(space, address);

	space->attachments =
		xreallocarray(space->attachments, space->count + 1, sizeof(struct attachment));
	memmove(&space->attachments[index + 1], &space->attachments[index],
		(space->count++ - index) * sizeof(struct attachment));
	space->attachments[index] = (struct attachment){ address, segment };
}

static void attach(struct task *task, struct segment *segment, guest_addr address)
{
	struct shm_space *space = space_of(task);
	struct attachment *replaced = attachment_at(space, address);

	if (replaced)
		detach(task, replaced);
	insert(space, segment, address);
	count_attachment(task, segment);
}

void shm_inherit(struct task *child, struct task *parent, uint64_t clone_flags)
{
	const struct shm_space *from = parent->ipc.space;

	if (clone_flags & CLONE_VM) {
		child->ipc.space = space_of(parent);
		child->ipc.space->refs++;
	} else if (from && from->count > 0) {
		struct shm_space *space = space_of(child);

		space->count = from->count;
		space->attachments =
			xmemdup(from->attachments, from->count * sizeof(struct attachment));
		for (size_t i = 0; i < space->count; i++)
			count_attachment(parent, space->attachments[i].segment);
	}
}

void shm_leave(struct task *task)
{
	struct shm_space *space = task->ipc.space;

	if (space && --space->refs == 0) {
		while (space->count > 0)
			detach(task, &space->attachments[space->count - 1]);
		free(space->attachments);
		free(space);
	}
	task->ipc.space = NULL;
}

static void close_stream(FILE **stream)
{
	if (*stream)
		(void)fclose(*stream);
}
#define autostream __attribute__((cleanup(close_stream)))

static FILE *open_maps(const struct task *task)
{
	char path[32];

	format_into(path, sizeof(path), "%d/maps", task->tracee.tid);
	autoclose int fd = openat(procfs_fd(), path, O_RDONLY | O_CLOEXEC);
	FILE *maps = fd < 0 ? NULL : fdopen(fd, "r");
	if (maps)
		take_fd(&fd);
	return maps;
}

/* Reads on to the next shared mapping: "START-END rw-s OFFSET MAJOR:MINOR INODE PATH". */
static bool next_shared_mapping(FILE *maps, struct mapping *mapping)
{
	autofree char *line = NULL;
	size_t capacity = 0;

	while (getline(&line, &capacity, maps) > 0) {
		char *next;

		mapping->start = strtoull(line, &next, 16);
		mapping->end = strtoull(next + 1, &next, 16);
		if (next[strlen(" rw-")] != 's')
			continue;
		mapping->offset = strtoull(next + strlen(" rw-s"), &next, 16);
		mapping->ino = strtoull(strchrnul(next + 1, ' '), NULL, 10);
		return true;
	}
	return false;
}

/* The attachment that `mapping` is a part of, or NULL. */
static struct attachment *owner_of(const struct shm_space *space, const struct mapping *mapping)
{
	struct attachment *attachment = attachment_at(space, mapping->start - mapping->offset);

	return attachment && attachment->segment->ino == mapping->ino ? attachment : NULL;
}

void shm_forget_unmapped(struct task *task)
{
	struct shm_space *space = task->ipc.space;
	bool mapped[SHM_MAX_ATTACHMENTS] = { false };
	autostream FILE *maps = space && space->count > 0 ? open_maps(task) : NULL;

	if (!maps)
		return;
	for (struct mapping mapping; next_shared_mapping(maps, &mapping);) {
		const struct attachment *attachment = owner_of(space, &mapping);

		if (attachment)
			mapped[attachment - space->attachments] = true;
	}
	for (size_t i = space->count; i-- > 0;) {
		if (!mapped[i])
			detach(task, &space->attachments[i]);
	}
}

static void drop_attaching(void *state)
{
	struct attaching *attaching = state;

	attaching->space->reserved--;
	segment_put(attaching->segment);
	free(attaching);
}

static long descriptor_closed(struct tracee *tracee, long result)
{
	const struct attaching *attaching = tracee->waiter.state;

	return attaching->result;
}

static long segment_mapped(struct tracee *tracee, long result)
{
	struct attaching *attaching = tracee->waiter.state;

	attaching->result = result == -EEXIST ? -EINVAL : result;
	if (result >= 0)
		attach(task_of(tracee), attaching->segment, (guest_addr)result);
	return trap_substitute(tracee, SYSCALL(close, attaching->mmap.arg[4]), TRAP_PROMPT,
			       descriptor_closed);
}

static long descriptor_lent(struct tracee *tracee, long fd)
{
	struct attaching *attaching = tracee->waiter.state;

	if (fd < 0)
		return fd;
	attaching->mmap.arg[4] = (uint64_t)fd;
	return trap_substitute(tracee, attaching->mmap, TRAP_PROMPT, segment_mapped);
}

/* Rounds `address` if `flags` ask for that. Returns the flags for mmap(). */
static int placement(guest_addr *address, int flags)
{
	if (*address == 0)
		return flags & SHM_REMAP ? -EINVAL : MAP_SHARED;
	if (flags & SHM_RND)
		*address = ALIGN_DOWN(*address, GUEST_PAGE_SIZE);
	if (*address % GUEST_PAGE_SIZE != 0 || *address < STUB_END)
		return -EINVAL;
	return MAP_SHARED | (flags & SHM_REMAP ? MAP_FIXED : MAP_FIXED_NOREPLACE);
}

static bool is_full(const struct shm_space *space)
{
	return space->count + space->reserved >= SHM_MAX_ATTACHMENTS;
}

int shm_restore_attachment(struct task *task, struct segment *segment, guest_addr address)
{
	struct shm_space *space = space_of(task);

	if (is_full(space) || rank(space, address) != space->count || address < STUB_END ||
	    address >= GUEST_ADDRESS_END)
		return -EBADMSG;
	insert(space, segment, address);
	segment->attachments++;
	return 0;
}

long sys_shmat(struct task *task, const struct syscall *call)
{
	guest_addr address = call->arg[1];
	int flags = int_arg(call, 2), map_flags = placement(&address, flags);
	bool writable = !(flags & SHM_RDONLY), executable = flags & SHM_EXEC;
	int want = IPC_READ | (writable ? IPC_WRITE : 0) | (executable ? IPC_EXECUTE : 0);
	uint64_t access = PROT_READ | (writable ? PROT_WRITE : 0) | (executable ? PROT_EXEC : 0);
	struct shm_space *space = space_of(task);
	struct segment *segment;

	if (map_flags < 0)
		return map_flags;
	if (is_full(space))
		shm_forget_unmapped(task);
	int err = segment_find(task, int_arg(call, 0), want, &segment);
	if (err < 0)
		return err;
	if (is_full(space))
		return -ENOMEM;

	struct attaching *attaching = xcalloc(1, sizeof(*attaching));
	attaching->space = space;
	attaching->segment = segment;
	attaching->mmap =
		SYSCALL(mmap, address, segment_span(segment), access, (uint64_t)map_flags);
	space->reserved++;
	segment->attachments++;
	waiter_keep(task->actor.waiter, attaching, drop_attaching);
	return trap_install_fd(&task->tracee,
			       content_open(segment->content, writable ? O_RDWR : O_RDONLY), -1,
			       O_CLOEXEC, descriptor_lent);
}

/* Appends to `stretches` the struct guest_iovec of each stretch of it that is still mapped. */
static int find_stretches(const struct task *task, const struct attachment *attachment,
			  struct buf *stretches)
{
	autostream FILE *maps = open_maps(task);
	guest_addr end = attachment->address + segment_span(attachment->segment);
	struct guest_iovec *last = NULL;
	struct mapping mapping;

	if (!maps)
		return -ENOMEM;
	while (next_shared_mapping(maps, &mapping) && mapping.start < end) {
		if (owner_of(task->ipc.space, &mapping) != attachment || mapping.start < STUB_END)
			continue;
		if (!last || last->base + last->length != mapping.start) {
			last = buf_extend(stretches, sizeof(*last));
			last->base = mapping.start;
		}
		last->length = mapping.end - last->base;
	}
	return 0;
}

static void drop_stretches(void *state)
{
	buf_free(state);
	free(state);
}

static long unmap_next_stretch(struct tracee *tracee, long result)
{
	struct buf *stretches = tracee->waiter.state;
	struct guest_iovec stretch;

	if (result < 0 || stretches->length == 0)
		return result;
	memcpy(&stretch, stretches->data + stretches->length - sizeof(stretch), sizeof(stretch));
	buf_truncate(stretches, stretches->length - sizeof(stretch));
	return trap_substitute(tracee, SYSCALL(munmap, stretch.base, stretch.length), TRAP_PROMPT,
			       unmap_next_stretch);
}

long sys_shmdt(struct task *task, const struct syscall *call)
{
	struct attachment *attachment = attachment_at(space_of(task), call->arg[0]);

	if (!attachment)
		return -EINVAL;

	struct buf *stretches = xcalloc(1, sizeof(*stretches));
	waiter_keep(task->actor.waiter, stretches, drop_stretches);
	int err = find_stretches(task, attachment, stretches);
	if (err < 0)
		return err;
	detach(task, attachment);
	return stretches->length > 0 ? unmap_next_stretch(&task->tracee, 0) : -EINVAL;
}
