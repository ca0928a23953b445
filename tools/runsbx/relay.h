/*
 * Copies bytes one way without holding up the event loop.
 *
 * O_NONBLOCK belongs to an open file, which the caller's descriptors share with other processes,
 * so it is never set on them, and may be found either way.
 */
#pragma once

#include <poll.h>

#include "platform/util.h"

#define RELAY_CAPACITY (64u << 10)

enum port_kind {
	PORT_PROMPT,   /* a regular file, or a non-blocking descriptor of runsbx's own */
	PORT_SOCKET,   /* takes MSG_DONTWAIT */
	PORT_BLOCKING, /* a terminal or other device: a timer cuts long calls short */
};

struct port {
	int fd;
	enum port_kind kind;
};

/* How much more some relays may carry between them. */
struct allowance {
	uint64_t left;
	bool exceeded;
};

/* Owns its buffer, but neither descriptor. */
struct relay {
	struct port from, to;
	/* What waits to be written is data[start] up to data[end]. */
	char *data;
	size_t start, end;
	uint64_t delivered;
};

struct relay relay_between(struct port from, struct port to);
void relay_free(struct relay *relay);

static inline bool relay_is_empty(const struct relay *relay)
{
	return relay->start == relay->end;
}

/* Reads once, adding at most `most` bytes. Returns their count, 0 at the end, or -EAGAIN. */
ssize_t relay_fill(struct relay *relay, size_t most);

/* Counts the bytes that wait, once after each fill, and drops those beyond the allowance. */
void relay_charge(struct relay *relay, struct allowance *allowance);

/* Writes once. Returns 0, also where bytes remain, unless the destination has failed. */
int relay_flush(struct relay *relay);

/* A relay takes two slots of a poll() array. */
enum {
	RELAY_FROM,
	RELAY_TO,
	RELAY_SLOTS,
};

/* Asks for room if bytes wait, else for bytes; and always for the destination's hang-up. */
void relay_watch(const struct relay *relay, struct pollfd slots[RELAY_SLOTS]);
