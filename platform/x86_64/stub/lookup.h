/*
 * Reading the view. The sentry may be changing it meanwhile, so nothing here can loop or fault on
 * any contents, and no result counts until lookup_holds() has said so.
 */
#pragma once

#include "platform/view_abi.h"

/* Beside 0 and a negative errno: the view cannot tell. */
#define UNKNOWN 1

struct lookup {
	const char *view;
	const struct view_context *context;
	uint32_t sequence, epoch;
	/* What was found. */
	view_ref node;
	/* If it was found by descriptor, that inode's key and the host's status. Else NULL. */
	const struct view_key *key;
	struct stat host;
};

/* False if the fast path is off, or the view is being changed. */
bool lookup_begin(struct lookup *lookup);

/* Whether all that was read since lookup_begin() was true at one moment. */
bool lookup_holds(const struct lookup *lookup);

/* Whether texts that were found are still where they were. */
bool lookup_texts_hold(const struct lookup *lookup);

static inline const void *lookup_record(const struct lookup *lookup, view_ref ref)
{
	return lookup->view + (ref & (VIEW_SIZE - sizeof(uint64_t)));
}

static inline const struct view_node *lookup_node(const struct lookup *lookup, view_ref ref)
{
	return lookup_record(lookup, ref);
}

/* The bytes of a text, and in *length how many. */
const char *lookup_text(const struct lookup *lookup, view_ref ref, uint32_t *length);

/* Whether the caller surely has the R_OK, W_OK and X_OK in `want`. */
bool lookup_permits(const struct lookup *lookup, const struct view_node *node, unsigned int want);

/* These two set `node` to one that is VIEW_VALID. The only error is a name that is not there. */
int lookup_descriptor(struct lookup *lookup, int fd);
/* `flags` may hold AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH. */
int lookup_path(struct lookup *lookup, int dirfd, uint64_t path, int flags);
