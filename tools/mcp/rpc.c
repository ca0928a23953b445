#include "tools/mcp/rpc.h"

#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

#include "tools/agent/text.h"
#include "tools/runsbx/message.h"

#define CHUNK_BYTES 65536
#define MAX_BATCH 64
#define MAX_COMPLAINT_BYTES 1024
#define ID_KEY "\"id\""
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* A message, or a batch of them, whose replies go out together. */
struct rpc_line {
	json_t *value, *replies;
	bool is_batch;
	size_t holders;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void write_line(const json_t *value)
{
	autobuf struct buf text = { .data = json_dumps(value, JSON_COMPACT | JSON_ENSURE_ASCII) };

	if (!text.data)
		fatal("cannot write a reply; see whether the host ran out of memory");
	/* The NUL makes way for the newline. If the client has gone, the main thread sees that. */
	text.length = strlen(text.data) + 1;
	text.data[text.length - 1] = '\n';
	(void)write_waiting(STDOUT_FILENO, &text);
}

/* Takes over `reply`, which may be NULL. */
static void release(struct rpc_line *line, json_t *reply)
{
	pthread_mutex_lock(&lock);
	if (reply)
		json_array_append_new(line->replies, reply);
	if (--line->holders == 0) {
		if (json_array_size(line->replies) > 0)
			write_line(line->is_batch ? line->replies
						  : json_array_get(line->replies, 0));
		json_decref(line->value);
		json_decref(line->replies);
		free(line);
	}
	pthread_mutex_unlock(&lock);
}

static void conclude(const struct rpc_request *request, const char *key, json_t *value)
{
	autojson json_t *owned = value;

	release(request->line,
		request->id ? json_pack("{sssOsO}", "jsonrpc", "2.0", "id", request->id, key, owned)
			    : NULL);
}

void rpc_reply(const struct rpc_request *request, json_t *result)
{
	conclude(request, "result", result);
}

void rpc_fail(const struct rpc_request *request, enum rpc_error code, const char *format, ...)
{
	char text[MAX_COMPLAINT_BYTES];
	va_list arguments;

	va_start(arguments, format);
	(void)vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	conclude(request, "error",
		 json_pack("{siso}", "code", code, "message", text_json(text, strlen(text))));
}

void rpc_drop(const struct rpc_request *request)
{
	release(request->line, NULL);
}

/* NULL unless it is a string without a NUL. */
static const char *string_at(const json_t *object, const char *key)
{
	const json_t *value = json_object_get(object, key);
	const char *text = json_string_value(value);

	return text && strlen(text) == json_string_length(value) ? text : NULL;
}

static void take_message(struct rpc_line *line, json_t *message,
			 void (*handle)(const struct rpc_request *))
{
	struct rpc_request request = {
		.method = string_at(message, "method"),
		.id = json_object_get(message, "id"),
		.params = json_object_get(message, "params"),
		.line = line,
	};
	const bool has_bad_id =
		request.id && !json_is_string(request.id) && !json_is_integer(request.id);
	const char *fault = NULL;

	if (json_is_null(request.params))
		request.params = NULL;
	if (!streq(string_at(message, "jsonrpc") ?: "", "2.0"))
		fault = "a message must be an object whose \"jsonrpc\" is \"2.0\"";
	else if (!request.method)
		fault = "\"method\" must be a string";
	else if (has_bad_id)
		fault = "\"id\" must be a string or an integer";

	/* This server asks nothing, and an answer to an answer could go back and forth for ever. */
	if (!request.method &&
	    (json_object_get(message, "result") || json_object_get(message, "error"))) {
		rpc_drop(&request);
	} else if (fault) {
		request.id = request.id && !has_bad_id ? request.id : json_null();
		rpc_fail(&request, RPC_INVALID_REQUEST, "%s", fault);
	} else if (request.params && !json_is_object(request.params)) {
		rpc_fail(&request, RPC_INVALID_PARAMS, "\"params\" must be an object");
	} else {
		handle(&request);
	}
}

static struct rpc_request line_as_request(json_t *value, size_t holders)
{
	struct rpc_line *line = xcalloc(1, sizeof(*line));

	*line = (struct rpc_line){ .value = value, .replies = json_array(), .holders = holders };
	return (struct rpc_request){ .id = json_null(), .line = line };
}

/* The key of an id that comes before the parameters, or else at the very end; or NULL. */
static const char *find_id(const char *head, const char *tail)
{
	const char *first = strstr(head, ID_KEY), *params = strstr(head, "\"params\"");

	if (first && params && first < params)
		return first;
	for (const char *key = strstr(tail, ID_KEY); key; key = strstr(key + 1, ID_KEY)) {
		const char *brace = strchr(key, '}');

		if (brace && !brace[1 + strspn(brace + 1, " \t\r")])
			return key;
	}
	return NULL;
}

/* For a line that cannot be parsed. With no id in the refusal, the client would wait in vain. */
static json_t *guess_id(const struct buf *head, const struct buf *tail)
{
	const char *at = find_id(head->data ?: "", tail->data ?: "");

	if (!at)
		return json_null();
	at += strlen(ID_KEY);

	json_t *id =
		json_loads(at + strspn(at, ": \t"), JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, NULL);
	if (json_is_string(id) || json_is_integer(id))
		return id;
	json_decref(id);
	return json_null();
}

/* The line so far. Of one that is too long, only the two ends are kept. */
struct input {
	struct buf head, tail;
	size_t length;
};

static void add_to_line(struct input *input, const char *data, size_t size)
{
	enum {
		KEPT = 512
	};
	struct buf *tail = &input->tail;

	input->length += size;
	if (input->length <= MAX_MESSAGE_BYTES)
		buf_append(&input->head, data, size);
	buf_append(tail, data + size - MIN(size, KEPT), MIN(size, KEPT));
	if (tail->length > KEPT) {
		memmove(tail->data, tail->data + tail->length - KEPT, KEPT);
		buf_truncate(tail, KEPT);
	}
}

static void refuse_line(const struct input *input, enum rpc_error code, const char *cause)
{
	json_t *id = guess_id(&input->head, &input->tail);
	struct rpc_request request = line_as_request(id, 1);

	request.id = id;
	rpc_fail(&request, code, "%s", cause);
}

static void take_value(json_t *value, void (*handle)(const struct rpc_request *))
{
	const size_t count = json_array_size(value);
	const bool is_batch = count > 0 && count <= MAX_BATCH;
	const struct rpc_request whole = line_as_request(value, is_batch ? count : 1);

	whole.line->is_batch = is_batch;
	if (!json_is_array(value))
		take_message(whole.line, value, handle);
	else if (!is_batch)
		rpc_fail(&whole, RPC_INVALID_REQUEST, "a batch must hold 1 to %d messages",
			 MAX_BATCH);
	for (size_t i = 0; is_batch && i < count; i++)
		take_message(whole.line, json_array_get(value, i), handle);
}

static void end_line(struct input *input, void (*handle)(const struct rpc_request *))
{
	const char *whole = input->head.data ?: "";
	const char *text = skip_prefix(whole, BYTE_ORDER_MARK) ?: whole;
	const size_t length = input->head.length - (size_t)(text - whole);
	autobuf struct buf why = { 0 };
	json_error_t error;

	if (input->length > MAX_MESSAGE_BYTES) {
		buf_printf(&why, "the message is longer than %u MiB; send less at a time",
			   MAX_MESSAGE_BYTES >> 20);
		refuse_line(input, RPC_INVALID_REQUEST, why.data);
	} else if (strspn(text, " \t\r") < length) {
		json_t *value = text_parse(text, length, JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);

		if (value) {
			take_value(value, handle);
		} else {
			buf_printf(&why, "the line is not JSON: %s, at byte %d", error.text,
				   error.position);
			refuse_line(input, RPC_PARSE_ERROR, why.data);
		}
	}
	buf_free(&input->head);
	buf_free(&input->tail);
	input->length = 0;
}

/* Returns 0 at the end of the input, or once nobody reads the output. */
static size_t read_input(char *chunk)
{
	for (;;) {
		struct pollfd slots[] = { { .fd = STDIN_FILENO, .events = POLLIN },
					  { .fd = STDOUT_FILENO } };

		if ((poll(slots, ARRAY_SIZE(slots), -1) < 0 && errno != EINTR) || slots[1].revents)
			return 0;

		const ssize_t got = slots[0].revents
					    ? check_long(read(STDIN_FILENO, chunk, CHUNK_BYTES))
					    : -EAGAIN;
		if (got != -EAGAIN && got != -EINTR)
			return (size_t)MAX(got, 0);
	}
}

void rpc_serve(void (*handle)(const struct rpc_request *request))
{
	struct input input = { 0 };
	char chunk[CHUNK_BYTES];

	for (size_t left; (left = read_input(chunk)) > 0;) {
		const char *next = chunk;

		for (const char *end; (end = memchr(next, '\n', left)); next = end + 1) {
			add_to_line(&input, next, (size_t)(end - next));
			end_line(&input, handle);
			left -= (size_t)(end + 1 - next);
		}
		add_to_line(&input, next, left);
	}
	end_line(&input, handle);
}
