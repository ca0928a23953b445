/*
 * Copies bytes one way without holding up the event loop.
 *
 * O_NONBLOCK belongs to an open file, which the caller's descriptors share with other processes,
 * so it is never set on them, and may be found either way.
 */
#pragma once

#include <poll.h>

#include "platform/util.h"

#define PUMP_CAPACITY (64u << 10)

enum port_kind {
	PORT_PROMPT,   /* a regular file, or a non-blocking descriptor of runsbx's own */
	PORT_SOCKET,   /* takes MSG_DONTWAIT */
	PORT_BLOCKING, /* a terminal or other device: a timer cuts long calls short */
};

struct port {
	int fd;
	enum port_kind kind;
};

/* How much more some pumps may carry between them. */
struct allowance {
	uint64_t left;
	bool exceeded;
};

/* Owns its buffer, but neither descriptor. */
struct pump {
	struct port from, to;
	/* What waits to be written is data[start] up to data[end]. */
	char *data;
	size_t start, end;
	uint64_t delivered;
	int stream; /* the standard one that it carries, for the audit log */
};

struct pump pump_between(struct port from, struct port to, int stream);
void pump_free(struct pump *pump);

static inline bool pump_is_empty(const struct pump *pump)
{
	return pump->start == pump->end;
}

/* Reads once, adding at most `most` bytes. Returns their count, 0 at the end, or -EAGAIN. */
ssize_t pump_fill(struct pump *pump, size_t most);

/* Counts the bytes that wait, once after each fill, and drops those beyond the allowance. */
void pump_charge(struct pump *pump, struct allowance *allowance);

/* Writes once. Returns 0, also where bytes remain, unless the destination has failed. */
int pump_flush(struct pump *pump);

/* A pump takes two slots of a poll() array. */
enum {
	PUMP_FROM,
	PUMP_TO,
	PUMP_SLOTS,
};

/* Asks for room if bytes wait, else for bytes; and always for the destination's hang-up. */
void pump_watch(const struct pump *pump, struct pollfd slots[PUMP_SLOTS]);
