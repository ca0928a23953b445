/*
 * The overlay: a tree in memory over a folder of the host, which it only reads. With no folder
 * beneath, it is a plain memory file system.
 */
#pragma once

#include "fs/node.h"
#include "fs/veil.h"

/* A mount over the host folder `root_fd`, which this takes over. Not yet attached. */
int overlay_new(int root_fd, const struct veil *veil, struct mount **out);

/* An empty mount, root's own: a folder, unless the mode has another type. Not yet attached. */
struct mount *memory_fs_new(const char *type, mode_t root_mode);

/* Makes an unlinked file of `fd`, a memfd, which this takes over. Returns the guest's descriptor.
 */
int overlay_adopt_memfd(int fd, const char *name, const struct actor *actor);

/* Brings the quota (fs/quota.h) up to date with the files that guests may have been writing. */
void overlay_measure(void);

/* The same, and also frees the unlinked files that guests have closed. */
void overlay_reclaim(void);

/* From now on, guests see what the host has changed so far, except where they have changed it. */
void overlay_expire(void);
