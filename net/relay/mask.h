/*
 * Overwrites secret values in a stream with asterisks, byte for byte, so that no length changes.
 * The last word of the stream is held back, whether or not it starts like a value.
 */
#pragma once

#include "platform/buf.h"

/* The strings to overwrite. Zeroed, it has none. */
struct mask {
	struct buf strings; /* each ends with a NUL */
	size_t longest;
	bool has_other_bytes; /* than those of a word, so that the last line is held back */
};

void mask_free(struct mask *mask);

/* Adds `text`, which has no control characters, as it stands. */
void mask_add(struct mask *mask, const char *text);

void mask_add_all(struct mask *mask, const struct mask *other);

/* Adds `value` also as it looks in a URL, in a JSON string and anywhere inside base64. */
void mask_add_spellings(struct mask *mask, const char *value);

/* Adds masked bytes that stand alone to `out`. */
void mask_whole(const struct mask *mask, const char *data, size_t size, struct buf *out);

/* Zeroed, it is at the start of a stream. */
struct mask_stream {
	struct buf held;
	size_t covered; /* how many of those are the end of a value whose start has gone out */
};

/* Adds to `out` all that can be released once `data` has arrived. */
void mask_feed(const struct mask *mask, struct mask_stream *stream, const char *data, size_t size,
	       struct buf *out);

/* Releases the rest, and frees the stream's memory. */
void mask_finish(const struct mask *mask, struct mask_stream *stream, struct buf *out);
