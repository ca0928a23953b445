/*
 * How a sandbox becomes its checkpoint, and comes back. One rule keeps that safe wherever the
 * server or its host dies: no guest runs while its sandbox has a checkpoint. So the file, if there
 * is one, is the newest state, and else the live sandbox is.
 *
 *	to sleep:	record `saved`, pause, write the file, delete the sandbox
 *	to wake:	restore it paused, remove the file, resume, clear `saved`
 *
 * Call these under the sandbox's `change`.
 */
#pragma once

#include "tools/serve/registry.h"

enum sleep_cause {
	SLEEP_AT_LEISURE, /* it is paused or idle; -EAGAIN unless there is a turn at once */
	SLEEP_ON_REQUEST,
	SLEEP_AT_EXIT,
};

/* After a failure, which is logged, it is as it was, and is not to be tried before `retry_ns`. */
int sleep_enter(struct sandbox *sandbox, enum sleep_cause cause);

/* Brings back one that is saved, paused or not as its record says. A failure keeps the file. */
int sleep_leave(struct sandbox *sandbox, struct buf *why);

/* Gives one that is saved a paused stand-in, to be read from until sleep_settle(). */
int sleep_stand_in(struct sandbox *sandbox, struct buf *why);

/* Of one whose record says `saved`: leaves the file or the live sandbox. -ENOENT if it has neither.
 */
int sleep_settle(struct sandbox *sandbox, struct buf *why);

/* From now on none wakes, since the server is about to exit. */
void sleep_forbid_waking(void);
