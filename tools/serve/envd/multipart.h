/* Reads multipart/form-data as it comes, holding no more of it than a piece and a part's headers.
 */
#pragma once

#include "platform/buf.h"

/* Returns how much it has put in `data`, 0 at the end, or a failure with its cause in `why`. */
struct byte_source {
	ssize_t (*read)(void *context, void *data, size_t size, struct buf *why);
	void *context;
};

/* Zero it first. A malformed body fails with -EINVAL, and an oversized part of it with -EMSGSIZE.
 */
struct multipart {
	/* Of the current part. The second is NULL where none was given. */
	char *name, *filename;

	struct byte_source source;
	struct buf delimiter, window;
	size_t taken, skipped;
	bool at_delimiter;
};

/* `type` is the whole Content-Type. */
int multipart_open(struct multipart *parser, const char *type, struct byte_source source,
		   struct buf *why);

/* Goes on to the next part. Returns 1, or 0 after the last. */
int multipart_next(struct multipart *parser, struct buf *why);

/* Returns the size of its next piece, which lasts until the next call; or 0 once it is whole. */
ssize_t multipart_read(struct multipart *parser, const void **data, struct buf *why);

void multipart_free(struct multipart *parser);
#define automultipart __attribute__((cleanup(multipart_free)))
