/*
 * A checkpoint file as three sections of bytes, each in one or more chunks that are compressed and
 * sealed by themselves. So both ways take little memory, and no byte is used before it is verified.
 */
#pragma once

#include <zstd.h>

#include "tools/checkpoint/seal.h"

#define MAX_CHUNK_SIZE (1u << 20)

enum section {
	SECTION_DESCRIPTION = 1,
	SECTION_LAYER = 2,
	SECTION_STATE = 3,
};

/* In the `section` of a section's last chunk. That of the state ends the file. */
#define CHUNK_IS_LAST 0x100u

/* Zero either, and free it whatever has failed. Neither closes its descriptor. */

struct chunk_writer {
	int fd;
	const char *name;
	struct buf *why;
	struct seal seal;
	ZSTD_CCtx *compressor;
	enum section section;
	char *data;
	size_t size;
	uint8_t *sealed;
};

/* Writes the header. `key` is empty for none. Each later failure is explained in `why` too. */
int writer_open(struct chunk_writer *writer, int fd, const char *name, const struct buf *key,
		struct buf *why);
int writer_put(struct chunk_writer *writer, const void *data, size_t size);
int writer_end_section(struct chunk_writer *writer);
void writer_free(struct chunk_writer *writer);

struct chunk_reader {
	int fd;
	const char *name;
	struct buf *why;
	struct seal seal;
	ZSTD_DCtx *decompressor;
	enum section section;
	bool in_last_chunk;
	uint8_t *sealed;
	char *data;
	struct reader rest;
};

int chunks_open(struct chunk_reader *chunks, int fd, const char *name, const struct buf *key,
		struct buf *why);

/*
 * Points `data` at up to `most` further bytes of the section, until the next call. Returns their
 * count, or 0 at its end. The state's last bytes come only once the whole file has proved sound.
 */
ssize_t chunks_next(struct chunk_reader *chunks, const void **data, size_t most);

/* Copies exactly `size` bytes. */
int chunks_read(struct chunk_reader *chunks, void *out, size_t size);

/* Fails unless the section has been read to its end. */
int chunks_end_section(struct chunk_reader *chunks);
void chunks_free(struct chunk_reader *chunks);
