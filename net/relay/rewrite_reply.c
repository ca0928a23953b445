/* The rewriter's half that runs from the server to the guest. */
#include "net/relay/inflater.h"
#include "net/relay/rewrite_internal.h"

/* `fault` holds none of the server's words, which might be a secret. */
static int refuse_reply(struct rewriter *rewriter, const char *fault)
{
	rewriter_refuse(rewriter, HTTP_STATUS_BAD_GATEWAY,
			"the reply from %s cannot be checked for secrets: %s", rewriter->host,
			fault);
	return -EBADMSG;
}

static void put_fields(const struct rewriter *rewriter, struct buf *out)
{
	const struct exchange *exchange = &rewriter->exchange;
	autobuf struct buf lines = { 0 };

	for (struct http_field field = { 0 }; http_next_field(&rewriter->replies, &field);) {
		if (field_is_framing(&field) ||
		    (exchange->ranged && field_is(&field, "Content-Range")) ||
		    (exchange->inflater && field_is(&field, "Content-Encoding")))
			continue;
		buf_printf(&lines, "%s: %s\r\n", field.name, field.value);
	}
	if (lines.length)
		mask_whole(&exchange->mask, lines.data, lines.length, out);
}

/* `own` are the header lines that the rewriter adds. */
static void send_head(struct rewriter *rewriter, unsigned int status, const char *own)
{
	const struct http_reader *reply = &rewriter->replies;
	const char *reason =
		status == reply->parser.status_code ? reply->target.data : http_status_str(status);
	struct buf *out = &rewriter->to_guest;

	buf_printf(out, "HTTP/1.1 %03u ", status);
	mask_whole(&rewriter->exchange.mask, reason, strlen(reason), out);
	buf_printf(out, "\r\n");
	put_fields(rewriter, out);
	buf_printf(out, "%s\r\n", own);
}

static void start_interim(struct rewriter *rewriter)
{
	const unsigned int status = rewriter->replies.parser.status_code;
	struct exchange *exchange = &rewriter->exchange;

	exchange->reply = REPLY_INTERIM;
	if (status != HTTP_STATUS_SWITCHING_PROTOCOLS)
		send_head(rewriter, status, "");
	else if (!exchange->upgrades || exchange->request != REQUEST_SENT ||
		 http_find_field(&rewriter->replies, "Sec-WebSocket-Extensions", NULL))
		refuse_reply(rewriter, "an upgrade that was not asked for");
	else
		send_head(rewriter, status, "Connection: Upgrade\r\nUpgrade: websocket\r\n");
}

static int plan_decoding(struct rewriter *rewriter)
{
	struct exchange *exchange = &rewriter->exchange;
	const char *coding;
	const size_t count = http_find_field(&rewriter->replies, "Content-Encoding", &coding);

	if (count <= 1 && (!*coding || strcasecmp(coding, "identity") == 0))
		return 0;
	if (rewriter->replies.parser.status_code == HTTP_STATUS_PARTIAL_CONTENT)
		return refuse_reply(rewriter, "a range of compressed content");
	exchange->inflater = count == 1 ? inflater_new(coding) : NULL;
	if (!exchange->inflater)
		return refuse_reply(rewriter, "a Content-Encoding other than gzip and deflate");
	exchange->framing = exchange->old_guest ? FRAMING_NONE : FRAMING_CHUNKED;
	return 0;
}

/* Returns the status for the guest. */
static int plan_range(struct rewriter *rewriter, struct buf *own)
{
	const struct http_reader *reply = &rewriter->replies;
	struct exchange *exchange = &rewriter->exchange;
	const char *range;

	exchange->ranged &= reply->parser.status_code == HTTP_STATUS_PARTIAL_CONTENT;
	if (reply->parser.status_code != HTTP_STATUS_PARTIAL_CONTENT)
		return reply->parser.status_code;

	const size_t count = http_find_field(reply, "Content-Range", &range);
	/* Some APIs page through their records with ranges of other units. */
	if (!exchange->ranged && count == 1 && !strcasestr(range, "bytes"))
		return HTTP_STATUS_PARTIAL_CONTENT;

	int err = exchange->ranged ? span_narrow(&exchange->span, range, own) : -EBADMSG;
	if (err == -EBADMSG)
		return refuse_reply(rewriter, "a range that was not asked for");
	exchange->framing = FRAMING_LENGTH;
	return err == -ERANGE ? HTTP_STATUS_RANGE_NOT_SATISFIABLE : HTTP_STATUS_PARTIAL_CONTENT;
}

static bool has_body(const struct http_reader *reply)
{
	return !(reply->parser.flags & F_SKIPBODY);
}

static void start_reply(struct rewriter *rewriter)
{
	const struct http_reader *reply = &rewriter->replies;
	struct exchange *exchange = &rewriter->exchange;
	autobuf struct buf own = { 0 };
	int status = reply->parser.status_code;

	exchange->framing = reply->framing;
	if (exchange->old_guest && reply->framing == FRAMING_CHUNKED)
		exchange->framing = FRAMING_NONE;
	if (!has_body(reply))
		exchange->ranged = false;
	else if (plan_decoding(rewriter) < 0 || (status = plan_range(rewriter, &own)) < 0)
		return;
	if (status == HTTP_STATUS_UNAUTHORIZED && exchange->carries)
		rewriter->lender->rejected(rewriter->lender);
	exchange->closes |= !http_should_keep_alive(&reply->parser) ||
			    (has_body(reply) && exchange->framing == FRAMING_NONE);
	put_framing(&own, exchange->framing,
		    exchange->ranged ? exchange->span.take : reply->length);
	buf_printf(&own, "Connection: %s\r\n", exchange->closes ? "close" : "keep-alive");
	send_head(rewriter, (unsigned int)status, own.data);
	exchange->reply = REPLY_IN_BODY;
	exchange->answered = true;
}

static void send_masked(struct rewriter *rewriter, const struct buf *masked)
{
	struct exchange *exchange = &rewriter->exchange;
	const struct reader data = reader_of(masked->data, masked->length);

	if (data.left)
		put_body(&rewriter->to_guest, exchange->framing,
			 exchange->ranged ? span_cut(&exchange->span, data) : data);
}

static void send_body(struct rewriter *rewriter, struct reader data)
{
	struct exchange *exchange = &rewriter->exchange;
	autobuf struct buf plain = { 0 };
	autobuf struct buf masked = { 0 };

	if (exchange->inflater) {
		if (inflater_feed(exchange->inflater, data, &plain) < 0) {
			rewriter->state = REWRITE_BROKEN;
			return;
		}
		data = reader_of(plain.data, plain.length);
	}
	mask_feed(&exchange->mask, &exchange->stream, data.next, data.left, &masked);
	send_masked(rewriter, &masked);
}

static void end_reply(struct rewriter *rewriter)
{
	struct exchange *exchange = &rewriter->exchange;
	autobuf struct buf masked = { 0 };

	mask_finish(&exchange->mask, &exchange->stream, &masked);
	send_masked(rewriter, &masked);
	if ((exchange->inflater && !inflater_is_whole(exchange->inflater)) ||
	    (exchange->ranged && exchange->span.take)) {
		rewriter->state = REWRITE_BROKEN;
		return;
	}
	if (exchange->framing == FRAMING_CHUNKED && has_body(&rewriter->replies)) {
		buf_printf(&rewriter->to_guest, "0\r\n");
		put_fields(rewriter, &rewriter->to_guest);
		buf_printf(&rewriter->to_guest, "\r\n");
	}
	exchange->reply = REPLY_NOT_DUE;
	rewriter_advance(rewriter);
}

static void step(struct rewriter *rewriter, struct reader *input)
{
	struct http_reader *reply = &rewriter->replies;
	struct exchange *exchange = &rewriter->exchange;
	struct reader part = *input;

	if (exchange->inflater)
		part.left = MIN(part.left, INFLATER_STEP);

	const enum http_event event = http_read(reply, &part);
	reader_bytes(input, (size_t)(part.next - input->next));
	if (event == HTTP_REFUSED)
		refuse_reply(rewriter, reply->fault);
	else if (event == HTTP_GOT_HEAD && reply->parser.status_code < HTTP_STATUS_OK)
		start_interim(rewriter);
	else if (event == HTTP_GOT_HEAD)
		start_reply(rewriter);
	else if (event == HTTP_GOT_BODY)
		send_body(rewriter, reply->body);
	else if (event == HTTP_GOT_END && exchange->reply == REPLY_IN_BODY)
		end_reply(rewriter);
	else if (event == HTTP_GOT_END &&
		 reply->parser.status_code == HTTP_STATUS_SWITCHING_PROTOCOLS)
		rewriter->state = REWRITE_WEBSOCKET;
	else if (event == HTTP_GOT_END)
		exchange->reply = REPLY_AWAITED;
}

void rewrite_replies(struct rewriter *rewriter, struct reader *input)
{
	struct exchange *exchange = &rewriter->exchange;

	while (input->left && rewriter->to_guest.length < REWRITE_HIGH_WATER &&
	       !rewriter_has_ended(rewriter)) {
		if (rewriter->state == REWRITE_WEBSOCKET) {
			if (websocket_feed(&rewriter->websocket, &exchange->mask, input,
					   &rewriter->to_guest) < 0)
				rewriter->state = REWRITE_BROKEN;
		} else if (exchange->reply == REPLY_NOT_DUE) {
			/* Such as a 408 before the server hangs up. No mask is ready for it. */
			rewriter->state = REWRITE_FINISHED;
		} else {
			step(rewriter, input);
		}
	}
}

void rewrite_server_end(struct rewriter *rewriter, bool orderly)
{
	if (rewriter_has_ended(rewriter))
		return;
	if (rewriter->exchange.reply == REPLY_IN_BODY && rewriter->replies.framing == FRAMING_NONE)
		end_reply(rewriter);
	if (rewriter->state != REWRITE_BROKEN)
		rewriter->state = orderly ? REWRITE_FINISHED : REWRITE_BROKEN;
}
