#include "net/relay/inflater.h"

#define ZLIB_CONST
#include <strings.h>
#include <zlib.h>

#define DETECT_HEADER 32

struct inflater {
	z_stream stream;
};

struct inflater *inflater_new(const char *coding)
{
	if (strcasecmp(coding, "gzip") && strcasecmp(coding, "x-gzip") &&
	    strcasecmp(coding, "deflate"))
		return NULL;

	struct inflater *inflater = xcalloc(1, sizeof(*inflater));
	if (inflateInit2(&inflater->stream, MAX_WBITS + DETECT_HEADER) != Z_OK)
		fatal("out of memory");
	return inflater;
}

void inflater_free(struct inflater *inflater)
{
	if (inflater)
		inflateEnd(&inflater->stream);
	free(inflater);
}

int inflater_feed(struct inflater *inflater, struct reader data, struct buf *out)
{
	z_stream *stream = &inflater->stream;
	Bytef block[16 << 10];

	stream->next_in = (const Bytef *)data.next;
	stream->avail_in = (uInt)data.left;
	do {
		stream->next_out = block;
		stream->avail_out = sizeof(block);

		const int result = inflate(stream, Z_SYNC_FLUSH);
		if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
			return -EBADMSG;
		buf_append(out, block, sizeof(block) - stream->avail_out);
		/* Another member may follow. */
		if (result == Z_STREAM_END)
			inflateReset(stream);
	} while (stream->avail_in || !stream->avail_out);
	return 0;
}

bool inflater_is_whole(const struct inflater *inflater)
{
	return inflater->stream.total_in == 0;
}
