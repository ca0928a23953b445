/*
 * Requests to a live sandbox. A connection carries one request and its answers, in the frames of
 * sentry/control.h. It comes from client_connect(), or for one's own sentry from child_connect().
 */
#pragma once

#include "sentry/control.h"

/* Returns a connection; -ENOENT, with "not found" in `why`, if there is no such sandbox. */
int client_connect(const char *id, struct buf *why);

/*
 * Waits for the next answer, which replaces what `answer` held. Fails with -EREMOTEIO at a
 * CONTROL_FAILED, and with -EPIPE if the sandbox ends first.
 */
int client_await(int connection, struct control_message *answer, struct buf *why);

/* Sends a request, and waits for its first answer. `payload` may be NULL. */
int client_ask(int connection, enum control_type type, const struct buf *payload, const int *fds,
	       uint32_t fd_count, struct control_message *answer, struct buf *why);

/* As control_receive(), but waits: until `deadline` on monotonic_ns() at most, then -ETIMEDOUT. */
int client_receive(int connection, struct control_message *answer, int64_t deadline);

/* Says that an answer was not what the request calls for, and returns -EBADMSG. */
int client_misunderstood(struct buf *why);

#define automessage __attribute__((cleanup(control_message_reset)))
