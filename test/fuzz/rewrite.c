/*
 * The HTTP rewriter, between a guest and a server that may say anything. The input is a piece size,
 * the guest's bytes, a 0xff, and the server's bytes.
 */
#include "net/relay/rewrite.h"

#include "test/fuzz/fuzz.h"

#define HOST "a.test"
#define VALUE "zq:xj:kv"

static int lend(struct lender *lender, struct loan *loan, struct mask *mask, struct buf *why)
{
	*loan = (struct loan){ .swaps = { { PLACEHOLDER_PREFIX "0", .value = VALUE } },
			       .swap_count = 1 };
	mask_add_spellings(mask, VALUE);
	return 0;
}

static void rejected(struct lender *lender)
{
}

/* Whatever the guest wrote, the server gets well-formed requests for the one host. */
static void check_requests(const struct buf *sent)
{
	struct reader input = reader_of(sent->data, sent->length);
	struct http_reader reader;

	http_reader_init(&reader, HTTP_REQUEST);
	for (enum http_event event; (event = http_read(&reader, &input)) != HTTP_WANTS_MORE;) {
		REQUIRE(event != HTTP_REFUSED);
		REQUIRE(event != HTTP_GOT_HEAD || http_names_host(&reader, HOST));
	}
	http_reader_free(&reader);
}

static bool offer(struct rewriter *rewriter, void (*half)(struct rewriter *, struct reader *),
		  struct reader *rest, size_t piece)
{
	const size_t size = MIN(piece, rest->left);
	struct reader input = reader_of(rest->next, size);

	half(rewriter, &input);
	reader_bytes(rest, size - input.left);
	return input.left < size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const uint8_t *cut = size ? memchr(data + 1, 0xff, size - 1) : NULL;
	struct lender lender = { lend, .rejected = rejected };
	struct rewriter rewriter;

	if (!cut)
		return 0;

	struct reader guest = reader_of(data + 1, (size_t)(cut - data) - 1);
	struct reader server = reader_of(cut + 1, size - guest.left - 2);
	const size_t piece = (size_t)data[0] + 1;

	rewriter_init(&rewriter, HOST, &lender);
	while (offer(&rewriter, rewrite_requests, &guest, piece) ||
	       offer(&rewriter, rewrite_replies, &server, piece))
		continue;
	if (!rewriter.exchange.upgrades)
		check_requests(&rewriter.to_server);
	rewrite_server_end(&rewriter, true);
	REQUIRE(!rewriter.to_guest.length ||
		!memmem(rewriter.to_guest.data, rewriter.to_guest.length, VALUE, strlen(VALUE)));
	rewriter_free(&rewriter);
	return 0;
}
