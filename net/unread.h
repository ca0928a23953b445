/*
 * What waits to be read at an end of a host pair: looking at it without taking it, and putting it
 * into a new pair. No guest may run meanwhile.
 */
#pragma once

#include "platform/buf.h"

/* Data is put back most compactly in pieces of this size, of which only the first is shorter. */
#define UNREAD_PIECE_SIZE (64u << 10)

struct unread {
	const char *data;
	size_t size;
	struct timespec stamp; /* of a message */
	pid_t writer;          /* the host's id, or 0 unless the end has SO_PASSCRED */
};

/* An error ends the visit, and is its result. */
typedef int unread_visitor(const struct unread *unread, void *context);

/* Visits a stream's bytes, in stretches of any size. -ETOOMANYREFS if descriptors are among them.
 */
int unread_bytes(int end, unread_visitor *visit, void *context);

/*
 * The same for a seqpacket end's messages; -EMSGSIZE for one longer than `limit`. It takes a
 * pending error. The host shows an empty message to only one such look, so `empties` remembers
 * those for the next: it starts empty and belongs to this end.
 */
int unread_messages(int end, struct buf *empties, size_t limit, unread_visitor *visit,
		    void *context);

/* Visits a copy of each connection that is queued at a listener's end, for `visit` to close. */
int unread_connections(int end, int (*visit)(int fd, void *context), void *context);

/* Sends a stream's bytes from the non-blocking end `from`. -EAGAIN if they do not fit. */
int unread_put_back(int from, const void *data, size_t size);
