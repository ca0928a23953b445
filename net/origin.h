/*
 * Where each datagram in a guest's receive queue came from.
 *
 * A pair carries no addresses, and a guest's read() takes messages without the sentry seeing it.
 * But the host stamps each message with the time that it was sent, so it is enough to log when
 * the origin changed. A socket with one sender has a log of one entry.
 */
#pragma once

#include "net/address.h"

struct origin {
	struct address from;
	struct ucred cred;  /* with the host's pid */
	struct in6_addr to; /* where a UDP datagram was sent */
	int hops, traffic_class;
	/* Marks an empty message that only wakes the guest to a pending error. */
	bool is_error;
};

/* Zeroed, it is empty. */
struct origins {
	struct origin_entry *ring;
	size_t capacity, count, next;
};

/* Whether `origin` is the newest in the log, so that a message from there needs no entry. */
bool origins_current(const struct origins *origins, const struct origin *origin);

/*
 * Notes that messages sent from now on are from `origin`. At most `unread` earlier ones are still
 * queued. -ENOBUFS if logs take too much memory.
 */
int origins_add(struct origins *origins, const struct origin *origin, size_t unread);

/* Takes back the last origins_add(), whose message could not be sent. */
void origins_undo(struct origins *origins);

/* The origin of the message with this stamp. NULL only if the log is empty. */
const struct origin *origins_find(const struct origins *origins, const struct timespec *stamp);

void origins_clear(struct origins *origins);
