/* Decides when a process is worth patching, and finds the code that its calls come from. */
#include "fs/mapping.h"
#include "sentry/fast/patch.h"

#include <stdio.h>

/* Patching costs about as much as this many served calls. */
#define CALLS_PER_TRY 32

/*
 * Working out a library's sites costs more, once. That starts at the first of these counts, and a
 * process that reaches the second waits for it.
 */
#define CALLS_BEFORE_SEARCH (6 * CALLS_PER_TRY)
#define CALLS_BEFORE_WAITING (10 * CALLS_PER_TRY)

#define MAX_MAPPINGS 4096
#define MAX_TEXT_SIZE (512 << 20)

/* Well clear of the stub. */
#define LOWEST_PAGE 0x100000

static bool was_tried(const struct space_state *state, guest_addr address)
{
	for (size_t i = 0; i < state->tried_count; i++) {
		if (address >= state->tried[i].start && address < state->tried[i].end)
			return true;
	}
	return state->tried_count == SPACE_MAX_TRIED;
}

/* Fills in where the code at `address` lies, and returns its file if that can be patched. */
static struct node *locate(const struct task *task, guest_addr address, struct patch *patch)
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
			patch->page = mapping.start - GUEST_PAGE_SIZE;
		free_from = MAX(free_from, mapping.end);
		if (mapping.end <= address)
			continue;
		patch->text = (struct range){ mapping.start, mapping.end };
		patch->offset = mapping.offset;
		if (skip_prefix(mapping.access, "r-xp") &&
		    mapping.end - mapping.start <= MAX_TEXT_SIZE)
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

static long try_caller(struct task *task)
{
	const guest_addr address = task->tracee.call_site;
	struct space *space = task->fast.space;
	struct patch patch = { .text = { address, address + 1 } };
	autonode struct node *file = locate(task, address, &patch);
	const struct library *library =
		file ? library_of(&task->actor, file, space->slow_calls >= CALLS_BEFORE_SEARCH)
		     : NULL;

	if (file && !library && space->slow_calls >= CALLS_BEFORE_WAITING)
		return trap_substitute_until(&task->tracee, SYSCALL(pause, 0), library_waiters(),
					     waited);
	if (file && !library)
		return 0;
	space->state.tried[space->state.tried_count++] = patch.text;
	space->slow_calls = 0;
	if (!library || !library->count)
		return 0;
	patch.library = *library;
	return patch_start(task, &patch);
}

long fast_path_prepare(struct task *task)
{
	const struct tracee *tracee = &task->tracee;
	struct space *space = task->fast.space;

	/* A call that has slept is half done, and one that is followed must be seen as it is. */
	if (!view_may_answer(tracee->call.nr) || !space_admits(task) || space->patching ||
	    tracee->state == TRACEE_AT_EXIT || tracee->follow.filter ||
	    was_tried(&space->state, tracee->call_site))
		return 0;
	if (space->slow_calls < CALLS_BEFORE_WAITING && ++space->slow_calls % CALLS_PER_TRY)
		return 0;
	return try_caller(task);
}
