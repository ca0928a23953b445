/* Whether a running sandbox is doing nothing that a checkpoint would spoil. */
#pragma once

#include "tools/serve/remote.h"

/* Zeroed, it knows nothing yet. */
struct idleness {
	struct activity last;
	int64_t looked_ns; /* on monotonic_ns(), as is `since_ns` */
	int64_t since_ns;  /* when it was last seen to do something */
};

/*
 * Looks at the sandbox if it is time to, and returns whether it has now been idle for --save-idle.
 * `used_ns` is when the last request left it.
 */
bool idle_look(struct idleness *idleness, const char *id, int64_t used_ns);
