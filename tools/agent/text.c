#include "tools/agent/text.h"

#include <nettle/base64.h>

#include "tools/runsbx/message.h"

#define REPLACEMENT "\xef\xbf\xbd"
#define ESCAPED_REPLACEMENT "\\ufffd"
#define ESCAPE_BYTES (sizeof(ESCAPED_REPLACEMENT) - 1)
/* The second digit of \uD800 to \uDBFF, and of \uDC00 to \uDFFF. */
#define HIGH_SURROGATES "89abAB"
#define LOW_SURROGATES "cdefCDEF"
#define MAX_CHARACTER_BYTES 4

json_t *text_json(const char *data, size_t size)
{
	autobuf struct buf text = { 0 };
	size_t copied = 0;
	uint32_t code;

	for (size_t at = 0; at < size;) {
		const size_t length = utf8_decode(data + at, size - at, &code);

		if (length == 0) {
			buf_append(&text, data + copied, at - copied);
			buf_append(&text, REPLACEMENT, strlen(REPLACEMENT));
			copied = at + 1;
		}
		at += MAX(length, 1);
	}
	if (copied == 0)
		return json_stringn_nocheck(size ? data : "", size);
	buf_append(&text, data + copied, size - copied);
	return json_stringn_nocheck(text.data, text.length);
}

json_t *text_base64(const void *data, size_t size)
{
	const size_t length = BASE64_ENCODE_RAW_LENGTH(size);
	autofree char *text = xcalloc(length + 1, 1);

	base64_encode_raw(text, size, data);
	return json_stringn_nocheck(text, length);
}

static bool is_surrogate(const char *text, const char *second_digits)
{
	return (skip_prefix(text, "\\ud") || skip_prefix(text, "\\uD")) &&
	       strspn(text + 3, second_digits) > 0 &&
	       strspn(text + 4, "0123456789abcdefABCDEF") >= 2;
}

static void mend_surrogates(char *text)
{
	while ((text = strchr(text, '\\')) && text[1]) {
		const bool is_high = is_surrogate(text, HIGH_SURROGATES);

		if (is_high && is_surrogate(text + ESCAPE_BYTES, LOW_SURROGATES))
			text += 2 * ESCAPE_BYTES;
		else if (is_high || is_surrogate(text, LOW_SURROGATES))
			text = mempcpy(text, ESCAPED_REPLACEMENT, ESCAPE_BYTES);
		else
			text += 2;
	}
}

json_t *text_parse(const char *text, size_t size, size_t flags, json_error_t *error)
{
	autobuf struct buf mended = { 0 };

	buf_extend(&mended, 0);
	buf_append(&mended, text, size);
	mend_surrogates(mended.data);
	return json_loadb(mended.data, size, flags, error);
}

size_t text_whole_length(const char *data, size_t size)
{
	for (size_t back = 1; back < MAX_CHARACTER_BYTES && back <= size; back++) {
		const unsigned char byte = (unsigned char)data[size - back];
		const size_t length = byte >= 0xf0 ? 4 : byte >= 0xe0 ? 3 : byte >= 0xc0 ? 2 : 1;

		if ((byte & 0xc0) != 0x80)
			return length > back ? size - back : size;
	}
	return size;
}

static bool has_at(const char *data, size_t size, size_t at, const char *mark)
{
	return size >= at + strlen(mark) && memcmp(data + at, mark, strlen(mark)) == 0;
}

const char *text_picture_type(const char *data, size_t size)
{
	if (has_at(data, size, 0, "\x89PNG\r\n\x1a\n"))
		return "image/png";
	if (has_at(data, size, 0, "\xff\xd8\xff"))
		return "image/jpeg";
	if (has_at(data, size, 0, "GIF87a") || has_at(data, size, 0, "GIF89a"))
		return "image/gif";
	if (has_at(data, size, 0, "RIFF") && has_at(data, size, 8, "WEBP"))
		return "image/webp";
	return NULL;
}
