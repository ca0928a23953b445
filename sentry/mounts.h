/* Builds the sandbox's tree of mounts. */
#pragma once

#include "fs/node.h"
#include "fs/veil.h"
#include "sentry/control.h"

struct tree {
	struct node *root;
	struct veil *veil; /* of the host's root folder */
	/* O_PATH descriptors of the writable shares, which the caller closes. */
	int writable[CONTROL_MAX_MOUNTS];
	size_t writable_count;
};

/* Over the host folder `image_fd`, which this takes over. Ends the sandbox on failure. */
struct tree mounts_build(int image_fd, const struct sandbox_config *config);
