/*
 * A sandbox's life. Each is an ordinary named sandbox, which needs the server for nothing but its
 * expiry, or else it is saved (sleep.h). These functions take its `change` lock. They fail with
 * -ENOENT once it has ended.
 */
#pragma once

#include "tools/serve/registry.h"
#include "tools/serve/template.h"

/* Where a new sandbox's files come from. With neither, they are the template's. */
struct origin {
	const char *archive;
	const struct sandbox *parent; /* acquired */
	bool got_memory;              /* set if processes could be copied too */
};

/*
 * Makes the sandbox that `record` describes, to end after its `timeout_ms`, and yields a reference.
 * -EDQUOT at --max-sandboxes.
 */
int sandbox_create(const struct record *record, struct origin *origin, struct sandbox **created,
		   struct buf *why);

/* Takes up the sandboxes that an earlier server has left. */
void sandboxes_recover(void);

enum need {
	NEED_FILES,   /* it may be paused, or be the paused stand-in of one that stays saved */
	NEED_RUNNING, /* -EHOSTDOWN if it is paused, unless it was made with autoResume */
};

/*
 * Whatever reaches into a sandbox does so between these two. That does not keep it from being
 * paused or killed meanwhile, and with NEED_RUNNING a pause may go on to save it. -EBUSY if too
 * many requests are in it, and -EIO if it cannot be woken.
 */
int sandbox_acquire(struct sandbox *sandbox, enum need need, struct buf *why);
void sandbox_release(struct sandbox *sandbox, enum need need);

/* Makes it end `timeout_ms` from now, within its template's lifetime; with `extend`, no sooner. */
int sandbox_set_timeout(struct sandbox *sandbox, int64_t timeout_ms, bool extend, struct buf *why);

/* Also saves it, if that can be done. -EALREADY if it is paused. */
int sandbox_pause(struct sandbox *sandbox, struct buf *why);

/* Returns 1 if it was paused, and then has `timeout_ms` to live; else 0, and has at least that. */
int sandbox_resume(struct sandbox *sandbox, int64_t timeout_ms, struct buf *why);

/* Replaces its network rules: see network.h. */
int sandbox_set_network(struct sandbox *sandbox, json_t *network, struct buf *why);

int sandbox_kill(struct sandbox *sandbox, struct buf *why);

/* For the reaper: ends or pauses it if its time is up, and forgets it if it has ended by itself. */
void sandbox_review(struct sandbox *sandbox);

/*
 * For its figures: the default one's stand in if the server no longer has its template. So never
 * start a sandbox by this, which could widen its policy.
 */
const struct template *record_template(const struct record *record);
