/*
 * One request, as its handler sees it. A handler has a thread to itself and may block, so what it
 * shares with others needs a lock. It reads as much of the body as it wants, and then replies once.
 * router.h tells how to add one.
 */
#pragma once

#include <jansson.h>

#include "platform/buf.h"

#define autojson __attribute__((cleanup(json_decrefp)))

#define MAX_JSON_BYTES (4u << 20)
#define MAX_JSON_VALUES 131072
#define REQUEST_ID_HEADER "X-Request-ID"

enum http_status {
	HTTP_OK = 200,
	HTTP_CREATED = 201,
	HTTP_NO_CONTENT = 204,
	HTTP_BAD_REQUEST = 400,
	HTTP_UNAUTHORIZED = 401,
	HTTP_FORBIDDEN = 403,
	HTTP_NOT_FOUND = 404,
	HTTP_BAD_METHOD = 405,
	HTTP_CONFLICT = 409,
	HTTP_TOO_LARGE = 413,
	HTTP_BAD_MEDIA_TYPE = 415,
	HTTP_TOO_MANY = 429,
	HTTP_INTERNAL_ERROR = 500,
	HTTP_NOT_IMPLEMENTED = 501,
	HTTP_BAD_GATEWAY = 502, /* to the SDKs: the sandbox is not running */
	HTTP_UNAVAILABLE = 503,
	HTTP_TIMED_OUT = 504,
	HTTP_NO_SPACE = 507,
};

struct request;

/* These strings last as long as the request. All but the id are the client's, and hostile. */

/* Random, and returned in REQUEST_ID_HEADER. Label what the request runs with request=ID. */
const char *http_id(const struct request *request);
const char *http_method(const struct request *request);
const char *http_path(const struct request *request);
/* The first header of that name in any case, or query value, decoded; or NULL. */
const char *http_header(const struct request *request, const char *name);
const char *http_query(const struct request *request, const char *name);
/* Each header in turn, from index 0; false after the last. */
bool http_header_at(const struct request *request, size_t index, const char **name,
		    const char **value);
/* Every value of that name, with commas between them. */
void http_query_list(const struct request *request, const char *name, struct buf *out);

/* Waits for some of the body. Returns 0 at its end, and -EPIPE if the client has gone or stalls. */
ssize_t http_read(struct request *request, void *data, size_t size);

/*
 * A reply that is made halfway through a body can be sent only at its end, and the client is cut
 * off if that is far. After this, which comes before any reply, the end is waited for.
 */
void http_hear_out(struct request *request);

/* These three have replied with the error if they fail. */
int http_read_all(struct request *request, struct buf *body, size_t limit);
/* An object of at most MAX_JSON_BYTES, with no NUL in any string. An empty body reads as {}. */
int http_read_json(struct request *request, json_t **object);
/* The same, of text that has been read. */
int http_parse_json(struct request *request, const char *text, size_t length, json_t **object);

/* Before the reply. A value with a line break is left out. */
void http_add_header(struct request *request, const char *name, const char *value);

/* A whole reply. These return 0. `type` may be NULL, and `value` is taken over. */
int http_reply(struct request *request, enum http_status status, const char *type, const void *data,
	       size_t size);
int http_reply_json(struct request *request, enum http_status status, json_t *value);
int http_reply_empty(struct request *request); /* 204 */

/*
 * Replies {"code": STATUS, "message": ...}, or on a Connect route as connect_fail() does, with the
 * nearest code. The message may hold any bytes. Aborts a stream that is not Connect's. Returns
 * -EIO.
 */
int http_fail(struct request *request, enum http_status status, const char *format, ...)
	PRINTF_LIKE(3);

/* A streamed reply, which ends when the handler returns. What is left of the body is dropped. */
#define HTTP_UNKNOWN_LENGTH UINT64_MAX
void http_begin(struct request *request, enum http_status status, const char *type,
		uint64_t length);

/* Sends at once, and waits while the client is slow. -EPIPE if it has gone or stalls. */
int http_write(struct request *request, const void *data, size_t size);

/* Breaks the connection, so that the client does not take a part of a stream for the whole. */
void http_abort(struct request *request);

/* Whether a reply has been made or begun. */
bool http_has_replied(const struct request *request);

/*
 * Waits for poll() `events` on `fd`. Returns 0, -ETIMEDOUT, or -EPIPE once the client has gone or
 * the server is stopping. A negative timeout is none.
 */
int http_wait(struct request *request, int fd, short events, int timeout_ms);

/* For a poll() of one's own: this reports POLLRDHUP when http_wait() would fail. Never read it. */
int http_hangup_fd(const struct request *request);

/* A JSON string of any bytes, escaped as by append_escaped(). */
json_t *json_of_text(const char *text);
