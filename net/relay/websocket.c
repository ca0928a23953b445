/*
 * A whole message keeps its frame, since masking keeps its length. The bytes held back at the end
 * of a fragment belong to a later one, so a fragmented message is cut into fragments anew.
 */
#include "net/relay/websocket.h"

/* The first byte of a frame. */
#define FINAL 0x80
#define RESERVED 0x70
#define OPCODE 0x0f
#define CONTROL 0x08
#define CONTINUATION 0

/* The second. Only clients may set its top bit. */
#define LENGTH_16 126
#define LENGTH_64 127

static size_t header_size(uint8_t length_code)
{
	return 2 + (length_code == LENGTH_16 ? 2 : length_code == LENGTH_64 ? 8 : 0);
}

static void put_fragment(struct websocket *socket, bool final, const struct buf *payload,
			 struct buf *out)
{
	const uint64_t length = payload->length;
	const uint8_t code = length < LENGTH_16     ? (uint8_t)length
			     : length <= UINT16_MAX ? LENGTH_16
						    : LENGTH_64;
	uint8_t header[WEBSOCKET_MAX_HEADER] = { (final ? FINAL : 0) | socket->fragment_opcode,
						 code };
	const size_t size = header_size(code);

	for (size_t i = 2; i < size; i++)
		header[i] = (uint8_t)(length >> 8 * (size - 1 - i));
	buf_append(out, header, size);
	buf_append(out, payload->data, length);
	socket->fragment_opcode = CONTINUATION;
}

static bool is_fragment(const struct websocket *socket)
{
	return socket->in_fragments && !(socket->header[0] & CONTROL);
}

static int start_frame(struct websocket *socket, struct buf *out)
{
	const uint8_t *header = socket->header, opcode = header[0] & OPCODE;

	if (header[0] & RESERVED || header[1] > LENGTH_64)
		return -EBADMSG;
	if (opcode & CONTROL ? !(header[0] & FINAL) || header[1] >= LENGTH_16
			     : (opcode == CONTINUATION) != socket->in_fragments)
		return -EBADMSG;
	socket->payload_left = header[1] < LENGTH_16 ? header[1] : 0;
	for (size_t i = 2; i < socket->header_length; i++)
		socket->payload_left = socket->payload_left << 8 | header[i];
	if (!(header[0] & FINAL) && !socket->in_fragments) {
		socket->in_fragments = true;
		socket->fragment_opcode = opcode;
	}
	if (!is_fragment(socket))
		buf_append(out, header, socket->header_length);
	socket->in_payload = true;
	return 0;
}

static void take_payload(struct websocket *socket, const struct mask *mask, struct reader *input,
			 struct buf *out)
{
	const size_t size = MIN(socket->payload_left, input->left);
	const bool fragment = is_fragment(socket);
	const bool final = size == socket->payload_left && socket->header[0] & FINAL;
	struct mask_stream *stream = fragment ? &socket->fragments : &socket->frame;
	autobuf struct buf payload = { 0 };

	mask_feed(mask, stream, reader_bytes(input, size), size, fragment ? &payload : out);
	if (final)
		mask_finish(mask, stream, fragment ? &payload : out);
	if (fragment && (final || payload.length)) {
		put_fragment(socket, final, &payload, out);
		socket->in_fragments = !final;
	}
	socket->payload_left -= size;
	if (!socket->payload_left) {
		socket->in_payload = false;
		socket->header_length = 0;
	}
}

int websocket_feed(struct websocket *socket, const struct mask *mask, struct reader *input,
		   struct buf *out)
{
	while (input->left) {
		if (!socket->in_payload) {
			socket->header[socket->header_length++] =
				*(const uint8_t *)reader_bytes(input, 1);
			if (socket->header_length < header_size(socket->header[1]))
				continue;

			int err = start_frame(socket, out);
			if (err < 0)
				return err;
		}
		take_payload(socket, mask, input, out);
	}
	return 0;
}

void websocket_free(struct websocket *socket)
{
	buf_free(&socket->frame.held);
	buf_free(&socket->fragments.held);
}
