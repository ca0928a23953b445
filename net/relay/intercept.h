/* Where the relay lets connections be taken over, to be read and rewritten rather than spliced. */
#pragma once

#include "net/relay/passage.h"
#include "net/settings.h"

/* Offered every setting. -EINVAL for a bad one, with the cause and the remedy in `why`. */
int intercept_set(enum setting kind, const char *text, struct buf *why);

/* Runs after the last setting, while files can still be opened. `ready` goes out as TRUNK_READY. */
int intercept_prepare(struct buf *ready, struct buf *why);

/*
 * Offered every outward passage that is allowed and connected. Returns true if it has taken it
 * over, and will end with passage_splice(), passage_close() or passage_reset().
 */
bool intercept(struct passage *passage);
