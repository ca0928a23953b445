/* From a request to a call of tools/agent/, and from its failure to a reply. */
#pragma once

#include "tools/agent/exec.h"
#include "tools/serve/http.h"

#define MAX_USER_SIZE 256

/* It points into itself, so it is not to be copied. */
struct envd_call {
	struct agent_call agent;
	struct request *request;
	struct buf why;
	json_t *sandbox_env; /* the variables that it was made with */
	/* On monotonic_ns(). The first is the client's Connect-Timeout-Ms, or AGENT_NEVER. */
	int64_t deadline, keepalive_ns;
	uint32_t timeout_ms; /* or 0 */

	struct pollfd hangup;
	char user[MAX_USER_SIZE], label[64];
	const char *labels[2];
};

/*
 * The user is that of the query's `username`, or of a Basic Authorization, or else "user". Where
 * the template names one, it is that one, and a request for another is refused. Has replied if it
 * fails.
 */
int envd_call_begin(struct envd_call *call, struct request *request);

void envd_call_end(struct envd_call *call);
#define autocall __attribute__((cleanup(envd_call_end)))

/* Replies with `why`, and the status that suits `err`. Returns -EIO. */
int envd_fail(struct envd_call *call, int err);

/* Serves a unary call. `act` fills in `reply`, or fails with the cause in the call's `why`. */
int envd_unary(struct request *request,
	       int (*act)(struct envd_call *call, const json_t *body, json_t *reply));

/* The items of a long array, kept as text: values take far more room. */
struct envd_list {
	struct buf *text, *why;
	size_t count;
};

/* As envd_unary(), for a reply that holds nothing but the array `name`. */
int envd_listing(struct request *request, const char *name,
		 int (*act)(struct envd_call *call, const json_t *body, struct envd_list *list));

/* Takes over `item`. -EMSGSIZE once the reply is too long. */
int envd_list_add(struct envd_list *list, json_t *item);

/*
 * Sends a stream: what `next` yields by the deadline that it is given, or `keepalive` in its place.
 * `next` returns 0 with the last message and 1 with any other. Takes over `keepalive`.
 */
int envd_stream(struct envd_call *call,
		int (*next)(struct envd_call *call, void *source, int64_t deadline,
			    json_t **message),
		void *source, json_t *keepalive);

/* Reads the one message of a streaming call. Has replied if it fails. */
int envd_read_message(struct request *request, json_t **message);
