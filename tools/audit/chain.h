/*
 * The hash chain. A line ends with ,"seq":N,"hash":"HEX"} where HEX is the SHA-256 of the previous
 * line's HEX and then of this line up to the end of N. With a key, it is an HMAC, and named "hmac".
 */
#pragma once

#include "platform/buf.h"

#define HASH_DIGITS 64
/* No seal is longer. */
#define SEAL_MAX_SIZE 128

struct seal {
	uint64_t seq;
	bool keyed;
	char hash[HASH_DIGITS + 1];
};

struct chain {
	struct buf key; /* or empty */
	struct seal last;
};

/*
 * Starts an empty chain. `key_fd` is what opening `key_file` gave, a negative errno included; that
 * name is "" for no key. Free `chain` whatever the result.
 */
int chain_init(struct chain *chain, int key_fd, const char *key_file, struct buf *why);
void chain_rewind(struct chain *chain);
void chain_free(struct chain *chain);

/* Adds `body`, which is a JSON object but for its closing brace, to `out` as the next line. */
void chain_append(struct chain *chain, const char *body, size_t size, struct buf *out);

/* Reads the seal at the end of a line, which comes without its newline. -EBADMSG if it has none. */
int seal_parse(const char *line, size_t size, struct seal *seal);

/* Whether a line with that seal is the one that follows the chain's last. */
bool chain_is_continued_by(const struct chain *chain, const char *line, size_t size,
			   const struct seal *seal);
