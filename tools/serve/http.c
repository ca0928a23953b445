#include "tools/serve/http.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

#include "tools/agent/text.h"
#include "tools/runsbx/message.h"
#include "tools/serve/connect.h"
#include "tools/serve/connection.h"
#include "tools/serve/lock.h"
#include "tools/serve/request.h"
#include "tools/serve/router.h"

#define READ_SIZE 16384
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

const char *http_id(const struct request *request)
{
	return request->id;
}

const char *http_method(const struct request *request)
{
	return request->method;
}

const char *http_path(const struct request *request)
{
	return request->path;
}

static const char *look_up(const struct strlist *pairs, const char *name,
			   int (*compare)(const char *, const char *))
{
	for (size_t i = 0; i < pairs->count; i += 2) {
		if (compare(pairs->items[i], name) == 0)
			return pairs->items[i + 1];
	}
	return NULL;
}

const char *http_header(const struct request *request, const char *name)
{
	return look_up(&request->headers, name, strcasecmp);
}

bool http_header_at(const struct request *request, size_t index, const char **name,
		    const char **value)
{
	if (index >= request->headers.count / 2)
		return false;
	*name = request->headers.items[2 * index];
	*value = request->headers.items[2 * index + 1];
	return true;
}

const char *http_query(const struct request *request, const char *name)
{
	return look_up(&request->query, name, strcmp);
}

void http_query_list(const struct request *request, const char *name, struct buf *out)
{
	for (size_t i = 0; i < request->query.count; i += 2) {
		if (streq(request->query.items[i], name))
			buf_printf(out, "%s%s", out->length ? "," : "",
				   request->query.items[i + 1]);
	}
}

uint64_t request_body_length(const struct request *request)
{
	const char *length = http_header(request, "Content-Length");

	if (http_header(request, "Transfer-Encoding"))
		return HTTP_UNKNOWN_LENGTH;
	return length ? strtoull(length, NULL, 10) : 0;
}

bool request_is_ambiguous(const struct request *request)
{
	const char *coding = http_header(request, "Transfer-Encoding");
	const char *name, *value;
	size_t framings = 0;

	for (size_t i = 0; http_header_at(request, i, &name, &value); i++)
		framings += strcasecmp(name, "Content-Length") == 0 ||
			    strcasecmp(name, "Transfer-Encoding") == 0;
	return framings > 1 || (coding && strcasecmp(coding, "chunked") != 0);
}

size_t request_take(struct request *request, struct loan *loan, void *data, size_t size)
{
	size = MIN(size, loan->left);
	memcpy(data, loan->data, size);
	loan->data += size;
	loan->left -= size;
	if (loan->left == 0)
		pthread_cond_broadcast(&request->changed);
	return size;
}

ssize_t http_read(struct request *request, void *data, size_t size)
{
	HOLD(&request->lock);

	if (!request->wants_body) {
		request->wants_body = true;
		pthread_cond_broadcast(&request->changed);
	}
	while (!request->in.left && !request->body_ended && !request->gone)
		pthread_cond_wait(&request->changed, &request->lock);
	if (request->in.left)
		return (ssize_t)request_take(request, &request->in, data, size);
	return request->body_ended ? 0 : -EPIPE;
}

void http_hear_out(struct request *request)
{
	request->heard_out = true;
}

int http_read_all(struct request *request, struct buf *body, size_t limit)
{
	const uint64_t declared = request_body_length(request);
	bool fits = declared == HTTP_UNKNOWN_LENGTH || declared <= limit;
	char piece[READ_SIZE];

	buf_extend(body, 0);
	while (fits) {
		const ssize_t size = http_read(request, piece, sizeof(piece));

		if (size < 0)
			return http_fail(request, HTTP_BAD_REQUEST, "the body was cut short");
		if (size == 0)
			return 0;
		buf_append(body, piece, (size_t)size);
		fits = body->length <= limit;
	}
	return http_fail(request, HTTP_TOO_LARGE, "the body is over the limit of %zu bytes", limit);
}

/* Roughly: a value takes a hundred bytes once it is parsed, and may take two before. */
static size_t count_values(const char *text, size_t length)
{
	bool quoted = false;
	size_t count = 0;

	for (size_t i = 0; i < length; i++) {
		if (quoted && text[i] == '\\')
			i++;
		else if (text[i] == '"')
			quoted = !quoted;
		else if (!quoted)
			count += text[i] == ',' || text[i] == '[' || text[i] == '{';
	}
	return count;
}

int http_parse_json(struct request *request, const char *text, size_t length, json_t **object)
{
	json_error_t error;

	if (count_values(text, length) > MAX_JSON_VALUES)
		return http_fail(request, HTTP_TOO_LARGE, "the body is over the limit of %d values",
				 MAX_JSON_VALUES);

	autojson json_t *value = text_parse(text, length, JSON_DECODE_ANY, &error);
	if (!value && json_error_code(&error) == json_error_null_character)
		return http_fail(request, HTTP_BAD_REQUEST, "a string in the body holds a NUL");
	if (!value)
		return http_fail(request, HTTP_BAD_REQUEST, "the body is not JSON: %s, at byte %d",
				 error.text, error.position);
	if (!json_is_object(value))
		return http_fail(request, HTTP_BAD_REQUEST, "the body must be a JSON object");
	*object = take_ptr(&value);
	return 0;
}

int http_read_json(struct request *request, json_t **object)
{
	autobuf struct buf body = { 0 };
	const int err = http_read_all(request, &body, MAX_JSON_BYTES);

	if (err < 0)
		return err;
	if (!body.length)
		buf_printf(&body, "{}");

	const char *text = skip_prefix(body.data, BYTE_ORDER_MARK) ?: body.data;
	return http_parse_json(request, text, body.length - (size_t)(text - body.data), object);
}

bool http_has_replied(const struct request *request)
{
	return request->status != 0;
}

void http_add_header(struct request *request, const char *name, const char *value)
{
	if (http_has_replied(request) || strpbrk(value, "\r\n"))
		return;
	strlist_add(&request->reply_headers, xstrdup(name));
	strlist_add(&request->reply_headers, xstrdup(value));
}

static void hand_over(struct request *request, enum http_status status, const char *type)
{
	if (type)
		http_add_header(request, "Content-Type", type);
	if (!connection_may_stay(request->connection))
		http_add_header(request, "Connection", "close");

	HOLD(&request->lock);
	request->status = status;
	pthread_cond_broadcast(&request->changed);
}

int http_reply(struct request *request, enum http_status status, const char *type, const void *data,
	       size_t size)
{
	if (http_has_replied(request))
		return 0;
	if (size)
		buf_append(&request->reply_body, data, size);
	hand_over(request, status, type);
	return 0;
}

int http_reply_json(struct request *request, enum http_status status, json_t *value)
{
	autojson json_t *owned = value;
	autofree char *text = json_dumps(owned, JSON_COMPACT | JSON_ENCODE_ANY);
	static const char failure[] = "{\"code\":500,\"message\":\"the reply is not UTF-8\"}";

	if (!text)
		return http_reply(request, HTTP_INTERNAL_ERROR, "application/json", failure,
				  strlen(failure));
	return http_reply(request, status, "application/json", text, strlen(text));
}

int http_reply_empty(struct request *request)
{
	return http_reply(request, HTTP_NO_CONTENT, NULL, NULL, 0);
}

json_t *json_of_text(const char *text)
{
	autobuf struct buf escaped = { 0 };

	append_escaped(&escaped, text);
	return json_string(escaped.data ?: "");
}

int http_fail(struct request *request, enum http_status status, const char *format, ...)
{
	autofree char *message = NULL;
	va_list arguments;

	va_start(arguments, format);
	if (vasprintf(&message, format, arguments) < 0)
		fatal("out of memory");
	va_end(arguments);

	if (request->route && request->route->connect)
		return connect_fail(request, connect_code(status), "%s", message);
	if (request->streams)
		http_abort(request);
	else
		http_reply_json(
			request, status,
			json_pack("{si so}", "code", status, "message", json_of_text(message)));
	return -EIO;
}

void http_begin(struct request *request, enum http_status status, const char *type, uint64_t length)
{
	if (http_has_replied(request))
		return;
	request->streams = true;
	request->stream_length = length;
	/* Or nginx would hold the pieces back. */
	http_add_header(request, "X-Accel-Buffering", "no");
	hand_over(request, status, type);
}

int http_write(struct request *request, const void *data, size_t size)
{
	HOLD(&request->lock);

	if (!request->streams || request->aborted)
		return -EPIPE;
	request->out = (struct loan){ data, size };
	pthread_cond_broadcast(&request->changed);
	while (request->out.left && !request->gone)
		pthread_cond_wait(&request->changed, &request->lock);

	const bool sent = request->out.left == 0;
	request->out = (struct loan){ 0 };
	return sent ? 0 : -EPIPE;
}

void http_abort(struct request *request)
{
	HOLD(&request->lock);

	request->aborted = true;
	pthread_cond_broadcast(&request->changed);
}

int http_hangup_fd(const struct request *request)
{
	return request->connection->fd;
}

int http_wait(struct request *request, int fd, short events, int timeout_ms)
{
	struct pollfd slots[] = {
		{ .fd = http_hangup_fd(request), .events = POLLRDHUP },
		{ .fd = fd, .events = events },
	};
	const int ready =
		check((int)TEMP_FAILURE_RETRY(poll(slots, ARRAY_SIZE(slots), timeout_ms)));

	if (ready <= 0)
		return ready < 0 ? ready : -ETIMEDOUT;
	return slots[0].revents ? -EPIPE : 0;
}
