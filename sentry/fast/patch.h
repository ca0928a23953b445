/* Maps the view into a process and patches one of its libraries, in place of a call. */
#pragma once

#include "sentry/fast/library.h"
#include "sentry/fast/space.h"

struct patch {
	struct range text;
	uint64_t offset; /* of `text` in its file */
	guest_addr page; /* free, and close below it */
	struct library library;
};

/* Returns 0 if it cannot begin, else as a handler does. The guest then makes its call again. */
long patch_start(struct task *task, const struct patch *patch);
