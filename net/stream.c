#include "net/stream.h"

#include "net/egress.h"
#include "net/name.h"
#include "net/wire.h"

#include <sys/ioctl.h>

#define MAX_BACKLOG 4096

/* Padding is kernel memory. Past this many, a client looks connected while it waits for room. */
#define MAX_PADDED 64
#define MAX_PADDING (1 << 20)

static unsigned int padded_count;

int stream_prepare(struct socket *socket, int end)
{
	/* Closing a wire with unread data makes the guest's end poll as failed, and not just shut.
	 */
	if (socket_is_tcp(socket) && send(end, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
		return -ENOBUFS;
	return wire_watch(socket, 0);
}

static int prepare_name(struct socket *socket)
{
	if (!socket_is_tcp(socket))
		return socket->named ? 0 : -EINVAL;

	int err = port_choose(socket);

	return err < 0 ? err : port_check_listen(socket);
}

static void end_padding(struct socket *server)
{
	if (server->stream.padding != UNPADDED)
		padded_count--;
	server->stream.padding = UNPADDED;
}

void stream_fail_connect(struct socket *client, int error)
{
	socket_close(client);
	client->error = error;
}

/* Ends a connection that waits for room. */
static void turn_away(struct socket *server)
{
	struct socket *client = server->partner;

	if (client && client->state == SOCKET_CONNECTING)
		stream_fail_connect(client, -ECONNREFUSED);
	end_padding(server);
	list_remove(&server->stream.link);
	server->stream.listener = NULL;
	wire_close(server);
	socket_put(server);
}

/* The guest may have the descriptor by now, so the census decides from here on. */
static void dequeue(struct socket *server)
{
	server->stream.listener->stream.queued_count--;
	server->stream.listener = NULL;
	list_remove(&server->stream.link);
	handle_hold(&server->handle);
	socket_put(server);
}

static void forget_queue(struct socket *listener)
{
	list_for_each(server, &listener->stream.queued, struct socket, stream.link)
		dequeue(server);
}

static bool has_room(struct socket *listener)
{
	/* Connections leave unseen if the guest reads from its listener, or dies in accept(). */
	if (listener->stream.queued_count > listener->stream.backlog && !wire_unread(listener))
		forget_queue(listener);
	return listener->stream.queued_count <= listener->stream.backlog;
}

/* Sends `wire` to the listener's guest, set up as the socket that it will accept. */
static int offer(struct socket *listener, struct socket *server, int wire)
{
	struct rights rights = { .count = 1, .fds = { wire } };
	int nonblocking = listener->stream.accepts_nonblocking;

	/* A guess, which saves the guest a call to set it whenever it is right. */
	server->stream.nonblocking = nonblocking;
	if (ioctl(wire, FIONBIO, &nonblocking) < 0)
		return last_error();
	options_apply(server, wire);
	return wire_send(listener, "", 1, &rights);
}

static void enqueue(struct socket *listener, struct socket *server)
{
	wire_close(server);
	list_remove(&server->stream.link);
	list_append(&listener->stream.queued, &server->stream.link);
	listener->stream.queued_count++;
}

/* Whether an offer that failed with `err` may work once the guest has accepted some. */
static bool is_temporary(const struct socket *listener, int err)
{
	return err == -EAGAIN || (err == -ETOOMANYREFS && listener->stream.queued_count > 0);
}

/* Returns false if it must go on waiting. */
static bool admit(struct socket *listener, struct socket *server)
{
	struct socket *client = server->partner;

	wire_discard(server, server->stream.padding_size);
	server->stream.padding_size = 0;
	end_padding(server);
	if (client && client->state == SOCKET_CONNECTING) {
		client->state = SOCKET_CONNECTED;
		waitq_wake(&client->waiters);
	}

	int err = offer(listener, server, server->wire);

	if (is_temporary(listener, err))
		return false;
	if (err < 0)
		turn_away(server);
	else
		enqueue(listener, server);
	return true;
}

static void admit_waiting(struct socket *listener)
{
	list_for_each(server, &listener->stream.waiting, struct socket, stream.link) {
		if (server->stream.padding == PADDING_DUE)
			continue;
		if (!has_room(listener) || !admit(listener, server))
			break;
	}
	waitq_wake(&listener->waiters);
}

static void open_doors(struct socket *socket)
{
	/* The guest's writes fail from now on. */
	shutdown(socket->wire, SHUT_RD);
	wire_discard(socket, SIZE_MAX);
	set_int_option(socket->wire, SO_SNDBUF, MAX_BACKLOG * 1024);
}

int stream_listen(struct socket *socket, const struct actor *actor, int backlog)
{
	if (socket->state != SOCKET_IDLE && socket->state != SOCKET_LISTENING)
		return -EINVAL;

	if (socket->state == SOCKET_IDLE) {
		int err = prepare_name(socket);

		if (err < 0)
			return err;
		open_doors(socket);
	}
	socket->state = SOCKET_LISTENING;
	socket->cred = actor_ucred(actor);
	socket->stream.backlog = MIN((unsigned int)backlog, MAX_BACKLOG);
	admit_waiting(socket);
	return 0;
}

/* The server's side of a connection from `client`, which stands for the client's wire. */
static int new_server(struct socket *listener, struct socket *client, struct socket **out)
{
	if (socket_new(listener->family, listener->type, listener->protocol, client->wire, out) < 0)
		return -ENOBUFS;

	struct socket *server = *out;

	server->state = SOCKET_CONNECTED;
	server->cred = listener->cred;
	server->options = listener->options;
	socket_set_owner(server, listener->node.attr.uid, listener->node.attr.gid);
	/* On Linux, what the guest wrote before it was connected would have been refused. */
	wire_discard(client, SIZE_MAX);
	return 0;
}

/* Takes over `server`, and leaves it waiting. */
static void link_up(struct socket *listener, struct socket *server, struct socket *client)
{
	socket_join(client, server);
	wire_move(server, client);
	client->state = SOCKET_CONNECTED;
	server->stream.listener = listener;
	list_append(&listener->stream.waiting, &server->stream.link);
}

static int connect_unix(struct socket *client, const struct actor *actor,
			const struct address *address, bool nonblocking)
{
	struct socket *listener;
	int err = name_find(client, actor, address, &listener);

	if (err < 0)
		return err;
	if (listener->state != SOCKET_LISTENING)
		return -ECONNREFUSED;
	if (client->state != SOCKET_IDLE)
		return client->state == SOCKET_CONNECTED ? -EISCONN : -EINVAL;
	if (client->options.value[OPTION_PASSCRED])
		name_choose(client);

	autosocket struct socket *server = NULL;

	err = has_room(listener) ? new_server(listener, client, &server) : -EAGAIN;
	if (err == 0)
		err = offer(listener, server, client->wire);
	if (is_temporary(listener, err))
		return nonblocking ? -EAGAIN : options_wait(client, actor, &listener->waiters);
	if (err < 0)
		return err == -EPIPE ? -ECONNREFUSED : -ENOBUFS;

	client->cred = actor_ucred(actor);
	client->peer = server->local = listener->local;
	server->peer = client->local;
	name_release(client);
	link_up(listener, socket_get(server), client);
	enqueue(listener, server);
	return 0;
}

/* A stream is writable until a quarter of its send buffer is in use. */
size_t stream_padding_for(const struct socket *socket)
{
	return MIN(options_send_buffer(socket) / 4 + 1, MAX_PADDING);
}

static int begin_padding(struct socket *server, struct socket *client)
{
	if (padded_count >= MAX_PADDED)
		return 0;
	padded_count++;
	server->stream.padding = PADDING_DUE;
	client->state = SOCKET_CONNECTING;
	return (int)stream_padding_for(client);
}

/* Leaves the server's side in `waiting` if the listener has no room yet. */
static int join_listener(struct socket *listener, struct socket *client, const struct flow *flow,
			 struct socket **waiting)
{
	struct socket *server;
	int err = new_server(listener, client, &server);

	if (err < 0)
		return err;
	port_connect(client, flow);
	port_connect(server, &(struct flow){ .from = flow->to, .to = flow->from });
	link_up(listener, server, client);

	if (has_room(listener) && admit(listener, server))
		return 0;
	wire_watch(server, 0);
	*waiting = server;
	return 0;
}

/* Returns as stream_connect() does, but 0 for an attempt that has merely begun. */
static int begin_tcp(struct socket *client, const struct flow *flow)
{
	const bool inside = ip_route(&flow->to.ip) == ROUTE_LOOPBACK;
	struct socket *listener = inside ? port_find(SOCK_STREAM, flow) : NULL;
	struct socket *waiting = NULL;

	if (!listener && egress_takes(&flow->to))
		return egress_connect(client, flow);
	if (!listener)
		return -ECONNREFUSED;

	int err = join_listener(listener, client, flow, &waiting);

	return waiting ? begin_padding(waiting, client) : err;
}

int stream_connect_for_host(const struct endpoint *to)
{
	const int family = ip_is_v4(&to->ip) ? AF_INET : AF_INET6;
	const struct address address = address_of(family, to);
	autosocket struct socket *client = NULL;
	autoclose int wire = -1;
	autoclose int end = wire_open(SOCK_STREAM, 0, &wire);
	struct socket *waiting;
	struct flow flow;

	if (end < 0)
		return end;

	int err = socket_new(family, SOCK_STREAM, IPPROTO_TCP, end, &client);
	if (err < 0)
		return err;
	wire_adopt(client, take_fd(&wire));
	options_apply(client, end);
	err = port_route(client, &address, &flow);
	if (err < 0)
		return err;

	struct socket *listener = port_find(SOCK_STREAM, &flow);

	err = listener ? join_listener(listener, client, &flow, &waiting) : -ECONNREFUSED;
	return err < 0 ? err : take_fd(&end);
}

int stream_await(struct socket *socket, const struct actor *actor, bool nonblocking)
{
	if (socket->state == SOCKET_CONNECTING) {
		int err = nonblocking ? -EAGAIN : options_wait(socket, actor, &socket->waiters);

		return err == -EAGAIN ? -EINPROGRESS : err;
	}
	socket->stream.unreported = false;
	if (socket->state == SOCKET_CONNECTED)
		return 0;
	return socket->error ? socket_take_error(socket) : -ECONNABORTED;
}

static int connect_tcp(struct socket *client, const struct actor *actor,
		       const struct address *address, bool nonblocking)
{
	struct flow flow = { 0 };

	if (client->state == SOCKET_CONNECTING && nonblocking)
		return -EALREADY;
	if (client->stream.unreported)
		return stream_await(client, actor, nonblocking);
	if (client->state != SOCKET_IDLE)
		return -EISCONN;

	int result = port_route(client, address, &flow);

	if (result == 0)
		result = begin_tcp(client, &flow);
	else if (result == -ENETUNREACH && ip_route(&flow.to.ip) == ROUTE_UNREACHABLE)
		egress_note_denial(&(struct destination){ .has_ip = true, .at = flow.to });
	/* Even on loopback, Linux tells a non-blocking caller the outcome only later. */
	if (result == -ECONNREFUSED && nonblocking) {
		stream_fail_connect(client, result);
	} else if (result < 0) {
		port_disconnect(client);
		return result;
	}
	client->stream.unreported = true;
	if (result > 0)
		return result;
	return nonblocking ? -EINPROGRESS : stream_await(client, actor, false);
}

int stream_connect(struct socket *socket, const struct actor *actor, const struct address *address,
		   bool nonblocking)
{
	if (socket_is_tcp(socket))
		return connect_tcp(socket, actor, address, nonblocking);
	return connect_unix(socket, actor, address, nonblocking);
}

void stream_padded(struct socket *socket, size_t size)
{
	struct socket *server = socket->partner;

	if (socket->stream.attempt)
		egress_padded(socket, size);
	if (!server || server->stream.padding != PADDING_DUE)
		return;
	server->stream.padding = PADDED;
	server->stream.padding_size = size;
	admit_waiting(server->stream.listener);
}

bool stream_accepted(struct socket *listener, struct socket *server, const struct actor *actor,
		     bool nonblocking)
{
	bool differs = server && server->stream.nonblocking != nonblocking;

	if (server)
		socket_set_owner(server, actor->cred->uid.fs, actor->cred->gid.fs);
	else
		server = list_first(&listener->stream.queued, struct socket, stream.link);
	if (server && server->stream.listener == listener && server->wire < 0)
		dequeue(server);
	listener->stream.accepts_nonblocking = nonblocking;
	admit_waiting(listener);
	return differs;
}

long stream_write_failed(struct socket *socket, long size)
{
	if (!socket_is_tcp(socket))
		return -EPIPE;
	if (socket->error)
		return socket_take_error(socket);
	if (socket->state != SOCKET_CONNECTED || socket->stream.writes_fail)
		return -EPIPE;
	/* The relay takes what a closed peer would, and lets go only after a reset. */
	if (socket->stream.relayed) {
		socket->stream.writes_fail = true;
		return -ECONNRESET;
	}
	/* TCP learns that its peer has closed only from the reset that answers some data. */
	socket->stream.writes_fail = size > 0;
	return size;
}

int stream_shutdown(struct socket *socket, int how)
{
	if (socket->state == SOCKET_LISTENING) {
		if (how != SHUT_WR)
			socket_close(socket);
		return 0;
	}
	if (socket->state == SOCKET_CONNECTING) {
		if (socket->partner)
			turn_away(socket->partner);
		else
			socket_close(socket);
		socket->error = -ECONNRESET;
		return 0;
	}
	return socket_is_tcp(socket) ? -ENOTCONN : 0;
}

void stream_hung_up(struct socket *socket)
{
	if (!socket->stream.listener) {
		socket_close(socket);
		handle_let_go(&socket->handle);
	} else if (socket->stream.padding != UNPADDED) {
		turn_away(socket);
	} else {
		/* Its client took itself for connected, and what it wrote must still arrive. */
		wire_unwatch(socket);
	}
}

void stream_detach(struct socket *socket)
{
	egress_detach(socket);
	forget_queue(socket);
	list_for_each(server, &socket->stream.waiting, struct socket, stream.link)
		turn_away(server);
}

void stream_restore_listener(struct socket *listener, unsigned int backlog)
{
	open_doors(listener);
	listener->state = SOCKET_LISTENING;
	listener->stream.backlog = MIN(backlog, MAX_BACKLOG);
}

static void bring_to(struct socket *listener, struct socket *server)
{
	server->stream.listener = listener;
	list_append(&listener->stream.waiting, &socket_get(server)->stream.link);
}

int stream_restore_queued(struct socket *listener, struct socket *server, int end)
{
	const int err = listener->stream.queued_count > MAX_BACKLOG ? -EBADMSG
								    : offer(listener, server, end);

	if (err < 0)
		return err;
	bring_to(listener, server);
	enqueue(listener, server);
	return 0;
}

int stream_restore_waiting(struct socket *listener, struct socket *server, int end, bool padded,
			   size_t padding)
{
	autoclose int wire = end;

	if (padded && (padded_count >= MAX_PADDED || padding > MAX_PADDING))
		return -EBADMSG;

	const int err = wire_make_room();
	if (err < 0)
		return err;

	wire_adopt(server, take_fd(&wire));
	bring_to(listener, server);
	if (padded) {
		padded_count++;
		server->stream.padding = PADDED;
		server->stream.padding_size = padding;
		if (server->partner)
			server->partner->state = SOCKET_CONNECTING;
	}
	return wire_watch(server, 0);
}
