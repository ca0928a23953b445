#include "net/relay/span.h"

#include <inttypes.h>
#include <strings.h>

#include "net/relay/http.h"

#define OPEN_ENDED UINT64_MAX

static bool take_word(const char **text, const char *word)
{
	if (strncasecmp(*text, word, strlen(word)))
		return false;
	*text += strlen(word);
	return true;
}

static uint64_t before_margin(const struct span *span, uint64_t offset)
{
	return offset - MIN(offset, span->margin);
}

bool span_widen(struct span *span, const char *value, size_t margin, struct buf *head)
{
	*span = (struct span){ .last = OPEN_ENDED, .margin = margin };
	if (take_word(&value, "bytes=-")) {
		if (!http_take_number(&value, &span->suffix) || *value || !span->suffix)
			return false;
		buf_printf(head, "Range: bytes=-%" PRIu64 "\r\n", span->suffix + margin);
		return true;
	}
	if (!take_word(&value, "bytes=") || !http_take_number(&value, &span->first) ||
	    !take_word(&value, "-"))
		return false;
	http_take_number(&value, &span->last);
	if (*value || span->last < span->first)
		return false;
	buf_printf(head, "Range: bytes=%" PRIu64 "-", before_margin(span, span->first));
	if (span->last != OPEN_ENDED)
		buf_printf(head, "%" PRIu64, span->last + margin);
	buf_printf(head, "\r\n");
	return true;
}

int span_narrow(struct span *span, const char *value, struct buf *head)
{
	uint64_t from, to, size;

	if (!take_word(&value, "bytes ") || !http_take_number(&value, &from) ||
	    !take_word(&value, "-") || !http_take_number(&value, &to) || !take_word(&value, "/") ||
	    to < from)
		return -EBADMSG;

	const char *total = value;
	if (take_word(&value, "*"))
		size = to + 1;
	else if (!http_take_number(&value, &size))
		return -EBADMSG;
	if (*value || size <= to)
		return -EBADMSG;

	const uint64_t first = span->suffix ? size - MIN(size, span->suffix) : span->first;
	if (first >= size) {
		buf_printf(head, "Content-Range: bytes */%" PRIu64 "\r\n", size);
		return -ERANGE;
	}

	/* A server may send less than it was asked for. */
	const uint64_t safe_end = to + 1 == size ? size : before_margin(span, to + 1);
	if (from > before_margin(span, first) || safe_end <= first)
		return -EBADMSG;

	const uint64_t last = MIN(span->last, safe_end - 1);
	span->skip = first - from;
	span->take = last - first + 1;
	buf_printf(head, "Content-Range: bytes %" PRIu64 "-%" PRIu64 "/%s\r\n", first, last, total);
	return 0;
}

struct reader span_cut(struct span *span, struct reader data)
{
	const size_t skipped = MIN(span->skip, data.left);
	const size_t taken = MIN(span->take, data.left - skipped);

	span->skip -= skipped;
	span->take -= taken;
	return reader_of(data.next + skipped, taken);
}
