/* An address space, and how much of the fast path it has. */
#pragma once

#include "platform/view_abi.h"
#include "sentry/task.h"

#define SPACE_MAX_TRIED 8

struct range {
	guest_addr start, end;
};

/* What a fork copies. */
struct space_state {
	/* As it is in the guest. Its `address` is 0 until the view is mapped. */
	struct view_context context;
	/* The code that has been patched, or could not be. */
	struct range tried[SPACE_MAX_TRIED];
	size_t tried_count;
};

struct space {
	struct list tasks;
	struct space_state state;
	/* Calls from untried code that the view might have answered. */
	unsigned int slow_calls;
	bool patching;
};

static inline bool space_is_alone(const struct space *space)
{
	return space->tasks.next == space->tasks.prev;
}

/* Whether the task may have answers without the sentry. */
bool space_admits(const struct task *task);

/* Notes that the view is mapped at `address`. */
void space_set_view(struct task *task, guest_addr address);
