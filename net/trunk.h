/*
 * Messages to and from the relay, which has one trunk to runsbx and one to the sentry. A trunk is
 * a seqpacket pair. A message is a type, fields as platform/buf.h writes them, and at most one
 * descriptor. Nobody trusts what arrives.
 */
#pragma once

#include "net/address.h"
#include "platform/buf.h"
#include "platform/loop.h"

/* Room for the largest UDP datagram and its addresses. */
#define TRUNK_MAX_MESSAGE (68 << 10)

/* The sentry numbers the connections that guests make, and the relay those with this bit. */
#define INCOMING_ID (1ULL << 63)

enum trunk_type {
	/* From runsbx to the relay. See net/settings.h. */
	TRUNK_CONFIGURE = 1, /* with a memfd of settings */
	TRUNK_APPROVALS,     /* with a listening socket, whose clients are trunks too */
	TRUNK_START,         /* with the relay's end of the sentry's trunk */
	/* From the relay to runsbx: the answer to START. */
	TRUNK_READY,
	TRUNK_FAILED, /* string: cause and remedy */

	/* Between the relay and whoever answers for --ask-net. See net/request.h. */
	TRUNK_LIST,     /* asks for a REQUEST for each that waits, and then DONE */
	TRUNK_REQUEST,  /* struct net_request; runsbx gets one unasked */
	TRUNK_ANSWER,   /* u32 number, u32 enum net_answer; DONE follows, except to runsbx */
	TRUNK_DONE,     /* u32 errno */
	TRUNK_ANSWERED, /* to runsbx: u32 number of a request that waits no more */

	/* From the sentry to the relay. */
	TRUNK_CONNECT, /* u64 id, endpoint */
	TRUNK_ATTACH,  /* u64 id, u32 whether a marker leads; with the wire to the guest */
	TRUNK_CANCEL,  /* u64 id, in place of ATTACH */
	/* From the relay to the sentry. */
	TRUNK_CONNECTED, /* u64 id, u32 errno */
	TRUNK_INCOMING,  /* u64 id, u32 port: somebody has connected to a published port */
	TRUNK_DENIED,    /* strings: a refused destination, then struct refusal_ground */
	TRUNK_REFUSED,   /* flow of a datagram that went nowhere */
	/* Both ways. */
	TRUNK_DATAGRAM, /* flow, then the data */

	/* Only where there is an audit log. */
	TRUNK_AUDIT,  /* from runsbx, before START: with the socket for the relay's records */
	TRUNK_SENDER, /* from the sentry: u64 job, u32 pid; whose the next connections and data are
		       */

	/* See net/stand_ins.h. */
	TRUNK_STAND_IN,  /* from the relay, before the answer that has it: struct stand_in */
	TRUNK_STAND_INS, /* from the sentry: with a memfd of them, oldest first */

	TRUNK_NARROW, /* from runsbx: a string, for narrowing_set(); answered by DONE */
	TRUNK_TALLY,  /* from runsbx; the answer has u64 passages_made() and passages_open() */
};

struct trunk_message {
	enum trunk_type type; /* not checked */
	struct reader fields; /* valid until the next message is received */
	int fd;               /* or -1 */
};

/* Sends at once. `fields` may be NULL, and `fd` -1. `flags` are those of sendmsg(). */
int trunk_send(int socket, enum trunk_type type, const struct buf *fields, int fd, int flags);

/* The caller closes `message->fd`. -EPIPE at the end. `flags` are those of recvmsg(). */
int trunk_receive(int socket, struct trunk_message *message, int flags);

/* A trunk on the event loop. Set `watch.fd` and the callbacks, and zero the rest. */
struct trunk {
	struct watch watch;
	/* May take_fd() the descriptor. An error ends the trunk. */
	int (*receive)(struct trunk *trunk, struct trunk_message *message);
	/* Called once it has been closed, and may free it. */
	void (*ended)(struct trunk *trunk, int err);

	struct list outbox;
	size_t backlog;
	struct timer retry;
};

int trunk_start(struct trunk *trunk);

/* Handles all that has arrived, without waiting for the loop. */
void trunk_catch_up(struct trunk *trunk);

/*
 * Sends, or queues for later, and takes over `fd`. A trunk that has ended drops the message, and
 * one whose other side leaves too much unread ends. Calls no callback.
 */
void trunk_post(struct trunk *trunk, enum trunk_type type, const struct buf *fields, int fd);

/* Whether so much is queued that messages which may be lost should be. */
bool trunk_is_congested(const struct trunk *trunk);

/* Posts TRUNK_DATAGRAM or TRUNK_REFUSED, unless the trunk is congested. */
void trunk_post_datagram(struct trunk *trunk, enum trunk_type type, const struct flow *flow,
			 const void *data, size_t size);

void buf_put_endpoint(struct buf *buf, const struct endpoint *endpoint);
struct endpoint reader_endpoint(struct reader *reader);
struct flow reader_flow(struct reader *reader);
