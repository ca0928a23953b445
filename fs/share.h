/*
 * Shares: a folder or file of the host, shown live, and written through unless it is read-only.
 * Nothing is cached. The host never receives a setuid bit, a device, an owner or an xattr.
 */
#pragma once

#include "fs/node.h"
#include "fs/veil.h"

/* Takes over `fd`, an O_PATH descriptor of the source, and `veil`. Not yet attached. */
int share_new(int fd, struct veil *veil, bool read_only, struct mount **out);
