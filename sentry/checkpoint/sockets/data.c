#include "sentry/checkpoint/sockets/data.h"

#include "net/unread.h"

#include <sys/ioctl.h>

/* Leaves room for the fields that come before a message. */
#define MAX_MESSAGE (PART_MAX_SIZE - 4096)

struct look {
	struct saver *saver;
	struct socket *socket;
	uint32_t kind;
	struct buf bytes;
	pid_t writer;
};

int socket_refuse(struct buf *why, const struct socket *socket, const char *cause)
{
	return state_refuse(why, "%s %s", socket->node.name, cause);
}

int socket_refuse_descriptors(struct buf *why, const struct socket *socket)
{
	return socket_refuse(why, socket,
			     "has descriptors on their way to it; have them received first");
}

/* The new pair can show only one writer. */
static int note_writer(struct look *look, pid_t writer)
{
	if (writer == getpid())
		writer = look->socket->earlier_sender;
	if (writer && look->writer && writer != look->writer)
		return socket_refuse(
			&look->saver->why, look->socket,
			"has SO_PASSCRED and data from several processes; have that read first");
	if (writer)
		look->writer = writer;
	return 0;
}

static int put_data(const struct unread *unread, void *context)
{
	struct look *look = context;
	const struct socket *socket = look->socket;
	autobuf struct buf head = { 0 };

	buf_put_u32(&head, socket->place);
	if (look->kind == PART_SOCKET_DATAGRAM) {
		const struct origin *origin =
			origins_find(&socket->mailbox.origins, &unread->stamp);

		record_write_origin(&head, origin ? origin : &(struct origin){ 0 });
	} else if (look->kind == PART_SOCKET_DATA) {
		const int err = note_writer(look, unread->writer);

		if (err < 0)
			return err;
		record_write_pid(&head, look->writer);
	}
	return saver_put_data(look->saver, look->kind, &head, unread->data, unread->size);
}

static int gather_bytes(const struct unread *unread, void *context)
{
	struct look *look = context;

	buf_append(&look->bytes, unread->data, unread->size);
	return note_writer(look, unread->writer);
}

static int put_bytes(struct look *look, int end)
{
	const struct buf *bytes = &look->bytes;
	int err = unread_bytes(end, gather_bytes, look);

	for (size_t left = bytes->length; err == 0 && left > 0;) {
		const struct unread piece = { .data = bytes->data + bytes->length - left,
					      .size = (left - 1) % UNREAD_PIECE_SIZE + 1 };

		err = put_data(&piece, look);
		left -= piece.size;
	}
	return err;
}

static int put_messages(struct look *look, uint32_t kind, int end, struct buf *empties)
{
	look->kind = kind;
	return unread_messages(end, empties, MAX_MESSAGE, put_data, look);
}

static int put_connection_data(struct look *look, int end, bool has_error)
{
	int size;

	look->kind = PART_SOCKET_DATA;
	if (look->socket->type == SOCK_STREAM)
		return put_bytes(look, end);
	if (!has_error)
		return put_messages(look, PART_SOCKET_DATA, end, &look->socket->empties);
	/* A peek would take the error. */
	if (ioctl(end, FIONREAD, &size) == 0 && size == 0)
		return 0;
	return socket_refuse(&look->saver->why, look->socket,
			     "has messages behind a pending error; have them read first");
}

int socket_save_data(struct saver *saver, struct socket *socket, const struct socket_record *record,
		     int end)
{
	struct look look = { .saver = saver, .socket = socket };
	int err = 0;

	if (role_is_connected(record->role))
		err = put_connection_data(&look, end, record->flags & SOCKET_RESET);
	if (record->role == ROLE_ROUTED && end >= 0)
		err = put_messages(&look, PART_SOCKET_DATAGRAM, end, &socket->empties);
	if (err == 0 && socket->mailbox.stalled)
		err = put_messages(&look, PART_SOCKET_WRITTEN, socket->wire, &socket->wire_empties);
	buf_free(&look.bytes);

	if (err == -ETOOMANYREFS)
		return socket_refuse_descriptors(&saver->why, socket);
	if (err == -EMSGSIZE)
		return socket_refuse(&saver->why, socket,
				     "has a message of 4 MiB; have that read first");
	return err;
}
