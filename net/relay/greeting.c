#include "net/relay/greeting.h"

#include <ctype.h>
#include <strings.h>

#define RECORD_HANDSHAKE 22
#define RECORD_TYPES_FIRST 20
#define RECORD_TYPES_LAST 24
#define CLIENT_HELLO 1
#define VERSION_AND_RANDOM_SIZE 34
#define EXTENSION_SERVER_NAME 0
#define BLANKS " \t\v\f\r\n"

/* Once all greetings together hold this much memory, only small ones may go on. */
#define MAX_HELD_IN_ALL (64 << 20)
#define SMALL_GREETING (16 << 10)

static size_t held_in_all;

static size_t read_number(struct reader *reader, size_t size)
{
	const uint8_t *bytes = reader_bytes(reader, size);
	size_t number = 0;

	for (size_t i = 0; bytes && i < size; i++)
		number = number << 8 | bytes[i];
	return number;
}

/* TLS's vector: a length of `size` bytes, and that many more. */
static struct reader read_vector(struct reader *reader, size_t size)
{
	const size_t length = read_number(reader, size);
	const void *bytes = reader_bytes(reader, length);

	if (reader->failed)
		return (struct reader){ .failed = true };
	return reader_of(bytes, length);
}

/* Every name counts, since servers differ in which they take of several. */
static bool admits_names(struct greeting *greeting, struct reader extension)
{
	struct reader names = read_vector(&extension, 2);

	while (names.left > 0 && !names.failed) {
		reader_bytes(&names, 1);

		const struct reader name = read_vector(&names, 2);

		if (name.failed || !greeting->admits(greeting, name.next, name.left))
			return false;
	}
	return reader_finish(&extension) == 0;
}

static bool admits_hello(struct greeting *greeting, struct reader hello)
{
	reader_bytes(&hello, VERSION_AND_RANDOM_SIZE);
	read_vector(&hello, 1); /* session */
	read_vector(&hello, 2); /* ciphers */
	read_vector(&hello, 1); /* compression */
	if (reader_finish(&hello) == 0)
		return true;

	struct reader extensions = read_vector(&hello, 2);

	while (extensions.left > 0 && !extensions.failed) {
		const size_t type = read_number(&extensions, 2);
		const struct reader extension = read_vector(&extensions, 2);

		if (type == EXTENSION_SERVER_NAME && !admits_names(greeting, extension))
			return false;
	}
	return !extensions.failed && reader_finish(&hello) == 0;
}

static bool is_record_type(uint8_t byte)
{
	return byte >= RECORD_TYPES_FIRST && byte <= RECORD_TYPES_LAST;
}

/*
 * Finds the hello as the most lenient server would: in any number of records, of any version, among
 * records of other types. What no server would take for one is some other protocol.
 */
static enum greeting_state read_records(struct greeting *greeting)
{
	const struct buf *seen = &greeting->seen;

	for (;;) {
		struct reader rest =
			reader_of(seen->data + greeting->scanned, seen->length - greeting->scanned);
		const size_t type = read_number(&rest, 1);

		if (!rest.failed && !is_record_type(type))
			return GREETING_OTHER;
		reader_bytes(&rest, 2);

		const struct reader record = read_vector(&rest, 2);
		if (record.failed)
			return GREETING_TLS;
		greeting->scanned = seen->length - rest.left;
		if (type != RECORD_HANDSHAKE || record.left == 0)
			continue;
		buf_append(&greeting->hello, record.next, record.left);

		struct reader message = reader_of(greeting->hello.data, greeting->hello.length);
		if (read_number(&message, 1) != CLIENT_HELLO)
			return GREETING_OTHER;

		const struct reader hello = read_vector(&message, 3);
		if (!hello.failed)
			return admits_hello(greeting, hello) ? GREETING_OTHER : GREETING_REFUSED;
	}
}

static bool admits_request(struct greeting *greeting)
{
	const struct http_reader *http = greeting->http;
	const char *host, *target = http->target.data ? http->target.data : "";
	const size_t hosts = http_find_field(http, "Host", &host);

	if (hosts > 1 || (hosts == 1 && !greeting->admits(greeting, host, strlen(host))))
		return false;
	if (target[0] == '/' || streq(target, "*"))
		return true;

	const char *scheme_end = strstr(target, "://");
	const char *authority = scheme_end ? scheme_end + strlen("://") : target;

	return greeting->admits(greeting, authority, strcspn(authority, "/?"));
}

static enum greeting_state read_requests(struct greeting *greeting, struct reader *input)
{
	for (;;) {
		switch (http_read(greeting->http, input)) {
		case HTTP_WANTS_MORE:
			/* The parser waits for headers after HTTP/0.9, but a server does not. */
			if (greeting->http->parser.http_major == 0 &&
			    greeting->http->parser.http_minor > 0)
				return GREETING_REFUSED;
			return GREETING_HTTP;
		case HTTP_REFUSED:
			return GREETING_REFUSED;
		case HTTP_GOT_HEAD:
			if (!admits_request(greeting))
				return GREETING_REFUSED;
			greeting->upgrades = greeting->http->parser.upgrade;
			break;
		case HTTP_GOT_END:
			/* If the server declines, what follows is HTTP again. */
			if (greeting->upgrades)
				return GREETING_AWAITED;
			break;
		case HTTP_GOT_BODY:
			break;
		}
	}
}

static bool is_token_byte(uint8_t byte)
{
	return isalnum(byte) || (byte && strchr("!#$%&'*+-.^_`|~", byte));
}

static bool is_method(const char *word, size_t length)
{
#define METHOD_NAME(number, name, text) #text,
	static const char *const methods[] = { HTTP_METHOD_MAP(METHOD_NAME) };
#undef METHOD_NAME

	for (size_t i = 0; i < ARRAY_SIZE(methods); i++) {
		if (strlen(methods[i]) == length && memcmp(word, methods[i], length) == 0)
			return true;
	}
	return false;
}

/* HTTP/0.9 can name a site in its target, and some servers read headers after it all the same. */
static bool is_versionless_request(const char *line, size_t method_length)
{
	const char *target = line + method_length + strspn(line + method_length, BLANKS);
	const char *after = target + strcspn(target, BLANKS);
	const bool absolute = skip_prefix(target + strcspn(target, ": "), "://");

	if (absolute && strncasecmp(line, "GET", strlen("GET")) == 0)
		return true;
	return (absolute || target[0] == '/') && !after[strspn(after, BLANKS)] &&
	       is_method(line, method_length);
}

static enum greeting_state begin_http(struct greeting *greeting)
{
	const struct buf *line = &greeting->seen;
	bool has_version = false;

	/* Servers are lenient, so whatever mentions a version counts as a request. */
	for (size_t i = 1; i < line->length && !has_version; i++)
		has_version = strncasecmp(line->data + i, "HTTP/", strlen("HTTP/")) == 0;
	if (!has_version && is_versionless_request(line->data, greeting->scanned))
		return GREETING_REFUSED;
	if (!has_version)
		return GREETING_OTHER;
	if (streq(line->data, "PRI * HTTP/2.0\r\n"))
		return greeting->refuses_http2 ? GREETING_REFUSED : GREETING_OTHER;

	struct reader input = reader_of(line->data, line->length);

	greeting->http = xcalloc(1, sizeof(*greeting->http));
	http_reader_init(greeting->http, HTTP_REQUEST);
	greeting->upgrades = false;
	return read_requests(greeting, &input);
}

static enum greeting_state read_first_line(struct greeting *greeting, struct reader *input)
{
	struct buf *line = &greeting->seen;
	const char *newline = memchr(input->next, '\n', input->left);
	const size_t size = newline ? (size_t)(newline + 1 - input->next) : input->left;

	buf_append(line, reader_bytes(input, size), size);
	while (is_token_byte(line->data[greeting->scanned]))
		greeting->scanned++;
	if (greeting->scanned < line->length && !isspace((uint8_t)line->data[greeting->scanned]))
		return GREETING_OTHER;
	if (line->length > MAX_GREETING)
		/* No server takes a method of this length, but some take such a target. */
		return greeting->scanned > MAX_GREETING / 2 ? GREETING_OTHER : GREETING_REFUSED;
	return newline ? begin_http(greeting) : GREETING_FIRST_LINE;
}

static enum greeting_state begin(struct greeting *greeting, struct reader *input)
{
	const uint8_t first = input->next[0];

	greeting_free(greeting);
	if (isspace(first)) {
		reader_bytes(input, 1);
		return GREETING_AWAITED;
	}
	if (is_record_type(first))
		return GREETING_TLS;
	return is_token_byte(first) ? GREETING_FIRST_LINE : GREETING_OTHER;
}

static enum greeting_state read_tls(struct greeting *greeting, struct reader *input)
{
	const size_t size = MIN(input->left, MAX_GREETING - greeting->seen.length);

	if (size == 0)
		return GREETING_REFUSED;
	buf_append(&greeting->seen, reader_bytes(input, size), size);
	return read_records(greeting);
}

/* Returns false if the greeting holds more than its share. */
static bool count_memory(struct greeting *greeting)
{
	const struct http_reader *http = greeting->http;

	held_in_all -= greeting->held;
	greeting->held = greeting->seen.capacity + greeting->hello.capacity +
			 (http ? http->target.capacity + http->fields.capacity : 0);
	held_in_all += greeting->held;
	return greeting->held <= SMALL_GREETING || held_in_all <= MAX_HELD_IN_ALL;
}

bool greeting_feed(struct greeting *greeting, const void *data, size_t size)
{
	struct reader input = reader_of(data, size);

	while (input.left > 0 && greeting->state < GREETING_OTHER) {
		if (greeting->state == GREETING_AWAITED)
			greeting->state = begin(greeting, &input);
		else if (greeting->state == GREETING_TLS)
			greeting->state = read_tls(greeting, &input);
		else if (greeting->state == GREETING_FIRST_LINE)
			greeting->state = read_first_line(greeting, &input);
		else
			greeting->state = read_requests(greeting, &input);
	}
	if (greeting->state < GREETING_OTHER && !count_memory(greeting))
		greeting->state = GREETING_REFUSED;
	if (greeting->state >= GREETING_OTHER)
		greeting_free(greeting);
	return greeting->state != GREETING_REFUSED;
}

bool greeting_end(struct greeting *greeting)
{
	if (greeting->state == GREETING_FIRST_LINE)
		greeting_feed(greeting, "\n", 1);
	if (greeting->state == GREETING_HTTP && http_is_in_head(greeting->http))
		greeting->state = GREETING_REFUSED;
	return greeting->state != GREETING_REFUSED;
}

void greeting_free(struct greeting *greeting)
{
	buf_free(&greeting->seen);
	buf_free(&greeting->hello);
	greeting->scanned = 0;
	if (greeting->http)
		http_reader_free(greeting->http);
	free(take_ptr(&greeting->http));
	count_memory(greeting);
}
