/*
 * For a verb that becomes a helper, which then starts sandboxes by the verb's flags. Those go in a
 * file, since a policy's values are not for every user to see, and a pipe can be read only once.
 */
#pragma once

#include "tools/runsbx/options.h"

/* Keeps the environment. Returns only if it fails, with the exit status, having said why. */
int handover_exec(const char *helper, const struct options *options);

/*
 * For the helper's main(). Parses those flags into `options`, which must be zeroed, and yields the
 * path of the runsbx to start sandboxes with. Also makes the process not dumpable again.
 */
int handover_accept(char *const *argv, struct options *options, const char **runsbx,
		    struct buf *why);

/* The row of an item of options->spelled, and its value. */
const struct flag *spelled_flag(const char *word, const char **value);
