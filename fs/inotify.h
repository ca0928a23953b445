/*
 * inotify. A guest's descriptor is one end of a socket pair (fs/inotify_queue.h). Events come from
 * the VFS, and, for what the sentry cannot see, from the host (fs/inotify_tap.h).
 */
#pragma once

#include "fs/node.h"

/* In the whole sandbox. */
#define INOTIFY_MAX_INSTANCES 128
#define INOTIFY_MAX_WATCHES 65536
/* In one instance. */
#define INOTIFY_MAX_QUEUED 16384

struct inotify;

/* Makes an instance, which lasts until the guests close the descriptor that this returns. */
int inotify_open(const struct cred *cred, bool nonblocking);

/* The instance behind a descriptor, valid while the handler runs: 0, -EBADF or -EINVAL. */
int inotify_of_fd(const struct actor *actor, int fd, struct inotify **out);

/* Adds a watch or changes one, as the IN_* bits in `mask` say. Returns its number. */
int inotify_watch(struct inotify *inotify, struct node *node, uint32_t mask);
int inotify_unwatch(struct inotify *inotify, int number);
