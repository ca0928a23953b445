#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "net/relay/inflater.h"
#include "net/relay/rewrite_internal.h"

#define MAX_REASON 512

void rewriter_init(struct rewriter *rewriter, const char *host, struct lender *lender)
{
	*rewriter = (struct rewriter){ .host = host, .lender = lender };
	http_reader_init(&rewriter->requests, HTTP_REQUEST);
	http_reader_init(&rewriter->replies, HTTP_RESPONSE);
}

static void exchange_reset(struct exchange *exchange)
{
	mask_free(&exchange->mask);
	buf_free(&exchange->stream.held);
	inflater_free(exchange->inflater);
	*exchange = (struct exchange){ 0 };
}

void rewriter_free(struct rewriter *rewriter)
{
	buf_free(&rewriter->to_server);
	buf_free(&rewriter->to_guest);
	http_reader_free(&rewriter->requests);
	http_reader_free(&rewriter->replies);
	exchange_reset(&rewriter->exchange);
	websocket_free(&rewriter->websocket);
}

bool field_is_framing(const struct http_field *field)
{
	static const char *const names[] = {
		"Connection", "Content-Length", "Proxy-Connection", "Transfer-Encoding", "Upgrade",
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (field_is(field, names[i]))
			return true;
	}
	return false;
}

void put_framing(struct buf *head, enum http_framing framing, uint64_t length)
{
	if (framing == FRAMING_LENGTH)
		buf_printf(head, "Content-Length: %" PRIu64 "\r\n", length);
	else if (framing == FRAMING_CHUNKED)
		buf_printf(head, "Transfer-Encoding: chunked\r\n");
}

void put_body(struct buf *out, enum http_framing framing, struct reader data)
{
	const bool chunk = framing == FRAMING_CHUNKED && data.left;

	if (chunk)
		buf_printf(out, "%zx\r\n", data.left);
	buf_append(out, data.next, data.left);
	if (chunk)
		buf_append(out, "\r\n", 2);
}

void rewriter_refuse(struct rewriter *rewriter, enum http_status status, const char *format, ...)
{
	char reason[MAX_REASON];
	va_list args;

	rewriter->state = rewriter->exchange.answered ? REWRITE_BROKEN : REWRITE_FINISHED;
	rewriter->misdirected = status == HTTP_STATUS_MISDIRECTED_REQUEST;
	if (rewriter->exchange.answered)
		return;
	va_start(args, format);
	(void)vsnprintf(reason, sizeof(reason), format, args);
	va_end(args);

	/* Some clients show only the status line, and others only the body. */
	autofree char *text = xasprintf("runsbx: %s\r\n", reason);
	buf_printf(&rewriter->to_guest,
		   "HTTP/1.1 %u %sContent-Type: text/plain\r\nContent-Length: %zu\r\n"
		   "Connection: close\r\n\r\n%s",
		   status, text, strlen(text), text);
}

void rewriter_advance(struct rewriter *rewriter)
{
	struct exchange *exchange = &rewriter->exchange;

	if (exchange->reply != REPLY_NOT_DUE)
		return;
	if (exchange->closes)
		rewriter->state = REWRITE_FINISHED;
	else if (exchange->request == REQUEST_SENT)
		exchange_reset(exchange);
}
