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
	int64_t idle_since; /* the end of its last request; 0 during one */
	bool evicted;
	bool over_limit;     /* it has no place, unless another gives way */
	atomic_bool trusted; /* a request on it has shown a key or a token */
	_Atomic int64_t deadline;
};

struct connection *connection_open(int fd);
/* Before its descriptor is closed. */
void connection_close(struct connection *connection);

/* It has shown a key or a token. False if it is over the limit, and no idle one can give way. */
bool connection_trust(struct connection *connection);
/* False if it has been given up, so that the client could never learn the outcome. */
bool connection_begin_request(struct connection *connection);
void connection_end_request(struct connection *connection);

/* It is the client's turn, or the server's. */
void connection_await_client(struct connection *connection);
void connection_stop_clock(struct connection *connection);

/* Cuts those whose deadline is at or before `time`. */
void connections_cut(int64_t time);

size_t connections_count(void);
