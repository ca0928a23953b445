/* The rewriter's half that runs from the guest to the server. */
#include "net/relay/base64.h"
#include "net/relay/rewrite_internal.h"

/* With the values put in. */
#define MAX_HEAD_SIZE (256u << 10)

#define BASIC "Basic "

/* Adds `text` with values for placeholders, until `out` is too long. Returns whether it had any. */
static bool put_swapped(struct buf *out, const char *text, struct loan *loan)
{
	bool swapped = false;

	for (const char *at;
	     out->length <= MAX_HEAD_SIZE && (at = strstr(text, PLACEHOLDER_PREFIX));) {
		const char *value = PLACEHOLDER_PREFIX, *rest = at + strlen(PLACEHOLDER_PREFIX);

		for (size_t i = 0; i < loan->swap_count; i++) {
			const char *after = skip_prefix(at, loan->swaps[i].placeholder);

			if (after) {
				value = loan->swaps[i].value;
				rest = after;
				swapped = loan->swaps[i].used = true;
			}
		}
		buf_printf(out, "%.*s%s", (int)(at - text), text, value);
		text = rest;
	}
	buf_printf(out, "%s", text);
	return swapped;
}

/* Adds nothing unless `text` is Basic authentication with a placeholder in it. */
static bool put_swapped_basic(struct buf *out, const char *text, struct loan *loan,
			      struct mask *mask)
{
	autobuf struct buf plain = { 0 };
	autobuf struct buf swapped = { 0 };

	if (strncasecmp(text, BASIC, strlen(BASIC)))
		return false;
	text += strlen(BASIC);
	if (base64_decode(&plain, text + strspn(text, " ")) < 0 ||
	    strlen(plain.data) != plain.length || !put_swapped(&swapped, plain.data, loan))
		return false;
	buf_printf(out, BASIC);

	const size_t start = out->length;
	base64_encode(out, swapped.data, swapped.length, BASE64_PADDED);
	/* The value's own spellings miss the characters that it shares with its neighbours. */
	if (mask)
		mask_add(mask, out->data + start);
	return true;
}

/* Returns whether the header carries a secret. */
static bool put_header(struct buf *head, const struct http_field *field, struct loan *loan,
		       struct mask *mask)
{
	buf_printf(head, "%s: ", field->name);

	const bool carries = put_swapped_basic(head, field->value, loan, mask) ||
			     put_swapped(head, field->value, loan);
	buf_printf(head, "\r\n");
	return carries;
}

static bool is_byte_range(const struct http_field *field)
{
	return field_is(field, "Range") && strcasestr(field->value, "bytes");
}

/* Fields that would make a reply unreadable to the mask, or that the rewriter writes itself. */
static bool is_withheld(const struct http_field *field)
{
	return field_is_framing(field) || is_byte_range(field) || field_is(field, "Host") ||
	       field_is(field, "Accept-Encoding") || field_is(field, "HTTP2-Settings") ||
	       field_is(field, "Sec-WebSocket-Extensions") || field_is(field, IDENTITY_HEADER) ||
	       (field_is(field, "TE") && strcasecmp(field->value, "trailers"));
}

static void put_headers(struct rewriter *rewriter, struct loan *loan, struct buf *head)
{
	struct exchange *exchange = &rewriter->exchange;
	bool authorized = false;

	for (struct http_field field = { 0 }; http_next_field(&rewriter->requests, &field);) {
		if (is_withheld(&field))
			continue;

		/* Only one header adds to the mask, so that a guest cannot make masking slow. */
		const bool authorizes = field_is(&field, "Authorization");
		const size_t start = head->length;

		if (put_header(head, &field, loan,
			       authorizes && !authorized ? &exchange->mask : NULL)) {
			exchange->carries = true;
			authorized |= authorizes;
		} else if (authorizes && loan->token) {
			buf_truncate(head, start);
		}
	}
	if (loan->token)
		buf_printf(head, "%s: Bearer %s\r\n",
			   authorized ? IDENTITY_HEADER : "Authorization", loan->token);
}

static void put_head(struct rewriter *rewriter, struct loan *loan, struct buf *head)
{
	const struct http_reader *request = &rewriter->requests;
	const http_parser *parser = &request->parser;
	struct exchange *exchange = &rewriter->exchange;
	const char *host, *upgrade, *range;

	http_find_field(request, "Host", &host);
	http_find_field(request, "Upgrade", &upgrade);
	http_find_field(request, "Range", &range);
	exchange->old_guest = parser->http_minor == 0;
	exchange->closes = !http_should_keep_alive(parser);
	exchange->upgrades = parser->upgrade && parser->method == HTTP_GET &&
			     request->framing == FRAMING_NONE && !strcasecmp(upgrade, "websocket");

	buf_printf(head, "%s %s HTTP/1.%u\r\nHost: %s\r\n", http_method_str(parser->method),
		   request->target.data, parser->http_minor, host);
	put_headers(rewriter, loan, head);
	/* A server that gets no range sends everything, as it always may. */
	exchange->ranged = parser->method == HTTP_GET &&
			   span_widen(&exchange->span, range, exchange->mask.longest, head);
	put_framing(head, request->framing, request->length);
	if (exchange->upgrades)
		buf_printf(head, "Connection: Upgrade\r\nUpgrade: websocket\r\n");
	else if (exchange->closes || exchange->old_guest)
		buf_printf(head, "Connection: %s\r\n", exchange->closes ? "close" : "keep-alive");
	buf_printf(head, "Accept-Encoding: identity\r\n\r\n");
}

static void report_uses(const struct rewriter *rewriter, const struct loan *loan)
{
	struct lender *lender = rewriter->lender;
	const char *method = http_method_str(rewriter->requests.parser.method);
	const char *target = rewriter->requests.target.data;

	if (!lender->used)
		return;
	for (size_t i = 0; i < loan->swap_count; i++) {
		if (loan->swaps[i].used)
			lender->used(lender, loan->swaps[i].name, method, target);
	}
	if (loan->token)
		lender->used(lender, loan->identity, method, target);
}

static void send_head(struct rewriter *rewriter)
{
	struct exchange *exchange = &rewriter->exchange;
	struct loan loan = { 0 };
	autobuf struct buf head = { 0 };
	autobuf struct buf why = { 0 };
	int err = rewriter->lender->lend(rewriter->lender, &loan, &exchange->mask, &why);

	if (err == -EAGAIN)
		return;
	if (err < 0) {
		rewriter_refuse(rewriter, HTTP_STATUS_BAD_GATEWAY, "%s", why.data);
		return;
	}
	put_head(rewriter, &loan, &head);
	if (head.length > MAX_HEAD_SIZE) {
		rewriter_refuse(rewriter, HTTP_STATUS_REQUEST_HEADER_FIELDS_TOO_LARGE,
				"the headers hold too many placeholders");
		return;
	}
	report_uses(rewriter, &loan);
	buf_append(&rewriter->to_server, head.data, head.length);
	rewriter->replies.answers_head = rewriter->requests.parser.method == HTTP_HEAD;
	exchange->request = REQUEST_IN_BODY;
	exchange->reply = REPLY_AWAITED;
}

static void check_head(struct rewriter *rewriter)
{
	const enum http_method method = rewriter->requests.parser.method;

	/* One leads to other hosts, and the other exists to echo headers. */
	if (method == HTTP_CONNECT || method == HTTP_TRACE)
		rewriter_refuse(rewriter, HTTP_STATUS_METHOD_NOT_ALLOWED,
				"%s is not sent to a secret's host", http_method_str(method));
	else if (!http_names_host(&rewriter->requests, rewriter->host))
		rewriter_refuse(rewriter, HTTP_STATUS_MISDIRECTED_REQUEST,
				"a request on this connection needs one Host header, for %s",
				rewriter->host);
	else
		rewriter->exchange.request = REQUEST_HELD;
}

static void send_end(struct rewriter *rewriter)
{
	struct buf *out = &rewriter->to_server;

	if (rewriter->requests.framing == FRAMING_CHUNKED) {
		buf_printf(out, "0\r\n");
		for (struct http_field field = { 0 };
		     http_next_field(&rewriter->requests, &field);) {
			if (!is_withheld(&field) && !field_is(&field, "Authorization"))
				buf_printf(out, "%s: %s\r\n", field.name, field.value);
		}
		buf_printf(out, "\r\n");
	}
	rewriter->exchange.request = REQUEST_SENT;
	rewriter_advance(rewriter);
}

/* Returns false if there is nothing to do for now. */
static bool step(struct rewriter *rewriter, struct reader *input)
{
	struct http_reader *request = &rewriter->requests;

	if (rewriter->exchange.request == REQUEST_HELD)
		send_head(rewriter);
	if (rewriter->exchange.request == REQUEST_HELD ||
	    rewriter->exchange.request == REQUEST_SENT)
		return false;
	switch (http_read(request, input)) {
	case HTTP_WANTS_MORE:
		return false;
	case HTTP_GOT_HEAD:
		check_head(rewriter);
		break;
	case HTTP_GOT_BODY:
		put_body(&rewriter->to_server, request->framing, request->body);
		break;
	case HTTP_GOT_END:
		send_end(rewriter);
		break;
	case HTTP_REFUSED:
		rewriter_refuse(rewriter, HTTP_STATUS_BAD_REQUEST, "the request is malformed: %s",
				request->fault);
		break;
	}
	return true;
}

void rewrite_requests(struct rewriter *rewriter, struct reader *input)
{
	while (rewriter->to_server.length < REWRITE_HIGH_WATER) {
		const size_t size = input->left;

		if (rewriter->state == REWRITE_WEBSOCKET)
			buf_append(&rewriter->to_server, reader_bytes(input, size), size);
		if (rewriter->state != REWRITE_HTTP || !step(rewriter, input))
			return;
	}
}
