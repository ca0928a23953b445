/*
 * A sandbox's life. Each is an ordinary named sandbox, which needs the server for nothing but its
 * expiry. These functions take its `change` lock. They fail with -ENOENT once it has ended.
 */
#pragma once

#include "tools/serve/registry.h"
#include "tools/serve/template.h"

/*
 * Makes the sandbox that `record` describes, to end after its `timeout_ms`, and yields a reference.
 * Its files are those of the acquired `parent`, or of `archive`, or if both are NULL the
 * template's. -EDQUOT at --max-sandboxes.
 */
int sandbox_create(const struct record *record, const struct sandbox *parent, const char *archive,
		   struct sandbox **created, struct buf *why);

/* Takes up the sandboxes that an earlier server has left. */
void sandboxes_recover(void);

enum need {
	NEED_FILES,   /* it may stay paused */
	NEED_RUNNING, /* -EHOSTDOWN if it is paused, unless it was made with autoResume */
};

/*
 * Whatever reaches into a sandbox does so between these two. That does not keep it from being
 * paused or killed meanwhile. -EBUSY if too many requests are in it.
 */
int sandbox_acquire(struct sandbox *sandbox, enum need need, struct buf *why);
void sandbox_release(struct sandbox *sandbox);

/* Makes it end `timeout_ms` from now, within its template's lifetime; with `extend`, no sooner. */
int sandbox_set_timeout(struct sandbox *sandbox, int64_t timeout_ms, bool extend, struct buf *why);

/* `request` is the id of the one that asks, here and below. -EALREADY if it is paused. */
int sandbox_pause(struct sandbox *sandbox, const char *request, struct buf *why);

/* Returns 1 if it was paused, and then has `timeout_ms` to live; else 0, and has at least that. */
int sandbox_resume(struct sandbox *sandbox, int64_t timeout_ms, const char *request,
		   struct buf *why);

int sandbox_kill(struct sandbox *sandbox, const char *request, struct buf *why);

/* For the reaper: ends or pauses it if its time is up, and forgets it if it has ended by itself. */
void sandbox_review(struct sandbox *sandbox);

/* The template's, or for one that the server no longer has, the default template's. */
const struct template *record_template(const struct record *record);
