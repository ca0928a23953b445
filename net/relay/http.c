#include "net/relay/http.h"

#include <ctype.h>
#include <strings.h>

#define DIGITS "0123456789"
#define MAX_DIGITS 18

/* What on_headers_complete() returns for a message that has no body. */
#define SKIP_BODY 1

static int refuse(struct http_reader *reader, const char *fault)
{
	reader->fault = fault;
	return -1;
}

static int yield(struct http_reader *reader, enum http_event event)
{
	reader->event = event;
	http_parser_pause(&reader->parser, 1);
	return 0;
}

static int add_text(struct http_reader *reader, struct buf *text, const char *at, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		if (iscntrl((unsigned char)at[i]) && at[i] != '\t')
			return refuse(reader, "a control character in the head");
	}
	buf_append(text, at, size);
	return 0;
}

static int on_target(http_parser *parser, const char *at, size_t size)
{
	struct http_reader *reader = parser->data;

	if (parser->type == HTTP_REQUEST && memchr(at, '\t', size))
		return refuse(reader, "a tab in the target");
	return add_text(reader, &reader->target, at, size);
}

static void end_field(struct http_reader *reader)
{
	struct buf *fields = &reader->fields;

	if (!reader->in_value)
		return;
	while (isblank((unsigned char)fields->data[fields->length - 1]))
		buf_truncate(fields, fields->length - 1);
	buf_append(fields, "", 1);
	reader->in_value = false;
}

static int on_name(http_parser *parser, const char *at, size_t size)
{
	struct http_reader *reader = parser->data;

	if (memchr(at, ' ', size))
		return refuse(reader, "a space in a header's name");
	end_field(reader);
	return add_text(reader, &reader->fields, at, size);
}

static int on_value(http_parser *parser, const char *at, size_t size)
{
	struct http_reader *reader = parser->data;

	if (!reader->in_value)
		buf_append(&reader->fields, "", 1);
	reader->in_value = true;
	return add_text(reader, &reader->fields, at, size);
}

/* The parser takes any name that starts so for the real one. */
static bool has_lookalike(const struct http_reader *reader, const char *name)
{
	const size_t length = strlen(name);

	for (struct http_field field = { 0 }; http_next_field(reader, &field);) {
		if (strncasecmp(field.name, name, length) == 0 && field.name[length])
			return true;
	}
	return false;
}

/* Works the framing out again from the fields, and requires the parser to agree. */
static int check_framing(struct http_reader *reader)
{
	const http_parser *parser = &reader->parser;
	const char *coding, *length;
	const size_t codings = http_find_field(reader, "Transfer-Encoding", &coding);
	const size_t lengths = http_find_field(reader, "Content-Length", &length);

	if (parser->http_major != 1 || parser->http_minor > 1)
		return refuse(reader, "a version other than HTTP/1.0 and HTTP/1.1");
	if (codings + lengths > 1)
		return refuse(reader, "more than one Content-Length or Transfer-Encoding");
	if (has_lookalike(reader, "Transfer-Encoding"))
		return refuse(reader, "a header that might be taken for Transfer-Encoding");
	if (codings != !!(parser->flags & F_CHUNKED) ||
	    (codings && (strcasecmp(coding, "chunked") || parser->http_minor == 0)))
		return refuse(reader, "a Transfer-Encoding other than HTTP/1.1's chunked");
	if (lengths != !!(parser->flags & F_CONTENTLENGTH) ||
	    (lengths && (!http_take_number(&length, &reader->length) || *length ||
			 reader->length != parser->content_length)))
		return refuse(reader, "a Content-Length that is not a plain number");
	reader->framing = codings ? FRAMING_CHUNKED : lengths ? FRAMING_LENGTH : FRAMING_NONE;
	return 0;
}

static int on_head(http_parser *parser)
{
	struct http_reader *reader = parser->data;
	const unsigned int status = parser->status_code;

	end_field(reader);
	if (check_framing(reader) < 0)
		return -1;
	yield(reader, HTTP_GOT_HEAD);
	if (parser->type == HTTP_RESPONSE &&
	    (reader->answers_head || status < HTTP_STATUS_OK || status == HTTP_STATUS_NO_CONTENT ||
	     status == HTTP_STATUS_NOT_MODIFIED))
		return SKIP_BODY;
	return 0;
}

static int on_body(http_parser *parser, const char *at, size_t size)
{
	struct http_reader *reader = parser->data;

	reader->body = reader_of(at, size);
	return yield(reader, HTTP_GOT_BODY);
}

/* The parser skips a chunk's line ends unseen, so it is stopped after each for a look. */
static int on_chunk_end(http_parser *parser)
{
	struct http_reader *reader = parser->data;

	if (reader->in_last_chunk)
		return 0;
	reader->awaits_crlf = true;
	return yield(reader, HTTP_WANTS_MORE);
}

static int on_chunk_start(http_parser *parser)
{
	struct http_reader *reader = parser->data;

	on_chunk_end(parser);
	reader->in_last_chunk = parser->content_length == 0;
	return 0;
}

static int on_end(http_parser *parser)
{
	end_field(parser->data);
	return yield(parser->data, HTTP_GOT_END);
}

static const http_parser_settings callbacks = {
	.on_url = on_target,
	.on_status = on_target,
	.on_header_field = on_name,
	.on_header_value = on_value,
	.on_headers_complete = on_head,
	.on_body = on_body,
	.on_chunk_header = on_chunk_start,
	.on_chunk_complete = on_chunk_end,
	.on_message_complete = on_end,
};

void http_reader_init(struct http_reader *reader, enum http_parser_type type)
{
	*reader = (struct http_reader){ 0 };
	http_parser_init(&reader->parser, type);
	buf_append(&reader->target, "", 0);
}

void http_reader_free(struct http_reader *reader)
{
	buf_free(&reader->target);
	buf_free(&reader->fields);
}

/* Forgets what the last event offered. */
static void move_on(struct http_reader *reader)
{
	if (reader->event == HTTP_GOT_HEAD || reader->event == HTTP_GOT_END) {
		reader->in_body = reader->event == HTTP_GOT_HEAD;
		reader->in_last_chunk = false;
		buf_truncate(&reader->target, 0);
		buf_truncate(&reader->fields, 0);
	}
	if (reader->event == HTTP_GOT_END)
		http_parser_init(&reader->parser, reader->parser.type);
	reader->event = HTTP_WANTS_MORE;
}

static void check_lines(struct http_reader *reader, const char *taken, size_t size)
{
	const bool strict = !reader->in_body && reader->parser.type == HTTP_REQUEST;

	for (size_t i = strict || size < 2 ? 0 : size - 2; i < size; i++) {
		if (strict && (taken[i] == '\n') != (reader->last[1] == '\r'))
			refuse(reader, "a line that does not end with CR LF");
		if (strict && reader->last[1] == '\n' && isblank((unsigned char)taken[i]))
			refuse(reader, "a folded header");
		reader->last[0] = reader->last[1];
		reader->last[1] = taken[i];
	}
	if (reader->awaits_crlf && memcmp(reader->last, "\r\n", 2))
		refuse(reader, "a chunk that does not end with CR LF");
	reader->awaits_crlf = false;
}

enum http_event http_read(struct http_reader *reader, struct reader *input)
{
	http_parser *parser = &reader->parser;

	move_on(reader);
	parser->data = reader;
	while (!reader->fault && reader->event == HTTP_WANTS_MORE && input->left) {
		http_parser_pause(parser, 0);

		const size_t size =
			http_parser_execute(parser, &callbacks, input->next, input->left);
		const enum http_errno err = HTTP_PARSER_ERRNO(parser);

		if (!reader->fault && err != HPE_OK && err != HPE_PAUSED)
			refuse(reader, http_errno_description(err));
		if (!reader->fault)
			check_lines(reader, reader_bytes(input, size), size);
	}
	return reader->fault ? HTTP_REFUSED : reader->event;
}

bool http_is_in_head(const struct http_reader *reader)
{
	return !reader->in_body && reader->target.length > 0;
}

bool http_next_field(const struct http_reader *reader, struct http_field *field)
{
	const struct buf *fields = &reader->fields;

	if (!fields->length)
		return false;

	const char *end = fields->data + fields->length;
	field->name = field->name ? strchr(field->value, '\0') + 1 : fields->data;
	if (field->name >= end)
		return false;
	field->value = strchr(field->name, '\0') + 1;
	return field->value < end;
}

size_t http_find_field(const struct http_reader *reader, const char *name, const char **value)
{
	const char *last = "";
	size_t count = 0;

	for (struct http_field field = { 0 }; http_next_field(reader, &field);) {
		if (strcasecmp(field.name, name) == 0) {
			last = field.value;
			count++;
		}
	}
	if (value)
		*value = last;
	return count;
}

/* What follows HOST[:PORT] at the start of `text`, or NULL if that names another host. */
static const char *skip_authority(const char *text, const char *host)
{
	const size_t length = strlen(host);
	const bool bracketed = strchr(host, ':');

	if (bracketed && *text++ != '[')
		return NULL;
	if (strncasecmp(text, host, length))
		return NULL;
	text += length;
	if (*text == (bracketed ? ']' : '.'))
		text++;
	else if (bracketed)
		return NULL;
	return *text == ':' ? text + 1 + strspn(text + 1, DIGITS) : text;
}

bool http_names_host(const struct http_reader *reader, const char *host)
{
	const char *value, *target = reader->target.data;

	if (http_find_field(reader, "Host", &value) != 1)
		return false;
	value = skip_authority(value, host);
	if (!value || *value)
		return false;
	if (target[0] == '/' || streq(target, "*"))
		return true;
	target = skip_prefix(target, "http://") ?: skip_prefix(target, "https://");
	target = target ? skip_authority(target, host) : NULL;
	return target && strchr("/?", *target);
}

bool http_take_number(const char **text, uint64_t *number)
{
	const size_t digits = strspn(*text, DIGITS);

	if (digits == 0 || digits > MAX_DIGITS)
		return false;
	*number = strtoull(*text, NULL, 10);
	*text += digits;
	return true;
}
