/* --rootfs: from what the user named to a folder that the sentry can serve. */
#pragma once

#include "tools/runsbx/cache.h"
#include "tools/runsbx/options.h"

/* Zeroed, it is the host's own root. */
struct rootfs {
	struct rootfs_spec spec;
	struct image_settings settings;

	char *path;
	int lock; /* of ROOTFS_UNPACKED: keeps it in the cache */
};

/* Unpacks an archive that the cache lacks. Zero `rootfs` first, and free it whatever the result. */
int rootfs_prepare(struct rootfs *rootfs, const struct options *options, struct buf *why);

/* The host's folder that holds the root's files, for the caller to free. */
char *rootfs_tree(const struct rootfs *rootfs);

/* Where a command starts: in the image's folder, else in the caller's if it has that, else in /. */
const char *rootfs_workdir(const struct rootfs *rootfs, const char *callers);

void rootfs_free(struct rootfs *rootfs);
