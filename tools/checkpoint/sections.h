/* What is in a checkpoint file's sections, on its way from a sentry or to one. */
#pragma once

#include "tools/checkpoint/chunks.h"

/* In the layer: a stretch of a file's data follows this. One of no length ends the file. */
struct stretch_head {
	uint64_t offset, length;
};

/* Each of these does a whole section, and closes no socket but the layer's. */

int save_description(struct chunk_writer *writer, const struct buf *description);
int save_layer(struct chunk_writer *writer, int socket);
int save_state(struct chunk_writer *writer, int socket);

/*
 * `room` is how much the sandbox may hold, beyond which a file is refused however well it packs.
 * They fail with -EPIPE, and no words, once the sentry has stopped reading: it says why.
 */
int load_description(struct chunk_reader *chunks, struct buf *description);
int load_layer(struct chunk_reader *chunks, int socket, uint64_t room);
int load_state(struct chunk_reader *chunks, int socket, uint64_t room);
