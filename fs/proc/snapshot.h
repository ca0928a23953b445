/* Generated text, as a descriptor that a guest can read without the sentry. */
#pragma once

#include "fs/node.h"
#include "platform/buf.h"

#define SNAPSHOT_MAX_SIZE (32u << 20)

/*
 * Returns a read-only descriptor of a sealed copy of `text`, and holds a handle that ties it to
 * `node`. -ENOMEM if it is too large, or if guests keep too many large ones open.
 */
int snapshot_open(struct node *node, const struct buf *text, int flags);

/*
 * The same, of a copy that is not sealed and has the access that `flags` ask for. `witness` gets
 * a read-only descriptor of it, for the sentry.
 */
int snapshot_open_shared(struct node *node, const struct buf *text, int flags, int *witness);

/* Whether anything but `witness` still has its file open or mapped. */
bool snapshot_in_use(int witness);
