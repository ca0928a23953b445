/*
 * A checkpoint file's header, and the seal that it sets for each chunk: a checksum or, with a key,
 * AES-256-GCM. docs/checkpoint-format.md has the layout.
 */
#pragma once

#include <nettle/gcm.h>

#include "platform/buf.h"

#define FILE_VERSION 1
#define FILE_HEADER_SIZE 76
#define TAG_SIZE 16

/* A chunk is this, `stored_size` bytes and a tag. Its data is compressed unless the sizes agree. */
struct chunk_head {
	uint32_t section, size, stored_size;
	uint32_t check; /* so that a damaged size is not taken for a file that was cut */
};

struct seal {
	bool encrypts;
	uint64_t seed;   /* ties checksums to this file */
	uint64_t number; /* of the present chunk */
	struct gcm_aes256_ctx cipher;
};

/* Adds a new file's header to `out`. `key` is empty for none. */
void seal_create(struct seal *seal, const struct buf *key, struct buf *out);

/* Takes the file's first `size` bytes, which are all that it has or FILE_HEADER_SIZE. */
int seal_accept(struct seal *seal, const struct buf *key, const void *bytes, size_t size,
		const char *name, struct buf *why);

uint32_t seal_head_check(const struct seal *seal, const struct chunk_head *head);

/* These two work in place on the stored bytes and the tag after them, and go on to the next chunk.
 */
void seal_chunk(struct seal *seal, const struct chunk_head *head, uint8_t *body);
bool seal_open_chunk(struct seal *seal, const struct chunk_head *head, uint8_t *body);

/* Explain that the file `name` is cut short or corrupt. `fault` goes on from "it is corrupt: ". */
int refuse_cut(const char *name, struct buf *why);
int refuse_corrupt(const char *name, const char *fault, struct buf *why);
