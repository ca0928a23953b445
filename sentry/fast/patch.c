/*
 * Patches a process, in place of one of its calls, which it then makes again. The process has one
 * thread at that time, so no code changes while it runs.
 */
#include "fs/mapping.h"
#include "fs/view.h"
#include "platform/procfs.h"
#include "sentry/fast/library.h"
#include "sentry/fast/space.h"
#include "sentry/sys/args.h"

#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>

/* Patching costs about as much as this many served calls. */
#define CALLS_PER_TRY 32

/* Until then, a process goes on while its library's sites are worked out. */
#define CALLS_BEFORE_WAITING (8 * CALLS_PER_TRY)

#define CALLER_SPACING (256 << 10)
#define MAX_MAPPINGS 4096

/* Well clear of the stub. */
#define LOWEST_PAGE 0x100000

struct job {
	struct range text;
	uint64_t offset; /* of `text` in its file */
	guest_addr page; /* free, and close below it */
	int view_fd;     /* the guest's number */
	struct library library;
};

static struct job *job_of(const struct tracee *tracee)
{
	return tracee->waiter.state;
}

static bool was_tried(const struct space_state *state, guest_addr address)
{
	for (size_t i = 0; i < state->tried_count; i++) {
		if (address >= state->tried[i].start && address < state->tried[i].end)
			return true;
	}
	return state->tried_count == SPACE_MAX_TRIED;
}

static void note_caller(struct space_state *state, guest_addr address)
{
	for (size_t i = 0; i < state->caller_count; i++) {
		if (state->callers[i] / CALLER_SPACING == address / CALLER_SPACING &&
		    !was_tried(state, state->callers[i]))
			return;
	}
	if (state->caller_count < SPACE_MAX_CALLERS)
		state->callers[state->caller_count++] = address;
}

static void patch_site(struct tracee *tracee, const struct site *site, struct buf *page,
		       guest_addr page_address)
{
	const struct job *job = job_of(tracee);
	uint64_t size = job->text.end - job->text.start, at = site->offset - job->offset;
	uint8_t code[SITE_MAX_CODE], jump[SITE_JUMP_SIZE];
	size_t start = page->length;

	if (at >= size || site->length > size - at ||
	    guest_read(tracee->tid, job->text.start + at, code, site->length) < 0 ||
	    memcmp(code, site->code, site->length) != 0 ||
	    !site_link(site, job->text.start + at, page, page_address, jump))
		return;
	/* To whole words, which are the cheapest to write. */
	size_t padding = ALIGN_UP(page->length, sizeof(uint64_t)) - page->length;
	memset(buf_extend(page, padding), 0, padding);
	if (trap_write_code(tracee, page_address + start, page->data + start,
			    page->length - start) == 0)
		trap_write_code(tracee, job->text.start + at, jump, sizeof(jump));
}

static long page_mapped(struct tracee *tracee, long address)
{
	const struct library *library = &job_of(tracee)->library;
	autobuf struct buf page = { 0 };

	for (size_t i = 0; address > 0 && i < library->count; i++)
		patch_site(tracee, &library->sites[i], &page, (guest_addr)address);
	return trap_repeat(tracee);
}

static long map_page(struct tracee *tracee, long unused)
{
	if (!task_of(tracee)->fast.space->state.context.address)
		return trap_repeat(tracee);
	return trap_substitute(tracee,
			       SYSCALL(mmap, job_of(tracee)->page, GUEST_PAGE_SIZE,
				       PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS,
				       (uint64_t)-1, 0),
			       TRAP_PROMPT, page_mapped);
}

static long view_mapped(struct tracee *tracee, long address)
{
	if (address > 0)
		space_set_view(task_of(tracee), (guest_addr)address);
	return trap_substitute(tracee, SYSCALL(close, (uint64_t)job_of(tracee)->view_fd),
			       TRAP_PROMPT, map_page);
}

/* Without a descriptor, the mmap() fails, and the steps end as they do after any failure. */
static long view_installed(struct tracee *tracee, long fd)
{
	job_of(tracee)->view_fd = (int)MAX(fd, -1);
	return trap_substitute(tracee,
			       SYSCALL(mmap, 0, VIEW_MAPPING_SIZE, PROT_READ,
				       MAP_SHARED | MAP_NORESERVE, (uint64_t)MAX(fd, -1), 0),
			       TRAP_PROMPT, view_mapped);
}

static long start_job(struct task *task, const struct job *job)
{
	struct tracee *tracee = &task->tracee;
	bool has_view = task->fast.space->state.context.address;
	int view = has_view ? 0 : view_open();

	if (view < 0)
		return 0;
	waiter_keep(&tracee->waiter, xmemdup(job, sizeof(*job)), free);
	return has_view ? map_page(tracee, 0)
			: trap_install_fd(tracee, view, -1, O_CLOEXEC, view_installed);
}

/* Fills in where the code at `address` lies, and returns its file if that can be patched. */
static struct node *locate(const struct task *task, guest_addr address, struct job *job)
{
	char path[32], line[PATH_MAX + 128];
	guest_addr free_from = LOWEST_PAGE;
	struct node *file = NULL;
	struct mapping mapping;

	format_into(path, sizeof(path), "/proc/%d/maps", task->tracee.tid);
	FILE *maps = fopen(path, "re");
	for (int i = 0; maps && i < MAX_MAPPINGS && fgets(line, sizeof(line), maps); i++) {
		line[strcspn(line, "\n")] = '\0';
		if (!mapping_parse(line, &mapping) || mapping.start > address)
			break;
		if (mapping.start > free_from)
			job->page = mapping.start - GUEST_PAGE_SIZE;
		free_from = MAX(free_from, mapping.end);
		if (mapping.end <= address)
			continue;
		job->text = (struct range){ mapping.start, mapping.end };
		job->offset = mapping.offset;
		if (skip_prefix(mapping.access, "r-xp"))
			file = mapping_node(&task->actor, &mapping);
		break;
	}
	if (maps)
		(void)fclose(maps);
	return file;
}

static long waited(struct tracee *tracee, long result)
{
	return trap_repeat(tracee);
}

static long try_code(struct task *task, guest_addr address, bool wait)
{
	struct space *space = task->fast.space;
	struct job job = { .text = { address, address + 1 } };
	autonode struct node *file = locate(task, address, &job);
	const struct library *library = file ? library_of(&task->actor, file) : NULL;

	if (file && !library)
		return wait ? trap_substitute_until(&task->tracee, SYSCALL(pause, 0),
						    library_waiters(), waited)
			    : 0;
	space->state.tried[space->state.tried_count++] = job.text;
	space->slow_calls = 0;
	if (!library || !library->count)
		return 0;
	job.library = *library;
	return start_job(task, &job);
}

static long try_all_callers(struct task *task)
{
	const struct space_state *state = &task->fast.space->state;
	long result = 0;

	for (size_t i = 0; result == 0 && i < state->caller_count; i++) {
		if (!was_tried(state, state->callers[i]))
			result = try_code(task, state->callers[i], true);
	}
	return result;
}

long fast_path_prepare(struct task *task)
{
	const struct tracee *tracee = &task->tracee;
	const struct syscall *call = &tracee->call;
	struct space *space = task->fast.space;
	bool starts_thread = call->nr == __NR_clone && call->arg[0] & CLONE_THREAD;

	/* A call that has slept is half done, and one that is followed must be seen as it is. */
	if (!(starts_thread || view_may_answer(call->nr)) || !space_admits(task) ||
	    !space_is_alone(space) || tracee->state == TRACEE_AT_EXIT || tracee->follow.filter)
		return 0;

	bool tried = was_tried(&space->state, tracee->call_site);
	if (!tried)
		note_caller(&space->state, tracee->call_site);
	if (starts_thread)
		return try_all_callers(task);
	if (tried)
		return 0;
	if (space->slow_calls >= CALLS_BEFORE_WAITING)
		return try_code(task, tracee->call_site, true);
	return ++space->slow_calls % CALLS_PER_TRY ? 0 : try_code(task, tracee->call_site, false);
}
