/*
 * An inotify instance's events, on their way to the guest.
 *
 * The guest reads them natively from a seqpacket socket, an event a packet. A stream could hand out
 * several at once, but would cut one in two whenever a buffer ends within it, as those of tail -f
 * do. What the socket cannot hold waits in the sentry.
 */
#pragma once

#include "platform/buf.h"
#include "platform/loop.h"

struct event_queue {
	struct watch socket;
	/* Runs once the guests have closed their end. */
	void (*hung_up)(struct event_queue *queue);
	struct list backlog;
	size_t backlog_count;
	/* The last one to leave the backlog, which the guest may not have read yet. */
	struct queued_event *last_sent;
	bool overflow_waiting; /* in the backlog */
};

/* `queue` is zeroed but for `hung_up`. Returns the guest's end. */
int event_queue_open(struct event_queue *queue, bool nonblocking);
void event_queue_close(struct event_queue *queue);

/* Runs `hung_up` now, if that is due, rather than wait for the loop. */
void event_queue_check(struct event_queue *queue);

/* Drops an event that repeats the last unread one. `name` may be NULL. */
void event_queue_add(struct event_queue *queue, int number, uint32_t mask, uint32_t cookie,
		     const char *name);

/* Tells the guest that events were lost. */
void event_queue_overflow(struct event_queue *queue);

/* Adds the packets that the socket has had no room for. */
void event_queue_copy_backlog(const struct event_queue *queue, struct buf *packets);
