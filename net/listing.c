#include "net/listing.h"

#include "net/wire.h"

#define ACCEPTS_CONNECTIONS 0x10000
#define UNIX_UNCONNECTED 1
#define UNIX_CONNECTED 3

static void write_heading(struct buf *out, int family, int type)
{
	if (family == AF_UNIX) {
		buf_printf(out, "Num       RefCount Protocol Flags    Type St Inode Path\n");
		return;
	}
	buf_printf(out,
		   "  sl  %s st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode%s\n",
		   family == AF_INET ? "local_address rem_address  "
				     : "local_address                         "
				       "remote_address                       ",
		   type == SOCK_DGRAM ? " ref pointer drops" : "");
}

static void write_address(struct buf *out, const struct address *address)
{
	struct endpoint endpoint = endpoint_of(address);

	for (int word = address->family == AF_INET ? 3 : 0; word < 4; word++)
		buf_printf(out, "%08X", endpoint.ip.s6_addr32[word]);
	buf_printf(out, ":%04X ", endpoint.port);
}

static void write_inet(struct buf *out, const struct socket *socket, int row)
{
	buf_printf(out, "%4d: ", row);
	write_address(out, &socket->local);
	write_address(out, &socket->peer);
	buf_printf(out, "%02X 00000000:%08X 00:00000000 00000000 %5u        0 %lu 1 %016d %s\n",
		   socket_tcp_state(socket), socket->stream.queued_count, socket->node.attr.uid,
		   socket->node.attr.ino, 0, socket->routed ? "0" : "100 0 0 10 0");
}

static void write_unix(struct buf *out, const struct socket *socket)
{
	const char *name = socket->local.bytes + sizeof(sa_family_t);
	size_t length = name[0] ? strlen(name) : socket->local.length - sizeof(sa_family_t);

	buf_printf(out, "%016d: 00000002 00000000 %08X %04X %02X %5lu%s", 0,
		   socket->state == SOCKET_LISTENING ? ACCEPTS_CONNECTIONS : 0, socket->type,
		   socket->state == SOCKET_CONNECTED ? UNIX_CONNECTED : UNIX_UNCONNECTED,
		   socket->node.attr.ino, length ? " " : "");
	for (size_t i = 0; i < length; i++)
		buf_append(out, name[i] ? &name[i] : "@", 1);
	buf_append(out, "\n", 1);
}

static bool is_open(const struct socket *socket)
{
	return socket->counted || socket->wire >= 0 || socket->stream.listener;
}

/* As on Linux, a socket that takes no part in any traffic is left out. */
static bool is_active(const struct socket *socket)
{
	return socket->routed ? socket->named
			      : socket->state != SOCKET_IDLE && socket->state != SOCKET_SPENT;
}

void listing_write(struct buf *out, int family, int type, void (*take_census)(void))
{
	int row = 0;

	wire_catch_up();
	list_for_each(socket, socket_list(), struct socket, link)
		socket->counted = false;
	take_census();

	write_heading(out, family, type);
	list_for_each(socket, socket_list(), struct socket, link) {
		if (socket->family != family || !is_open(socket))
			continue;
		if (family == AF_UNIX)
			write_unix(out, socket);
		else if (socket->type == type && is_active(socket))
			write_inet(out, socket, row++);
	}
}
