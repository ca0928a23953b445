/*
 * The sentry's side of the fast path.
 *
 * A process starts without it, since most end before it would pay. Once one has asked enough
 * questions, the view is mapped into it and the library that asked
 * is patched. Children inherit both. Nothing rests on any of this: a guest that spoils it only
 * gets wrong answers to its own questions.
 */
#pragma once

#include "platform/list.h"
#include "platform/trap.h"

struct task;

/* Part of a task. */
struct task_fast {
	struct space *space;
	struct list sibling; /* in its space's `tasks` */
	bool barred;
	bool forks_view; /* it had the view when its last clone began */
};

void fast_path_enable(void);

/* The life cycle: `parent` is NULL for a task that starts with an exec. */
void fast_path_enter(struct task *task, struct task *parent, uint64_t clone_flags);
void fast_path_begin_clone(struct task *task);
void fast_path_leave(struct task *task);

/* Before a call is served. Returns 0, or as a handler does if it has taken the call over. */
long fast_path_prepare(struct task *task);

/* After anything that may have changed the task's ids, its folders, or whether it is traced. */
void fast_path_review(struct task *task);

/* Ends it for the task's process and descendants, whose own filter must see every call. */
void fast_path_bar(struct task *task);
