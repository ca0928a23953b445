/* libarchive's own zstd filter writes no checksum, so corruption would go unseen. */
#include "tools/archive/output.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include "tools/runsbx/message.h"

#define BLOCK_BYTES (256u << 10)
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define GZIP_MEMORY_LEVEL 8

struct output {
	int fd;
	/* Takes some input, and adds to `block`. Returns whether more is to come of it. */
	bool (*encode)(struct output *output, struct reader *input, bool last);
	z_stream gzip;
	ZSTD_CCtx *zstd;
	size_t used;
	char block[BLOCK_BYTES];
};

static bool encode_plain(struct output *output, struct reader *input, bool last)
{
	const size_t size = MIN(input->left, BLOCK_BYTES - output->used);

	if (size)
		memcpy(output->block + output->used, reader_bytes(input, size), size);
	output->used += size;
	return input->left;
}

static bool encode_gzip(struct output *output, struct reader *input, bool last)
{
	z_stream *stream = &output->gzip;
	const uInt given = (uInt)MIN(input->left, BLOCK_BYTES);

	stream->next_in = (const Bytef *)input->next;
	stream->avail_in = given;
	stream->next_out = (Bytef *)output->block + output->used;
	stream->avail_out = (uInt)(BLOCK_BYTES - output->used);

	const int status = deflate(stream, last ? Z_FINISH : Z_NO_FLUSH);
	if (status == Z_STREAM_ERROR)
		fatal("zlib cannot compress");
	reader_bytes(input, given - stream->avail_in);
	output->used = BLOCK_BYTES - stream->avail_out;
	return last ? status != Z_STREAM_END : input->left > 0;
}

static bool encode_zstd(struct output *output, struct reader *input, bool last)
{
	ZSTD_inBuffer in = { input->next, input->left, 0 };
	ZSTD_outBuffer out = { output->block, BLOCK_BYTES, output->used };
	const size_t left =
		ZSTD_compressStream2(output->zstd, &out, &in, last ? ZSTD_e_end : ZSTD_e_continue);

	if (ZSTD_isError(left))
		fatal("zstd cannot compress: %s", ZSTD_getErrorName(left));
	reader_bytes(input, in.pos);
	output->used = out.pos;
	return last ? left > 0 : input->left > 0;
}

struct output *output_new(int fd, const char *compression)
{
	struct output *output = xcalloc(1, sizeof(*output));
	bool ready = true;

	output->fd = fd;
	output->encode = encode_plain;
	if (streq(compression, "gzip")) {
		output->encode = encode_gzip;
		ready = deflateInit2(&output->gzip, Z_DEFAULT_COMPRESSION, Z_DEFLATED,
				     GZIP_WINDOW_BITS, GZIP_MEMORY_LEVEL,
				     Z_DEFAULT_STRATEGY) == Z_OK;
	} else if (streq(compression, "zstd")) {
		output->encode = encode_zstd;
		output->zstd = ZSTD_createCCtx();
		ready = output->zstd &&
			!ZSTD_isError(ZSTD_CCtx_setParameter(output->zstd, ZSTD_c_checksumFlag, 1));
	}
	if (!ready)
		fatal("cannot start %s; free some memory", compression);
	return output;
}

static int flush(struct output *output)
{
	const struct buf block = { .data = output->block, .length = output->used };

	output->used = 0;
	return write_waiting(output->fd, &block);
}

static int pass(struct output *output, struct reader input, bool last)
{
	for (bool more = true; more;) {
		more = output->encode(output, &input, last);

		int err = output->used == BLOCK_BYTES || last ? flush(output) : 0;
		if (err < 0)
			return err;
	}
	return 0;
}

int output_write(struct output *output, const void *data, size_t size)
{
	return size ? pass(output, reader_of(data, size), false) : 0;
}

int output_finish(struct output *output)
{
	return pass(output, reader_of("", 0), true);
}

void output_free(struct output *output)
{
	if (output->encode == encode_gzip)
		deflateEnd(&output->gzip);
	ZSTD_freeCCtx(output->zstd);
	free(output);
}
