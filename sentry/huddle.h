/*
 * Keeping a busy guest and the sentry on one processor, for a few milliseconds at a time.
 *
 * They take turns, so one is enough. But except for a plain answer to a notification, the host
 * wakes each on an idle processor, which is slow to start and has nothing in its caches. No guest
 * can see this in its affinity: whatever would show it ends the huddle first.
 */
#pragma once

#include <sched.h>
#include <stdbool.h>

struct task;

/* Part of a task. */
struct task_huddle {
	/* Its real affinity, if it is in the huddle or was when its last clone began. */
	cpu_set_t cpus;
	bool clones_pinned;
};

/* Before each call is served. */
void huddle_note_call(struct task *task);

void huddle_note_child(struct task *child, const struct task *parent);
void huddle_note_exit(const struct task *task);

/* Gives everyone their own affinity back. */
void huddle_end(void);
