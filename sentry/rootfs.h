/* The host folder beneath the sandbox's root. */
#pragma once

#include "fs/node.h"
#include "sentry/control.h"

/* Returns an O_PATH descriptor of it, once. Ends the sandbox on failure. */
int rootfs_open(const struct rootfs_spec *spec);

/* A mount of one file, for the /etc/hosts that images leave to their runtime. Not yet attached. */
struct mount *rootfs_new_hosts(const struct actor *actor);
