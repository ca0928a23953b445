/* What becomes of a run's results: --keep, --review, and the line that tells of their loss. */
#pragma once

#include "platform/buf.h"
#include "tools/runsbx/strlist.h"

struct run;

/* Settled before the command, which through a share could turn a folder on the way into a symlink.
 */
struct keep_places {
	char *folder; /* the working folder */
	/* An absolute path for each --keep. On the host's own root the two are the same. */
	struct strlist inside, outside;
};

void keep_places_free(struct keep_places *places);

/* Refuses a destination that cannot be written, and has the sentry stay if it will be asked. */
int keep_prepare(struct run *run, struct buf *why);

/* For after the command, however it has ended. */
int keep_results(struct run *run, struct buf *why);
