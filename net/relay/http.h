/*
 * Reads one direction of an HTTP/1 connection as events. The grammar is libhttp-parser's; on top of
 * it, this refuses every message whose end or host two parsers might see differently.
 */
#pragma once

#include "platform/buf.h"

#include <http_parser.h>

enum http_event {
	HTTP_WANTS_MORE, /* the input is used up */
	HTTP_GOT_HEAD,
	HTTP_GOT_BODY,
	HTTP_GOT_END, /* `fields` now holds the trailers */
	HTTP_REFUSED, /* for good; see `fault` */
};

enum http_framing {
	FRAMING_NONE, /* no body in a request; all that follows in a reply */
	FRAMING_LENGTH,
	FRAMING_CHUNKED,
};

struct http_reader {
	/* The head, from HTTP_GOT_HEAD until the next read. Method, status and version are the
	 * parser's. */
	http_parser parser;
	struct buf target; /* or a reply's reason phrase */
	struct buf fields; /* see http_next_field() */
	enum http_framing framing;
	uint64_t length;

	struct reader body; /* of HTTP_GOT_BODY; points into the input */
	const char *fault;
	bool answers_head; /* set by the caller: the reply to come has no body, whatever it says */

	enum http_event event;
	bool in_body, in_value, in_last_chunk, awaits_crlf;
	char last[2];
};

struct http_field {
	const char *name, *value;
};

/* `type` is HTTP_REQUEST or HTTP_RESPONSE. */
void http_reader_init(struct http_reader *reader, enum http_parser_type type);
void http_reader_free(struct http_reader *reader);

/* Takes bytes from `input` up to the next event. A head is at most HTTP_MAX_HEADER_SIZE long. */
enum http_event http_read(struct http_reader *reader, struct reader *input);

/* After HTTP_WANTS_MORE: whether a request's head has got as far as its target, and not ended. */
bool http_is_in_head(const struct http_reader *reader);

/* Steps a zeroed `field` through the headers or trailers. Returns false after the last. */
bool http_next_field(const struct http_reader *reader, struct http_field *field);

/* How many fields have this name. `value`, unless NULL, gets the last one's, or "". */
size_t http_find_field(const struct http_reader *reader, const char *name, const char **value);

/* Whether a request has one Host, and both that and an absolute target name `host`, at any port. */
bool http_names_host(const struct http_reader *reader, const char *host);

/* Takes the decimal number that `*text` starts with. False if there is none, or it is vast. */
bool http_take_number(const char **text, uint64_t *number);
