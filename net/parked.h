/*
 * Descriptors in flight. While one sits in an SCM_RIGHTS message no census can see it, so the
 * socket that it travels to remembers it, and vouches for it whenever a census finds that socket.
 */
#pragma once

#include "platform/util.h"

struct inode_id {
	dev_t dev;
	ino_t ino;
};

/* Zeroed, it is empty. The newest come last. */
struct parked {
	struct inode_id *ids;
	size_t count;
};

/* Forgets the oldest if there are too many, or else the new ones. */
void parked_add(struct parked *parked, const struct inode_id *ids, size_t count);

/* Holds them, then forgets those that have arrived at the socket behind a thread's `fd`. */
void parked_review(struct parked *parked, pid_t tid, int fd);

/* Holds the handle of each. */
void parked_hold(const struct parked *parked);

void parked_clear(struct parked *parked);
