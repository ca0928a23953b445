/*
 * Descriptors for folders and O_PATH. A guest never holds a host folder, so it gets an empty memfd
 * that is open for neither reading nor writing. Its offset, which lseek() and dup() handle
 * natively, is the position in the listing.
 */
#pragma once

#include "fs/handle.h"

/* Returns the guest's descriptor. */
int standin_open(struct node *node, enum handle_kind kind, int flags);

/* A stand-in for a folder, on an inode that all who lock that folder share. */
int standin_open_lockable(struct node *dir, int flags);

/* The offset of the actor's descriptor `fd`, which has this handle. */
int64_t standin_tell(struct handle *handle, const struct actor *actor, int fd);

/* Sets the offset. False if the sentry no longer shares it: then the guest must seek. */
bool standin_seek(struct handle *handle, int64_t position);

/* What F_GETFL is to give. */
int standin_status_flags(const struct handle *handle);
