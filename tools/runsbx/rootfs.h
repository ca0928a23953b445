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

void rootfs_free(struct rootfs *rootfs);
