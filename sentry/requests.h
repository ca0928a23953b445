/*
 * Requests that come on connections of their own, which runsbx hands over with CONTROL_CONNECT.
 * requests.c has their table.
 */
#pragma once

#include "platform/loop.h"
#include "sentry/control.h"

struct request {
	/* Its descriptor is the connection. */
	struct watch watch;
	struct control_message message;
	/*
	 * For a handler that ends the request later; `state` is its own. `heard` gets each further
	 * message, and NULL if the client hangs up or sends nonsense, after which the request is
	 * freed. It must not end the request itself. Without it, the connection is not watched.
	 */
	void (*heard)(struct request *request, struct control_message *message);
	void *state;

	/* The rest is private. */
	struct control_message incoming;
};

/*
 * A message whose descriptor finds no room breaks the control socket. So one is held in reserve:
 * taken after each read of that socket, and let go before the next. Returns whether it is held.
 */
bool requests_reserve(bool hold);

/* Takes over `connection`. */
void requests_accept(int connection);

/* Sends an answer that is not the last. It must be small: one that would have to wait is lost. */
void request_reply(struct request *request, enum control_type type, const struct buf *payload,
		   const int *fds, uint32_t fd_count);

/* Each of these ends the request and frees it: silently, with a last answer, or with FAILED. */
void request_end(struct request *request);
void request_answer(struct request *request, enum control_type type, const struct buf *payload);
void request_fail(struct request *request, enum exit_status status, const char *format, ...)
	PRINTF_LIKE(3);
