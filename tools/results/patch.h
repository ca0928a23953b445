/* Changes in the form that `git diff --binary` gives and `git apply` takes. */
#pragma once

#include "platform/buf.h"

#define PATCH_MAX_FILE_BYTES (1000 << 20) /* git's own limit is just above */

/* A regular file, or a symlink and its target. With a `mode` of 0, there is none. */
struct patch_side {
	mode_t mode;
	struct buf data;
};

/* Whether git would write to this relative path: it refuses all that is in .git. */
bool patch_can_hold(const char *path, mode_t mode);

/* Adds nothing if git sees no difference. */
int patch_append(struct buf *out, const char *path, const struct patch_side *old,
		 const struct patch_side *now, struct buf *why);

/* Adds a patch for people to read: no byte of it steers a terminal, and git may refuse it. */
void patch_append_harmless(struct buf *out, const struct buf *patch);
