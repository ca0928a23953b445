/* Keeps each address space's context true of all its threads, or else turns it off. */
#include "sentry/fast/space.h"

#include "fs/view.h"
#include "platform/record.h"
#include "platform/x86_64/stub_abi.h"

#include <sched.h>

_Static_assert(sizeof(struct stub_state) <= STUB_CONTEXT - STUB_DATA, "the context overlaps");

static bool enabled;

void fast_path_enable(void)
{
	enabled = true;
}

bool space_admits(const struct task *task)
{
	return enabled && !task->fast.barred && !task->trace;
}

static struct view_context context_off(const struct space *space)
{
	return (struct view_context){ .address = space->state.context.address };
}

static struct view_context context_of(const struct task *task)
{
	if (!space_admits(task))
		return context_off(task->fast.space);

	struct view_context context = view_context_of(&task->actor);
	context.address = task->fast.space->state.context.address;
	if (record_is_on())
		context.flags |= VIEW_AUDITED;
	return context;
}

static bool same_context(const struct view_context *a, const struct view_context *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}

/* Through any thread that still has the memory: a first one may have exited. */
static void write_context(struct space *space, const struct view_context *context)
{
	space->state.context = *context;
	view_begin_change();
	list_for_each(task, &space->tasks, struct task, fast.sibling) {
		if (task_write(task, STUB_CONTEXT, context, sizeof(*context)) == 0)
			break;
	}
	view_end_change();
}

static bool all_agree(struct space *space, const struct view_context *wanted)
{
	list_for_each(other, &space->tasks, struct task, fast.sibling) {
		const struct view_context context = context_of(other);

		if (same_context(&context, wanted))
			continue;
		/* To the front, so that while it differs, the next search is short. */
		list_remove(&other->fast.sibling);
		list_append(space->tasks.next, &other->fast.sibling);
		return false;
	}
	return true;
}

void fast_path_review(struct task *task)
{
	struct space *space = task->fast.space;

	if (!space->state.context.address)
		return;

	struct view_context wanted = context_of(task);
	if (same_context(&wanted, &space->state.context))
		return;
	if (!all_agree(space, &wanted))
		wanted = context_off(space);
	if (!same_context(&wanted, &space->state.context))
		write_context(space, &wanted);
}

void space_set_view(struct task *task, guest_addr address)
{
	task->fast.space->state.context.address = address;
	fast_path_review(task);
}

void fast_path_bar(struct task *task)
{
	list_for_each(thread, &task->process->tasks, struct task, sibling)
		thread->fast.barred = true;
	fast_path_review(task);
}

void fast_path_enter(struct task *task, struct task *parent, uint64_t clone_flags)
{
	bool shares = parent && clone_flags & CLONE_VM;
	struct space *space = shares ? parent->fast.space : xcalloc(1, sizeof(*space));

	task->fast.space = space;
	list_append(&space->tasks, &task->fast.sibling);
	if (!parent)
		return;
	/* One process's chdir() would move another, whose context would then be wrong. */
	if (clone_flags & CLONE_FS && !(clone_flags & CLONE_THREAD))
		fast_path_bar(parent);
	task->fast.barred = parent->fast.barred;
	if (shares)
		return;

	/* A view that another thread mapped during the fork may not have come along. */
	if (parent->fast.forks_view)
		space->state = parent->fast.space->state;
	/* And the context may have been rewritten since the host copied it. */
	if (parent->fast.space->state.context.address &&
	    (!space_is_alone(parent->fast.space) || !space_admits(parent) ||
	     !parent->fast.forks_view)) {
		const struct view_context context =
			parent->fast.forks_view ? context_of(task) : context_off(space);

		write_context(space, &context);
	}
}

void fast_path_begin_clone(struct task *task)
{
	task->fast.forks_view = task->fast.space->state.context.address;
}

void fast_path_leave(struct task *task)
{
	struct space *space = take_ptr(&task->fast.space);

	list_remove(&task->fast.sibling);
	if (list_empty(&space->tasks))
		free(space);
}
