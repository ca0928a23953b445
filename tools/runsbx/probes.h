/* What this host offers a sandbox. No probe changes the host or the calling process. */
#pragma once

#include "platform/buf.h"

/* Zero it, and free `detail` when done. */
struct finding {
	bool ok;
	struct buf detail;
	const char *remedy; /* counts only unless `ok` */
};

struct probe {
	const char *name;
	void (*run)(struct finding *finding);
	/* Whether `ok` means that a sandbox has started. */
	bool is_trial;
};

extern const struct probe probes[];
extern const size_t probe_count;

/* Whether a release such as "6.1.0-18-amd64" is at least MAJOR.MINOR. */
bool release_is_at_least(const char *release, long major, long minor);
