/*
 * How changes (fs/change.h) travel to and from a sentry: a public header.
 *
 * They go in packets over a SOCK_SEQPACKET pair, one way. A regular file's contents go as a
 * descriptor, so the sender copies nothing. The last record says whether the sequence is whole.
 * The receiver trusts no byte and no descriptor.
 */
#pragma once

#include "fs/change.h"
#include "platform/packet.h"

#define TRANSFER_MAX_PACKET (128u << 10)

/* What the receiver may do with a file's descriptor. */
enum contents_kind {
	CONTENTS_NONE,   /* there is none: the file is empty, or is not a regular one */
	CONTENTS_LENT,   /* it may change, so read it now */
	CONTENTS_SHARED, /* nobody will ever write it; it may be open with O_PATH */
	CONTENTS_GIVEN,  /* a memfd that is the receiver's from now on */
};

enum record_type {
	RECORD_CHANGE,
	RECORD_XATTRS, /* part of the next change's; transfer_next() never yields it */
	RECORD_NOTICE, /* `text` tells of something that was left out */
	RECORD_FAILED, /* `text` tells why the sequence ends here, unfinished */
	RECORD_END,
	/* Only on the way: a RECORD_CHANGE whose identity is known, and comes first. */
	RECORD_EXACT_CHANGE,
};

struct record {
	enum record_type type;
	struct change change;
	enum contents_kind contents;
	int fd;           /* -1 with CONTENTS_NONE */
	const char *text; /* may hold any bytes, so escape it */
};

/* One end of a transfer. Zero it and set `socket`, which transfer_free() closes. */
struct transfer {
	int socket;
	/* Records that are yet to be sent, in packets that each follow their length. */
	struct buf queue;
	size_t last_packet;
	/* The packet that is being read, and the attributes that have come for the next change. */
	char *packet;
	struct reader rest;
	struct buf xattrs;
	bool xattrs_used;
	int fds[PACKET_MAX_FDS];
	uint32_t fd_count, fds_taken;
};

int transfer_pair(int ends[2]);
void transfer_free(struct transfer *transfer);

/*
 * Queues a record, and takes over its descriptor, which may instead be put in its place in `fds`
 * before the flush. Not while transfer_is_full().
 */
void transfer_put(struct transfer *transfer, const struct record *record);
bool transfer_is_full(const struct transfer *transfer);

/*
 * Sends the queue without waiting. -EAGAIN until the socket is writable; -ETOOMANYREFS for a
 * moment, while the user has too many descriptors in flight; -EPIPE if the receiver has left.
 */
int transfer_flush(struct transfer *transfer);

/* transfer_put() for a sender that can wait. It flushes what fills up, and after the last record.
 */
int transfer_send(struct transfer *transfer, const struct record *record);

/*
 * Takes the next record without waiting; its strings last until the next call, and its descriptor
 * is the caller's to check and close. -EAGAIN until the socket is readable, -EPIPE if the sender
 * has left, and -EBADMSG unless the record is well formed and free of any change_fault().
 */
int transfer_next(struct transfer *transfer, struct record *record);
