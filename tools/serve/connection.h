/*
 * The clients' connections, and the one clock against slow ones: whenever the server waits for a
 * client, its connection has a deadline, at which it is cut.
 */
#pragma once

#include <stdatomic.h>

#include "platform/list.h"

/* For TLS and a request's headers, in all; and for the rest of a body that nobody wants. */
#define STRANGER_PATIENCE_NS (10 * NS_PER_SEC)
/* Once a key or a token was shown: for the next request, and for each piece of a body or a reply.
 */
#define CLIENT_PATIENCE_NS (75 * NS_PER_SEC)

struct connection {
	struct list link;
	int fd;
	int64_t opened;
	bool evicted;
	bool over_limit;     /* it is there only to be told so */
	atomic_bool trusted; /* a request on it has shown a key or a token */
	bool target_has_nul; /* that of the request which is being read */
	_Atomic int64_t deadline;
};

struct connection *connection_open(int fd);
/* Before its descriptor is closed. */
void connection_close(struct connection *connection);

/*
 * Whether it may stay open for another request. Only a key or a token earns that, and idle ones
 * never hold more than half of the places, so no client's pool keeps the others out.
 */
bool connection_may_stay(const struct connection *connection);

/* It is the client's turn, or the server's. */
void connection_await_client(struct connection *connection);
void connection_stop_clock(struct connection *connection);

/* Cuts those whose deadline is at or before `time`. */
void connections_cut(int64_t time);

size_t connections_count(void);
