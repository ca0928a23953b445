/* The control protocol's framing. The first byte sets the size of the pieces that the rest come in.
 */
#include "sentry/control.h"
#include "test/fuzz/fuzz.h"

#include <sys/socket.h>

/* Each message must be the next bytes of the stream, which `unread` follows. */
static int receive_all(int socket, struct control_message *message, struct reader *unread)
{
	int err;

	while ((err = control_receive(socket, message)) == 0) {
		size_t length = message->payload.length;

		reader_bytes(unread, sizeof(message->header));
		const void *sent = reader_bytes(unread, length);
		REQUIRE(!unread->failed && length <= CONTROL_MAX_PAYLOAD && message->fd_count == 0);
		REQUIRE(length == 0 || memcmp(sent, message->payload.data, length) == 0);
		control_message_reset(message);
	}
	return err;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct control_message message = { 0 };
	int ends[2], err = -EAGAIN;

	if (size == 0)
		return 0;
	REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);

	struct reader unread = reader_of(data + 1, size - 1);
	for (size_t at = 1, piece = data[0] + 1; at < size && err == -EAGAIN; at += piece) {
		REQUIRE(write_all(ends[0], data + at, MIN(piece, size - at)) == 0);
		err = receive_all(ends[1], &message, &unread);
	}
	close(ends[0]);
	if (err == -EAGAIN)
		REQUIRE(receive_all(ends[1], &message, &unread) == -EPIPE);
	else
		REQUIRE(err == -EBADMSG);
	control_message_reset(&message);
	close(ends[1]);
	return 0;
}
