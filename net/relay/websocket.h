/* Masks secret values in the frames that a WebSocket server sends, across fragments too. */
#pragma once

#include "net/relay/mask.h"

#define WEBSOCKET_MAX_HEADER 10

/* Zeroed, it is between frames. */
struct websocket {
	uint8_t header[WEBSOCKET_MAX_HEADER];
	size_t header_length;
	uint64_t payload_left;
	bool in_payload, in_fragments;
	uint8_t fragment_opcode; /* for the next fragment that goes out */
	struct mask_stream frame, fragments;
};

/* Takes all of `input`. Returns -EBADMSG for a frame that is malformed or needs an extension. */
int websocket_feed(struct websocket *socket, const struct mask *mask, struct reader *input,
		   struct buf *out);

void websocket_free(struct websocket *socket);
