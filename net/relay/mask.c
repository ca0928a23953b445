#include "net/relay/mask.h"

#include <ctype.h>

#include "net/relay/base64.h"

/* Shorter runs of base64 turn up by chance. */
#define MIN_ENCODED_LENGTH 8

/* All that most keys are made of, in any of their spellings. */
#define KEY_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~+/=%\\"

#define for_each_string(text, mask)                                      \
	for (const char *text = (mask)->strings.data; (text) && *(text); \
	     (text) = strchr(text, '\0') + 1)

void mask_free(struct mask *mask)
{
	buf_free(&mask->strings);
	*mask = (struct mask){ 0 };
}

void mask_add(struct mask *mask, const char *text)
{
	for_each_string(known, mask) {
		if (streq(known, text))
			return;
	}
	if (*text)
		buf_append(&mask->strings, text, strlen(text) + 1);
	mask->longest = MAX(mask->longest, strlen(text));
	mask->has_other_bytes |= text[strspn(text, KEY_BYTES)] != '\0';
}

void mask_add_all(struct mask *mask, const struct mask *other)
{
	for_each_string(text, other)
		mask_add(mask, text);
}

/* The characters that depend on `value` alone, when `offset` other bytes come before it. */
static void add_base64(struct mask *mask, const char *value, size_t offset, enum base64_kind kind)
{
	autofree char *plain = xasprintf("%*s%s", (int)offset, "", value);
	autobuf struct buf text = { 0 };
	const size_t first = (offset * 8 + 5) / 6, end = strlen(plain) * 8 / 6;

	base64_encode(&text, plain, strlen(plain), kind);
	buf_truncate(&text, end);
	if (end >= first + MIN_ENCODED_LENGTH)
		mask_add(mask, text.data + first);
}

static void add_percent_encoded(struct mask *mask, const char *value, const char *spared)
{
	autobuf struct buf text = { 0 };

	buf_append(&text, "", 0);
	for (const unsigned char *at = (const unsigned char *)value; *at; at++)
		buf_printf(&text, isalnum(*at) || strchr(spared, *at) ? "%c" : "%%%02X", *at);
	mask_add(mask, text.data);
}

static void add_backslashed(struct mask *mask, const char *value, const char *special)
{
	autobuf struct buf text = { 0 };

	buf_append(&text, "", 0);
	for (const char *at = value; *at; at++)
		buf_printf(&text, strchr(special, *at) ? "\\%c" : "%c", *at);
	mask_add(mask, text.data);
}

void mask_add_spellings(struct mask *mask, const char *value)
{
	mask_add(mask, value);
	add_percent_encoded(mask, value, "-._~");
	add_percent_encoded(mask, value, "-._~/");
	add_backslashed(mask, value, "\"\\");
	add_backslashed(mask, value, "\"\\/");
	for (size_t offset = 0; offset < 3; offset++) {
		add_base64(mask, value, offset, BASE64_PADDED);
		add_base64(mask, value, offset, BASE64_URL);
	}
}

static bool may_be_in_string(const struct mask *mask, unsigned char byte)
{
	return mask->has_other_bytes ? !iscntrl(byte) : byte && strchr(KEY_BYTES, byte);
}

/*
 * The length of the end of `data` in which a string may have begun. The guest sees where a stream
 * is cut, and can have its own text echoed: to compare that with the strings here would confirm its
 * guesses one byte at a time.
 */
static size_t undecided_length(const struct mask *mask, const char *data, size_t size)
{
	size_t length = 0;

	while (length < size && length + 1 < mask->longest &&
	       may_be_in_string(mask, data[size - length - 1]))
		length++;
	return length;
}

/*
 * Adds the first `count` bytes of `data` to `out`, masked. The first `covered` are known to be
 * secret. Returns that number for the bytes that remain.
 */
static size_t release(const struct mask *mask, struct reader data, size_t count, size_t covered,
		      struct buf *out)
{
	const char *end = data.next + data.left, *limit = data.next + count;

	buf_append(out, data.next, count);

	char *copy = out->data + out->length - count;
	memset(copy, '*', MIN(covered, count));
	for_each_string(text, mask) {
		const size_t length = strlen(text);

		/* Matches may overlap, so the search is in the original and moves on by one. */
		for (const char *at = data.next;
		     (at = memmem(at, (size_t)(end - at), text, length)) && at < limit; at++) {
			const size_t start = (size_t)(at - data.next);

			memset(copy + start, '*', MIN(length, count - start));
			covered = MAX(covered, start + length);
		}
	}
	return covered - MIN(covered, count);
}

void mask_whole(const struct mask *mask, const char *data, size_t size, struct buf *out)
{
	release(mask, reader_of(data, size), size, 0, out);
}

void mask_feed(const struct mask *mask, struct mask_stream *stream, const char *data, size_t size,
	       struct buf *out)
{
	autobuf struct buf joined = stream->held;

	stream->held = (struct buf){ 0 };
	if (joined.length) {
		buf_append(&joined, data, size);
		data = joined.data;
		size = joined.length;
	}

	const size_t count = size - undecided_length(mask, data, size);
	stream->covered = release(mask, reader_of(data, size), count, stream->covered, out);
	if (count < size)
		buf_append(&stream->held, data + count, size - count);
}

void mask_finish(const struct mask *mask, struct mask_stream *stream, struct buf *out)
{
	const struct buf *held = &stream->held;

	if (held->length)
		release(mask, reader_of(held->data, held->length), held->length, stream->covered,
			out);
	buf_free(&stream->held);
	stream->covered = 0;
}
