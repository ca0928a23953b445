/*
 * The inside of a request. libmicrohttpd pushes the body and pulls the reply from the connection's
 * thread, while a handler wants to read and write. So the handler runs in a second thread, and each
 * lends the other its buffer here, and waits until that has been emptied.
 */
#pragma once

#include <pthread.h>

#include "tools/runsbx/strlist.h"
#include "tools/serve/http.h"
#include "tools/serve/token.h"

struct loan {
	const char *data;
	size_t left;
};

struct request {
	/* Fixed before the handler starts. The lists hold a name, its value, the next name... */
	char id[RANDOM_TEXT_SIZE];
	char *method, *path;
	struct strlist headers, query;
	bool has_nul; /* which has cut the path, or a name or a value, short */
	struct connection *connection;
	pthread_t thread;
	bool has_thread;

	/* The router's. */
	const struct http_route *route;
	char *parameter;
	struct sandbox *sandbox;

	/* The handler's, and fixed once `status` is set. */
	struct strlist reply_headers;
	struct buf reply_body;
	bool streams, heard_out;
	uint64_t stream_length;

	/* The connection's. */
	uint64_t drained;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct loan in, out;
	unsigned status; /* 0 until there is a reply */
	bool wants_body, body_ended, handled, aborted, gone;
};

/* The length that the client has declared, 0 for no body, or HTTP_UNKNOWN_LENGTH. */
uint64_t request_body_length(const struct request *request);

/* Whether a proxy could find the end of its body elsewhere, and the rest pass for a request. */
bool request_is_ambiguous(const struct request *request);

/* Moves up to `size` bytes out of one of the request's loans. Call it with the lock held. */
size_t request_take(struct request *request, struct loan *loan, void *data, size_t size);
