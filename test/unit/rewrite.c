/* The HTTP rewriter and its parts. Every conversation is also played in small pieces. */
#include "net/relay/rewrite.h"

#include <criterion/criterion.h>
#include <zlib.h>

#include "net/relay/base64.h"

#define PLACEHOLDER PLACEHOLDER_PREFIX "0123"
#define VALUE "made-up/value+1"
#define STARS "***************"

#define GET "GET / HTTP/1.1\r\nHost: api.test\r\n"
#define POST "POST / HTTP/1.1\r\nHost: api.test\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n"
#define SENT "Accept-Encoding: identity\r\n\r\n"
#define OK "HTTP/1.1 200 OK\r\n"
#define KEPT "Connection: keep-alive\r\n\r\n"
#define UPGRADE "Connection: Upgrade\r\nUpgrade: websocket\r\n"
#define SWITCHING "HTTP/1.1 101 Go\r\n" UPGRADE "\r\n"

static const char *token;
static int lend_error, rejections;

static int lend(struct lender *lender, struct loan *loan, struct mask *mask, struct buf *why)
{
	buf_printf(why, "no luck");
	*loan = (struct loan){ .swaps = { { PLACEHOLDER, .value = VALUE } },
			       .swap_count = 1,
			       .token = token };
	mask_add_spellings(mask, VALUE);
	return lend_error;
}

static void rejected(struct lender *lender)
{
	rejections++;
}

static struct rewriter rewriter;

static void start(void)
{
	static struct lender lender = { lend, .rejected = rejected };

	rewriter_free(&rewriter);
	rewriter_init(&rewriter, "api.test", &lender);
	buf_append(&rewriter.to_server, "", 0);
	buf_append(&rewriter.to_guest, "", 0);
}

TestSuite(rewrite, .init = start);

/* Returns how many bytes were not taken. */
static size_t feed(void (*half)(struct rewriter *, struct reader *), const char *data, size_t size,
		   size_t piece)
{
	for (size_t at = 0; at < size; at += piece) {
		struct reader input = reader_of(data + at, MIN(piece, size - at));

		half(&rewriter, &input);
		if (input.left)
			return size - (size_t)(input.next - data);
	}
	return 0;
}

static size_t request(const char *text)
{
	return feed(rewrite_requests, text, strlen(text), SIZE_MAX / 2);
}

static size_t reply(const char *text)
{
	return feed(rewrite_replies, text, strlen(text), SIZE_MAX / 2);
}

static void play(const char *asked, const char *answered, size_t piece)
{
	start();
	feed(rewrite_requests, asked, strlen(asked), piece);
	feed(rewrite_replies, answered, strlen(answered), piece);
}

static void assert_sent(const char *asked, const char *expected)
{
	for (size_t piece = 1; piece <= strlen(asked); piece++) {
		play(asked, "", piece);
		cr_assert_str_eq(rewriter.to_server.data, expected);
	}
}

static void assert_answered(const char *asked, const char *answered, const char *expected)
{
	for (size_t piece = 1; piece <= strlen(answered); piece++) {
		play(asked, answered, piece);
		cr_assert_str_eq(rewriter.to_guest.data, expected);
	}
}

static void assert_refused(const char *asked, const char *answered, const char *status)
{
	for (size_t piece = 1; piece <= 256; piece *= 4) {
		play(asked, answered, piece);
		cr_assert(skip_prefix(rewriter.to_guest.data + strlen("HTTP/1.1 "), status),
			  "%s%s: %s", asked, answered, rewriter.to_guest.data);
		cr_assert_eq(rewriter.state, REWRITE_FINISHED);
		cr_assert_null(strstr(rewriter.to_guest.data, VALUE));
	}
}

/* The bodies of what the guest was sent, as its own parser would join them. */
static const char *guest_body(void)
{
	static struct buf body;
	struct reader input = reader_of(rewriter.to_guest.data, rewriter.to_guest.length);
	struct http_reader reader;

	buf_append(&body, "", 0);
	buf_truncate(&body, 0);
	http_reader_init(&reader, HTTP_RESPONSE);
	for (enum http_event event; (event = http_read(&reader, &input)) != HTTP_WANTS_MORE;) {
		cr_assert_neq(event, HTTP_REFUSED, "%s", reader.fault);
		if (event == HTTP_GOT_BODY)
			buf_append(&body, reader.body.next, reader.body.left);
	}
	http_reader_free(&reader);
	return body.data;
}

Test(rewrite, swaps_in_headers_only)
{
	assert_sent(
		"POST /" PLACEHOLDER " HTTP/1.1\r\nhost: API.test.:8443\r\nContent-Length: 18\r\n"
		"A: x" PLACEHOLDER PLACEHOLDER " \r\nB: " PLACEHOLDER_PREFIX
		"9\r\nC:\r\n\r\n" PLACEHOLDER,
		"POST /" PLACEHOLDER " HTTP/1.1\r\nHost: API.test.:8443\r\nA: x" VALUE VALUE
		"\r\nB: " PLACEHOLDER_PREFIX "9\r\nC: \r\nContent-Length: 18\r\n" SENT PLACEHOLDER);
}

Test(rewrite, swaps_inside_basic_authentication_and_masks_that)
{
	const char *asked = GET "Authorization: basic  bWU6cnVuc2J4LXNlY3JldC0wMTIz\r\n\r\n";

	assert_sent(asked, GET "Authorization: Basic bWU6bWFkZS11cC92YWx1ZSsx\r\n" SENT);
	assert_answered(asked, OK "A: bWU6bWFkZS11cC92YWx1ZSsx\r\nContent-Length: 0\r\n\r\n",
			OK "A: ************************\r\nContent-Length: 0\r\n" KEPT);
	assert_sent(GET "Authorization: Basic bWU6eA==\r\nA: Basic =\r\n\r\n",
		    GET "Authorization: Basic bWU6eA==\r\nA: Basic =\r\n" SENT);
}

Test(rewrite, adds_a_token_that_the_guest_cannot_forge)
{
	token = "T";
	assert_sent(GET "Authorization: mine\r\n" IDENTITY_HEADER ": mine\r\n\r\n",
		    GET "Authorization: Bearer T\r\n" SENT);
	assert_sent(GET "Authorization: " PLACEHOLDER "\r\n\r\n",
		    GET "Authorization: " VALUE "\r\n" IDENTITY_HEADER ": Bearer T\r\n" SENT);
}

Test(rewrite, withholds_what_would_blind_the_mask)
{
	assert_sent(
		GET
		"Accept-Encoding: br\r\nTE: gzip\r\nConnection: Upgrade, Host\r\nUpgrade: h2c\r\n"
		"HTTP2-Settings: AA\r\nRange: bytes=0-1,2-3\r\n\r\n",
		GET SENT);
	assert_refused("TRACE / HTTP/1.1\r\nHost: api.test\r\n\r\n", "", "405");
	assert_refused("CONNECT api.test:443 HTTP/1.1\r\nHost: api.test\r\n\r\n", "", "405");
	assert_refused("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "", "400");
}

Test(rewrite, refuses_requests_for_other_hosts)
{
	static const char *const heads[] = {
		"GET / HTTP/1.0\r\n",
		"GET / HTTP/1.1\r\nHost: other.test\r\n",
		"GET / HTTP/1.1\r\nHost: api.test.other.test\r\n",
		"GET / HTTP/1.1\r\nHost: api.test:1@other.test\r\n",
		"GET / HTTP/1.1\r\nHost: api.test, other.test\r\n",
		"GET / HTTP/1.1\r\nHost: other.test\r\nHost: api.test\r\n",
		"GET http://other.test/ HTTP/1.1\r\nHost: api.test\r\n",
		"GET http://api.test@other.test/ HTTP/1.1\r\nHost: api.test\r\n",
	};

	for (size_t i = 0; i < ARRAY_SIZE(heads); i++) {
		autofree char *asked = xasprintf("%sA: " PLACEHOLDER "\r\n\r\n", heads[i]);

		assert_refused(asked, "", "421");
		cr_assert_str_empty(rewriter.to_server.data);
	}
}

Test(rewrite, refuses_ambiguous_framing_both_ways)
{
	static const char *const fields[] = {
		"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n",
		"Transfer-Encoding: chunked\r\nContent-Length: 1\r\n",
		"Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n",
		"Content-Length: 1\r\nContent-Length: 1\r\n",
		"Content-Length: 1, 1\r\n",
		"Content-Length: +1\r\n",
		"Content-Length:\r\n",
		"Content-Length : 1\r\n",
		"Content-Length: 99999999999999999999\r\n",
		"Transfer-Encoding: gzip, chunked\r\n",
		"Transfer-Encoding: identity\r\n",
		"Transfer-Encoding-X: chunked\r\n",
		"Transfer-Encoding : chunked\r\n",
		"Transfer-Encoding: \vchunked\r\n",
		"A: b\rContent-Length: 1\r\n",
	};

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		autofree char *asked = xasprintf(POST "%s\r\n", fields[i]);
		autofree char *answered = xasprintf(OK "%s\r\n", fields[i]);

		assert_refused(asked, "", "400");
		cr_assert_str_empty(rewriter.to_server.data);
		assert_refused(GET "\r\n", answered, "502");
	}
	assert_refused(POST "A: b\nContent-Length: 1\r\n\r\n", "", "400");
	assert_refused(POST "A: b\r\n Content-Length: 1\r\n\r\n", "", "400");
	assert_refused("POST / HTTP/1.0\r\nHost: api.test\r\n" CHUNKED "\r\n", "", "400");
	assert_refused(POST CHUNKED "\r\n1\r\naXX0\r\n\r\n", "", "400");
	assert_refused(POST CHUNKED "\r\n1\rXa\r\n0\r\n\r\n", "", "400");
	assert_refused(POST CHUNKED "\r\n-1\r\n", "", "400");
}

Test(rewrite, bounds_the_head)
{
	autofree char *asked = xasprintf(GET "A: b%*s\r\n\r\n", HTTP_MAX_HEADER_SIZE, "c");

	assert_refused(asked, "", "400");
}

Test(rewrite, writes_chunks_and_trailers_anew)
{
	request(POST CHUNKED
		"\r\n03;a=b\r\nabc\r\n0\r\nA: b\r\nHost: other\r\nAuthorization: c\r\n\r\n");
	cr_assert_str_eq(rewriter.to_server.data,
			 POST CHUNKED SENT "3\r\nabc\r\n0\r\nA: b\r\n\r\n");
	reply(OK CHUNKED "\r\n1;" VALUE "\r\n.\r\n0\r\nA: " VALUE "\r\n\r\n");
	cr_assert_str_eq(rewriter.to_guest.data,
			 OK CHUNKED KEPT "1\r\n.\r\n0\r\nA: " STARS "\r\n\r\n");
}

Test(rewrite, masks_every_part_of_a_reply)
{
	assert_answered(GET "\r\n", "HTTP/1.1 103 Hints\r\nLink: " VALUE "\r\n\r\n",
			"HTTP/1.1 103 Hints\r\nLink: " STARS "\r\n\r\n");
	assert_answered(GET "\r\n",
			"HTTP/1.1 400 " VALUE
			"\r\nA: ?k=made-up%2Fvalue%2B1\r\nContent-Length: 37\r\n\r\n" VALUE
			"\"made-up\\/value+1\"made",
			"HTTP/1.1 400 " STARS "\r\nA: ?k=" STARS
			"****\r\nContent-Length: 37\r\n" KEPT STARS "\"" STARS "*\"made");
}

Test(rewrite, masks_across_chunks_and_holds_back_nothing_else)
{
	request(GET "\r\n");
	reply(OK CHUNKED "\r\n9\r\ndata: 1\n\n\r\n");
	cr_assert_str_eq(guest_body(), "data: 1\n\n");
	reply("8\r\n made-up\r\n");
	cr_assert_str_eq(guest_body(), "data: 1\n\n ");
	reply("9\r\n/value+1\n\r\n");
	cr_assert_str_eq(guest_body(), "data: 1\n\n " STARS "\n");
}

static size_t held_back(const char *value, const char *text)
{
	struct mask mask = { 0 };
	struct mask_stream stream = { 0 };
	autobuf struct buf out = { 0 };

	mask_add(&mask, value);
	mask_feed(&mask, &stream, text, strlen(text), &out);

	const size_t held = strlen(text) - out.length;

	mask_finish(&mask, &stream, &out);
	mask_free(&mask);
	return held;
}

Test(rewrite, what_is_held_back_says_nothing_of_the_value)
{
	cr_expect_eq(held_back("made-up", "a made"), 4);
	cr_expect_eq(held_back("made-up", "a mode"), 4);
	cr_expect_eq(held_back("made-up", "a-much-longer-word"), 6);
	cr_expect_eq(held_back("made-up", "{\"a\": \"made\"}"), 0);
	cr_expect_eq(held_back("made up!", "\nmade u"), 6);
	cr_expect_eq(held_back("made up!", "\nmode;x"), 6);
	cr_expect_eq(held_back("made up!", "made\n"), 0);
}

Test(rewrite, masks_a_value_at_any_offset_in_base64)
{
	struct mask mask = { 0 };

	mask_add_spellings(&mask, VALUE);
	for (int offset = 0; offset < 6; offset++) {
		autofree char *plain = xasprintf("%.*s" VALUE "...", offset, "user:x");
		autobuf struct buf text = { 0 };
		autobuf struct buf masked = { 0 };

		base64_encode(&text, plain, strlen(plain), BASE64_PADDED);
		mask_whole(&mask, text.data, text.length, &masked);
		cr_assert_not_null(strstr(masked.data, STARS "****"), "%s", masked.data);
	}
	mask_free(&mask);
}

/* With two letters, matches overlap all the time. */
Test(rewrite, a_masked_stream_is_the_same_however_it_is_cut)
{
	unsigned int seed = 7;

	for (int round = 0; round < 2000; round++) {
		char words[3][41] = { "" }, expected[41] = "";
		struct mask mask = { 0 };
		struct mask_stream stream = { 0 };
		autobuf struct buf out = { 0 };

		for (int i = 0; i < 3; i++) {
			for (int at = i == 2 ? 39 : rand_r(&seed) % 6; at >= 0; at--)
				words[i][at] = "ab"[rand_r(&seed) % 2];
		}
		memcpy(expected, words[2], sizeof(expected));
		for (int i = 0; i < 2; i++) {
			mask_add(&mask, words[i]);
			for (const char *at = words[2]; (at = strstr(at, words[i])); at++)
				memset(expected + (at - words[2]), '*', strlen(words[i]));
		}
		for (size_t at = 0, size; at < 40; at += size) {
			size = (size_t)rand_r(&seed) % 8;
			size = MIN(size, 40 - at);
			mask_feed(&mask, &stream, words[2] + at, size, &out);
		}
		mask_finish(&mask, &stream, &out);
		cr_assert_str_eq(out.data, expected);
		mask_free(&mask);
	}
}

Test(rewrite, takes_pipelined_requests_one_at_a_time)
{
	const char *second = GET "A: " PLACEHOLDER "\r\n\r\n";
	autofree char *both = xasprintf("HEAD / HTTP/1.1\r\nHost: api.test\r\n\r\n%s", second);

	cr_assert_eq(request(both), strlen(second));
	reply(OK "Content-Length: 5\r\n\r\n");
	cr_assert_eq(request(second), 0);
	reply("HTTP/1.1 304 Same\r\n" CHUNKED "\r\n");
	cr_assert_str_eq(rewriter.to_guest.data,
			 OK "Content-Length: 5\r\n" KEPT "HTTP/1.1 304 Same\r\n" CHUNKED KEPT);
	cr_assert_not_null(strstr(rewriter.to_server.data, VALUE));

	reply(OK "A: " VALUE "\r\n\r\n");
	cr_assert_eq(rewriter.state, REWRITE_FINISHED);
	cr_assert_null(strstr(rewriter.to_guest.data, "A: "));
}

Test(rewrite, lets_a_server_answer_before_the_body)
{
	request(POST "Expect: 100-continue\r\nA: " PLACEHOLDER "\r\nContent-Length: 2\r\n\r\n");
	reply("HTTP/1.1 100 Continue\r\n\r\n");
	cr_assert_str_eq(rewriter.to_guest.data, "HTTP/1.1 100 Continue\r\n\r\n");
	request("a");
	reply("HTTP/1.1 401 No\r\nContent-Length: 0\r\n\r\n");
	cr_assert_eq(request("b" GET "\r\n"), 0);
	cr_assert_not_null(strstr(rewriter.to_server.data, SENT "ab" GET));
	reply("HTTP/1.1 401 No\r\nContent-Length: 0\r\n\r\n");
	cr_assert_eq(rejections, 1, "only the first request carried a secret");
}

Test(rewrite, waits_for_the_lender_and_passes_on_its_failure)
{
	lend_error = -EAGAIN;
	request(GET "\r\n");
	cr_assert_str_empty(rewriter.to_server.data);
	lend_error = 0;
	request("\n");
	cr_assert_str_eq(rewriter.to_server.data, GET SENT);
	lend_error = -EIO;
	assert_refused(GET "\r\n", "", "502 runsbx: no luck");
}

Test(rewrite, ends_as_the_server_did)
{
	for (int orderly = 0; orderly < 2; orderly++) {
		play(GET "\r\n", "HTTP/1.0 200 OK\r\n\r\n" VALUE " made", 3);
		rewrite_server_end(&rewriter, orderly);
		cr_assert_str_eq(rewriter.to_guest.data,
				 OK "Connection: close\r\n\r\n" STARS " made");
		cr_assert_eq(rewriter.state, orderly ? REWRITE_FINISHED : REWRITE_BROKEN);
	}
	play(GET "\r\n", OK CHUNKED "\r\n7\r\nmade-up\r\n", 3);
	rewrite_server_end(&rewriter, true);
	cr_assert_str_eq(rewriter.to_guest.data, OK CHUNKED KEPT);
}

static void start_deflated(const char *plain, struct buf *packed)
{
	uLongf size = compressBound(strlen(plain));

	cr_assert_eq(compress(buf_extend(packed, size), &size, (const Bytef *)plain, strlen(plain)),
		     Z_OK);
	buf_truncate(packed, size);

	autofree char *head =
		xasprintf(OK "Content-Encoding: deflate\r\nContent-Length: %lu\r\n\r\n", size);
	play(GET "\r\n", head, 99);
}

Test(rewrite, unpacks_what_is_compressed_unasked)
{
	autobuf struct buf packed = { 0 };

	start_deflated("a " VALUE " b", &packed);
	feed(rewrite_replies, packed.data, packed.length, 1);
	cr_assert(skip_prefix(rewriter.to_guest.data, OK CHUNKED KEPT));
	cr_assert_str_eq(guest_body(), "a " STARS " b");
	cr_assert_eq(rewriter.state, REWRITE_HTTP);
	assert_refused(GET "\r\n", OK "Content-Encoding: br\r\n\r\n", "502");
	assert_refused(GET "\r\n",
		       OK "Content-Encoding: gzip\r\nContent-Encoding: identity\r\n\r\n", "502");
}

Test(rewrite, a_compression_bomb_waits_for_the_guest)
{
	autofree char *plain = xasprintf("%*s", 8 << 20, "");
	autobuf struct buf packed = { 0 };

	start_deflated(plain, &packed);
	cr_assert_gt(feed(rewrite_replies, packed.data, packed.length, packed.length), 0);
	cr_assert_lt(rewriter.to_guest.length, 2 << 20);
}

/* Plays a server that honours the widened range. */
static void ask_range(const char *content, const char *range)
{
	autofree char *asked = xasprintf(GET "Range: bytes=%s\r\n\r\n", range);
	const long size = (long)strlen(content);
	char *end;

	play(asked, "", 99);

	long first = strtol(strstr(rewriter.to_server.data, "bytes=") + 6, &end, 10),
	     last = size - 1;
	if (first < 0)
		first = MAX(size + first, 0);
	else if (end[1] != '\r')
		last = MIN(strtol(end + 1, NULL, 10), last);

	const int length = (int)(last - first + 1);
	autofree char *answered =
		xasprintf("HTTP/1.1 206 Part\r\nContent-Range: bytes %ld-%ld/%ld\r\n"
			  "Content-Length: %d\r\n\r\n%.*s",
			  first, last, size, length, length, content + first);
	feed(rewrite_replies, answered, strlen(answered), 7);
	cr_assert_eq(rewriter.state, REWRITE_HTTP);
}

Test(rewrite, ranges_cannot_cut_a_value_out_of_the_mask)
{
#define FILLER "0123456789abcdefghijklmnopqrstuvwxyz"
	const char *content = FILLER VALUE FILLER, *masked = FILLER STARS FILLER;
	const int size = (int)strlen(content);

	for (int at = 0; at < size; at++) {
		autofree char *one = xasprintf("%d-%d", at, at), *rest = xasprintf("%d-", at);
		autofree char *suffix = xasprintf("-%d", size - at);
		autofree char *header = xasprintf("Content-Range: bytes %s/%d\r\n", one, size);

		ask_range(content, one);
		cr_assert_str_eq(guest_body(), ((char[]){ masked[at], '\0' }));
		cr_assert_not_null(strstr(rewriter.to_guest.data, header));
		ask_range(content, rest);
		cr_assert_str_eq(guest_body(), masked + at);
		ask_range(content, suffix);
		cr_assert_str_eq(guest_body(), masked + at);
	}
	ask_range("short", "5-");
	cr_assert_str_eq(rewriter.to_guest.data,
			 "HTTP/1.1 416 Range Not Satisfiable\r\n"
			 "Content-Range: bytes */5\r\nContent-Length: 0\r\n" KEPT);
	assert_refused(GET "\r\n", "HTTP/1.1 206 P\r\nContent-Range: bytes 0-1/9\r\n\r\n", "502");
	assert_refused(GET "Range: bytes=50-51\r\n\r\n",
		       "HTTP/1.1 206 P\r\nContent-Range: bytes 50-51/99\r\n\r\n", "502");
}

Test(rewrite, masks_websocket_messages)
{
	static const char fragments[] = "\x01\x08 made-up"
					"\x89\x01p"
					"\x80\x08/value+1";
	static const char expected[] = "\x01\x01 "
				       "\x89\x01p"
				       "\x80\x0f" STARS;

	assert_sent(GET UPGRADE "Sec-WebSocket-Extensions: permessage-deflate\r\n\r\nearly",
		    GET UPGRADE SENT);
	assert_answered(GET UPGRADE "\r\n", SWITCHING "\x81\x0f" VALUE "\x82\x04made",
			SWITCHING "\x81\x0f" STARS "\x82\x04made");
	buf_truncate(&rewriter.to_guest, 0);
	reply(fragments);
	cr_assert_str_eq(rewriter.to_guest.data, expected);
	request(PLACEHOLDER);
	cr_assert_str_eq(rewriter.to_server.data, GET UPGRADE SENT PLACEHOLDER);
	reply("\xc1\x01z");
	cr_assert_eq(rewriter.state, REWRITE_BROKEN, "a compressed frame");
	assert_refused(GET "\r\n", SWITCHING, "502");
}
