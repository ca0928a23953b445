/*
 * Uploads. The first byte sets the size of the pieces that the body comes in, which must make no
 * difference. Then come the Content-Type, a line feed and the body.
 */
#include "tools/serve/envd/multipart.h"
#include "test/fuzz/fuzz.h"

struct pieces {
	struct reader body;
	size_t size;
};

static ssize_t read_piece(void *context, void *data, size_t size, struct buf *why)
{
	struct pieces *pieces = context;

	size = MIN(MIN(size, pieces->size), pieces->body.left);
	memcpy(data, reader_bytes(&pieces->body, size), size);
	return (ssize_t)size;
}

/* Only whole parts count: how much of a broken one is passed on depends on the pieces. */
static void transcribe(const char *type, struct pieces pieces, struct buf *transcript)
{
	automultipart struct multipart parser = { 0 };
	autobuf struct buf why = { 0 };
	ssize_t result =
		multipart_open(&parser, type, (struct byte_source){ read_piece, &pieces }, &why);

	while (result == 0 && (result = multipart_next(&parser, &why)) > 0) {
		const size_t before = transcript->length;
		const void *data;

		buf_printf(transcript, "\n%s\n%s\n", parser.name, parser.filename ?: "-");
		while ((result = multipart_read(&parser, &data, &why)) > 0)
			buf_append(transcript, data, (size_t)result);
		if (result < 0)
			buf_truncate(transcript, before);
	}
	REQUIRE((result < 0) == (why.length > 0));
	buf_printf(transcript, "%zd", result);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const uint8_t *end = size > 1 ? memchr(data + 1, '\n', size - 1) : NULL;
	autobuf struct buf whole = { 0 };
	autobuf struct buf cut = { 0 };

	if (!end)
		return 0;

	autofree char *type = xasprintf("%.*s", (int)(end - data - 1), data + 1);
	const struct reader body = reader_of(end + 1, size - (size_t)(end + 1 - data));
	transcribe(type, (struct pieces){ body, SIZE_MAX }, &whole);
	transcribe(type, (struct pieces){ body, data[0] + 1 }, &cut);
	REQUIRE(whole.length == cut.length && memcmp(whole.data, cut.data, cut.length) == 0);
	return 0;
}
