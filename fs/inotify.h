/*
 * inotify. A guest's descriptor is one end of a socket pair (fs/inotify_queue.h). Events come from
 * the VFS, and, for what the sentry cannot see, from the host (fs/inotify_tap.h).
 */
#pragma once

#include "fs/node.h"
#include "platform/buf.h"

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

/* The rest is for checkpoints. */

/* NULL unless the node is an instance's. */
struct inotify *inotify_of_node(struct node *node);

/* Visits the watches by rising number, until `visit` fails. */
int inotify_visit(struct inotify *inotify,
		  int (*visit)(int number, uint32_t mask, struct node *node, void *context),
		  void *context);

/* The last number that a watch was given. The second has new watches go on from a later one. */
int inotify_last_number(const struct inotify *inotify);
void inotify_skip_numbers(struct inotify *inotify, int last);

/* Adds the events that wait in the sentry, as a guest would read them. */
void inotify_copy_backlog(const struct inotify *inotify, struct buf *events);
void inotify_post(struct inotify *inotify, int number, uint32_t mask, uint32_t cookie,
		  const char *name);
