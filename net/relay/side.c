#include "net/relay/side.h"

#include <openssl/err.h>
#include <sys/socket.h>

/* The result of a TLS call, as a system call would give it. */
static ssize_t as_result(const SSL *tls, int result)
{
	if (result > 0)
		return result;

	const int error = SSL_get_error(tls, result);
	ERR_clear_error();
	if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE)
		return -EAGAIN;
	return error == SSL_ERROR_ZERO_RETURN ? 0 : -EPROTO;
}

static ssize_t receive(struct side *side, char *room, size_t size)
{
	if (side->tls)
		return as_result(side->tls, SSL_read(side->tls, room, (int)size));
	return check_long(recv(side->fd, room, size, 0));
}

static ssize_t transmit(struct side *side, const char *data, size_t size)
{
	if (side->tls)
		return as_result(side->tls, SSL_write(side->tls, data, (int)size));
	return check_long(send(side->fd, data, size, MSG_NOSIGNAL));
}

bool side_read(struct side *side)
{
	size_t length = 0;
	ssize_t size = 0;

	if (side->input.left || side->ended)
		return false;
	if (!side->buffer)
		side->buffer = xreallocarray(NULL, SIDE_BUFFER_SIZE, 1);
	while (length < SIDE_BUFFER_SIZE &&
	       (size = receive(side, side->buffer + length, SIDE_BUFFER_SIZE - length)) > 0)
		length += (size_t)size;
	side->input = reader_of(side->buffer, length);
	side->total_read += length;
	side->ended = size <= 0 && size != -EAGAIN;
	side->orderly = size == 0;
	return length || side->ended;
}

bool side_write(struct side *side, struct buf *output)
{
	const size_t before = side->sent;

	if (!output->length)
		return false;
	while (side->sent < output->length && !side->deaf) {
		const ssize_t size =
			transmit(side, output->data + side->sent, output->length - side->sent);

		if (size == -EAGAIN)
			return side->sent > before;
		side->total_written += (size_t)MAX(size, 0);
		if (size > 0)
			side->sent += (size_t)size;
		else
			side->deaf = true;
	}
	side->sent = 0;
	buf_truncate(output, 0);
	return true;
}

bool side_shut(struct side *side)
{
	if (side->shut)
		return false;
	if (side->tls && !side->deaf) {
		const int result = SSL_shutdown(side->tls);

		if (result < 0 && as_result(side->tls, result) == -EAGAIN)
			return false;
	}
	shutdown(side->fd, SHUT_WR);
	side->shut = true;
	return true;
}

void side_free(struct side *side)
{
	SSL_free(take_ptr(&side->tls));
	free(take_ptr(&side->buffer));
}
