/* One side of an intercepted connection: non-blocking reads and writes, with or without TLS. */
#pragma once

#include "platform/buf.h"

#include <openssl/ssl.h>

#define SIDE_BUFFER_SIZE (64u << 10)

struct side {
	int fd;
	SSL *tls;            /* or NULL */
	struct reader input; /* what was read and is not yet used */
	size_t sent;         /* of the buffer that is being written */
	bool ended, orderly; /* whether the peer has stopped sending, and whether it meant to */
	bool deaf, shut; /* whether the peer has stopped listening, and whether we have stopped */
	uint64_t total_read, total_written;
	char *buffer;
};

/* These three do what they can without waiting, and return whether that was anything. */

/* Refills `input` if it is empty. */
bool side_read(struct side *side);

/* Writes `output`, and empties it once all is gone. What a deaf peer cannot take is dropped. */
bool side_write(struct side *side, struct buf *output);

/* Ends our direction in an orderly way. */
bool side_shut(struct side *side);

/* Leaves the descriptor open. */
void side_free(struct side *side);
