/*
 * Routing between datagram sockets: UDP, Unix and netlink.
 *
 * A message reaches the sentry in one of two ways. A served call hands it to datagram_send(). A
 * write() passes the filter, and the sentry finds it on the wire and sends it to the peer.
 */
#pragma once

#include "net/wire.h"

/* What a pair takes with Linux's default send buffer. */
#define MAX_DATAGRAM 212960

struct datagram {
	const void *data;
	size_t size;
	struct ucred cred; /* with the host's pid */
	/* These may be NULL. */
	const struct rights *rights;
	const struct in6_addr *source;
	/* Negative for the socket's own setting. */
	int hops, traffic_class;
};

/*
 * Descriptors that the sentry expects from a guest. It cannot take them, so it has the guest send
 * them on its wire, with `ticket` as the message.
 */
struct parcel {
	struct list link;
	uint64_t ticket;
	struct rights rights;
};

/* As connect(), where AF_UNSPEC disconnects. */
int datagram_connect(struct socket *socket, const struct actor *actor,
		     const struct address *address);

/* Sends to `to`, or to the peer if that is NULL. Unless `nonblocking`, it may sleep. */
int datagram_send(struct socket *socket, const struct actor *actor, const struct address *to,
		  const struct datagram *datagram, bool nonblocking);

/*
 * Sends on all that the guest has written, which must not be overtaken. If the peer has no room
 * for it, sleeps or fails as datagram_send() does.
 */
int datagram_flush(struct socket *socket, const struct actor *actor, bool nonblocking);

int datagram_shutdown(struct socket *socket, int how);

/* Fills `parcel` when it arrives, until parcel_drop(). */
void parcel_expect(struct socket *socket, struct parcel *parcel);
void parcel_drop(struct parcel *parcel);

/* For net/ and checkpoints alone. */

/* Has what a Unix socket without a target writes go to `target`. */
void datagram_aim(struct socket *socket, struct socket *target);

int datagram_prepare(struct socket *socket, int end);
void datagram_ready(struct socket *socket, uint32_t events);
void datagram_detach(struct socket *socket);

/* Queues a message for the guest. -EAGAIN if it has too many. */
int datagram_deliver(struct socket *socket, const struct origin *origin, const void *data,
		     size_t size, const struct rights *rights);
