/*
 * The cache of unpacked images: a private folder that holds
 *
 *	DIGEST/		an image, whole: see fs/image_format.h. Its mtime is that of its last use.
 *	NAME.part/	one that is being unpacked or removed
 *	STAMP.link	a symlink to the DIGEST that a file with this status was found to have
 *
 * Whoever uses an image holds a shared flock() on its folder, and whoever changes a folder an
 * exclusive one. So a part that can be locked is the remains of a process that was killed.
 */
#pragma once

#include "platform/buf.h"
#include "tools/runsbx/strlist.h"

#define CACHE_PART ".part"
#define CACHE_LINK ".link"

/* What runsbx needs to know of an image. Zeroed, it is empty. */
struct image_settings {
	uint64_t bytes;     /* that it takes in the cache */
	char *workdir;      /* absolute, or NULL */
	struct strlist env; /* NAME=VALUE */
};

int image_settings_write(int image, const struct image_settings *settings);
int image_settings_read(int image, struct image_settings *settings);
void image_settings_free(struct image_settings *settings);

/* Opens the cache, making it if need be. `path` gets its place, without symlinks. */
int cache_open(char **path, struct buf *why);

/* How much the cache may hold. */
int cache_limit(uint64_t *bytes, struct buf *why);

/* Opens and locks a folder of the cache. -ENOENT unless it still has that name once locked. */
int cache_lock(int cache, const char *name, int operation);

struct cache_tally {
	size_t removed, kept;
	uint64_t removed_bytes, kept_bytes;
};

/* Removes all remains, and images that nobody uses, oldest first, until `limit` holds the rest. */
int cache_trim(int cache, uint64_t limit, struct cache_tally *tally);
