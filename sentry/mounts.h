/* Builds the sandbox's tree of mounts. */
#pragma once

#include "fs/node.h"
#include "sentry/control.h"

/* Returns the root, over the host folder `image_fd`, which this takes over. Ends on failure. */
struct node *mounts_build(int image_fd, const struct sandbox_config *config);
