/*
 * The Connect protocol, in JSON. A unary call is http_read_json() and http_reply_json(). In a
 * stream every message has a flag byte and a length before it, and a last frame tells the outcome.
 */
#pragma once

#include "tools/serve/http.h"

/* The next message of a request that is a stream, or NULL at its end. Has replied if it fails. */
int connect_read(struct request *request, json_t **message);

/* Adds to a streamed reply, and begins that if need be. Takes over `message`. As http_write(). */
int connect_send(struct request *request, json_t *message);

/* Ends a stream that has gone well. */
int connect_end(struct request *request);

/*
 * Fails a call of either kind, also in the middle of a stream. `code` is Connect's, such as
 * "not_found". The message may hold any bytes. Returns -EIO.
 */
int connect_fail(struct request *request, const char *code, const char *format, ...) PRINTF_LIKE(3);

/* The code that comes nearest to an HTTP status. */
const char *connect_code(enum http_status status);
