#include "tools/runsbx/textfile.h"

#include <fcntl.h>

#include "tools/runsbx/message.h"

#define UTF8_MARK "\xef\xbb\xbf"

static void append_utf8(struct buf *out, uint32_t code)
{
	static const unsigned char lead[] = { [2] = 0xc0, [3] = 0xe0, [4] = 0xf0 };
	size_t length = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
	unsigned char *bytes = buf_extend(out, length);

	for (size_t i = length - 1; i > 0; i--, code >>= 6)
		bytes[i] = 0x80 | (code & 0x3f);
	bytes[0] = lead[length] | (unsigned char)code;
}

static uint32_t read_unit(struct reader *reader, bool big_endian)
{
	const unsigned char *bytes = reader_bytes(reader, 2);

	if (!bytes)
		return 0;
	return big_endian ? bytes[0] << 8 | bytes[1] : bytes[1] << 8 | bytes[0];
}

/* Stops at the first flaw, with what came before it in `out`. */
static int convert_utf16(struct reader reader, bool big_endian, struct buf *out)
{
	while (reader.left > 0) {
		uint32_t code = read_unit(&reader, big_endian);

		if (reader.failed || (code & 0xfc00) == 0xdc00)
			return -EILSEQ;
		if ((code & 0xfc00) == 0xd800) {
			uint32_t low = read_unit(&reader, big_endian);

			if ((low & 0xfc00) != 0xdc00)
				return -EILSEQ;
			code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
		}
		append_utf8(out, code);
	}
	return 0;
}

static int convert(const char *data, size_t size, struct buf *out)
{
	if (size >= 2 && (memcmp(data, "\xff\xfe", 2) == 0 || memcmp(data, "\xfe\xff", 2) == 0))
		return convert_utf16(reader_of(data, size), data[0] == '\xfe', out);
	buf_append(out, data, size);
	return 0;
}

/* Rewrites `text` up to its first NUL, and returns the number of the line that it ends in. */
static unsigned normalise_lines(struct buf *text)
{
	const char *in = text->data;
	char *out = text->data;
	unsigned line = 1;

	while (*in) {
		/* Files that were joined have a mark where each began. */
		if ((out == text->data || out[-1] == '\n') && skip_prefix(in, UTF8_MARK)) {
			in += strlen(UTF8_MARK);
		} else if (*in == '\r' || *in == '\n') {
			in += skip_prefix(in, "\r\n") ? 2 : 1;
			*out++ = '\n';
			line++;
		} else {
			*out++ = *in++;
		}
	}
	buf_truncate(text, (size_t)(out - text->data));
	return line;
}

int textfile_decode(const char *path, const void *data, size_t size, struct buf *text,
		    struct buf *why)
{
	buf_extend(text, 0);

	int err = convert(data, size, text);
	bool has_nul = strlen(text->data) < text->length;
	unsigned line = normalise_lines(text);

	if (has_nul)
		return explain(why, -EILSEQ,
			       "%s:%u: a NUL byte, so this is not text, or is UTF-16 without a "
			       "byte-order mark; save it as UTF-8",
			       path, line);
	if (err < 0)
		return explain(why, err, "%s:%u: the UTF-16 text is damaged; save it as UTF-8",
			       path, line);
	return 0;
}

int textfile_read(const char *path, struct buf *text, struct buf *why)
{
	autobuf struct buf bytes = { 0 };
	autoclose int fd = check(open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY));
	int err = fd < 0 ? fd : buf_read_all(&bytes, fd, TEXTFILE_MAX_BYTES);

	if (err == -EFBIG)
		return explain(why, err, "%s is over the limit of %u MiB; name a smaller file",
			       path, TEXTFILE_MAX_BYTES >> 20);
	if (err < 0)
		return explain(why, err, "cannot read %s: %s; name a readable file", path,
			       strerror(-err));
	return textfile_decode(path, bytes.data, bytes.length, text, why);
}
