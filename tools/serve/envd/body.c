#include "tools/serve/envd/body.h"

#include <strings.h>

#include "tools/runsbx/message.h"

#define GZIP_ONLY (MAX_WBITS + 16)

static ssize_t read_plain(void *context, void *data, size_t size, struct buf *why)
{
	const struct body *body = context;
	const ssize_t got = http_read(body->request, data, size);

	return got < 0 ? explain(why, -EINVAL, "the body was cut short") : got;
}

static ssize_t read_gzip(void *context, void *data, size_t size, struct buf *why)
{
	struct body *body = context;
	z_stream *stream = &body->inflater;

	stream->next_out = data;
	stream->avail_out = (uInt)size;
	while (stream->avail_out == size) {
		if (stream->avail_in == 0) {
			const ssize_t got = read_plain(body, body->input, sizeof(body->input), why);

			if (got < 0 || (got == 0 && !body->within_member))
				return got;
			stream->next_in = body->input;
			stream->avail_in = (uInt)got;
		}

		const int result = inflate(stream, Z_NO_FLUSH);
		if (result != Z_OK && result != Z_STREAM_END)
			return explain(why, -EINVAL, "the body is not whole gzip: %s",
				       stream->msg ?: "it ends early");
		/* Another may follow. */
		body->within_member = result == Z_OK;
		if (result == Z_STREAM_END)
			inflateReset(stream);
	}
	return (ssize_t)(size - stream->avail_out);
}

int body_open(struct body *body, struct request *request, struct byte_source *source,
	      struct buf *why)
{
	const char *encoding = http_header(request, "Content-Encoding") ?: "identity";

	body->request = request;
	*source = (struct byte_source){ read_plain, body };
	if (strcasecmp(encoding, "identity") == 0)
		return 0;
	if (strcasecmp(encoding, "gzip") != 0)
		return explain(why, -EINVAL, "the Content-Encoding is '%.40s'; use gzip or none",
			       encoding);
	if (inflateInit2(&body->inflater, GZIP_ONLY) != Z_OK)
		return explain(why, -ENOMEM, "cannot start to decompress the body");
	body->compressed = body->within_member = true;
	source->read = read_gzip;
	return 0;
}

void body_close(struct body *body)
{
	if (body->compressed)
		inflateEnd(&body->inflater);
}
