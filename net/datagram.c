#include "net/datagram.h"

#include "net/name.h"
#include "net/netlink.h"
#include "net/udp.h"

/* The least that a queued message counts against a send buffer. */
#define MIN_MESSAGE_COST 512

/* How many messages one wire may bring before others get a turn, and before a served send. */
#define TURN_LENGTH 64
#define FLUSH_LENGTH 1024

static int update_watch(struct socket *socket)
{
	const struct mailbox *box = &socket->mailbox;
	bool reading = !box->stalled && !box->drained;

	if (socket->wire < 0 || (box->closed && box->stalled)) {
		wire_unwatch(socket);
		return 0;
	}
	return wire_watch(socket, (reading ? EPOLLIN : 0) | (box->full ? EPOLLOUT : 0));
}

int datagram_prepare(struct socket *socket, int end)
{
	/* On the wire, a stamp is what tells an empty message from the end of them. */
	if (set_int_option(end, SO_TIMESTAMPNS, 1) < 0 ||
	    set_int_option(socket->wire, SO_TIMESTAMPNS, 1) < 0)
		return last_error();
	socket->mailbox.half_shut = socket->mailbox.drained = false;
	return update_watch(socket);
}

int datagram_deliver(struct socket *socket, const struct origin *origin, const void *data,
		     size_t size, const struct rights *rights)
{
	struct origins *origins = &socket->mailbox.origins;
	bool is_new = !origins_current(origins, origin);
	int err = is_new ? origins_add(origins, origin, wire_unread(socket) / MIN_MESSAGE_COST) : 0;

	if (err < 0)
		return err;
	err = wire_send(socket, data, size, rights);
	if (err < 0 && is_new)
		origins_undo(origins);
	return err;
}

/* A closed socket stays while it is stalled, since what it wrote is still to be delivered. */
static void set_stalled(struct socket *socket, bool stalled)
{
	if (socket->mailbox.stalled == stalled)
		return;
	socket->mailbox.stalled = stalled;
	update_watch(socket);
	if (stalled) {
		socket_get(socket);
	} else {
		waitq_wake(&socket->waiters);
		if (socket->mailbox.closed && socket->wire >= 0)
			handle_hold(&socket->handle);
		socket_put(socket);
	}
}

static void disconnect(struct socket *socket)
{
	socket->mailbox.target = NULL;
	list_remove(&socket->mailbox.sender_link);
	socket->peer = address_unbound(socket->family);
	socket->state = SOCKET_IDLE;
	set_stalled(socket, false);
}

/* Once only: with both directions shut the wire would hang up, as if the guest had closed it. */
static void shut_wire(struct socket *socket, int how)
{
	if (socket->wire >= 0 && !socket->mailbox.half_shut)
		shutdown(socket->wire, how);
	socket->mailbox.half_shut = true;
}

/* Programs reconnect when a write fails, so those to a peer that is gone must fail. */
static void cut_off_senders(struct socket *socket)
{
	struct socket *first;

	while ((first = list_first(&socket->mailbox.senders, struct socket, mailbox.sender_link))) {
		autosocket struct socket *sender = socket_get(first);

		disconnect(sender);
		sender->state = SOCKET_SPENT;
		sender->error = -ECONNREFUSED;
		shut_wire(sender, SHUT_RD);
	}
}

void datagram_detach(struct socket *socket)
{
	disconnect(socket);
	cut_off_senders(socket);
	list_for_each(parcel, &socket->mailbox.parcels, struct parcel, link)
		list_remove(&parcel->link);
}

static bool accepts_from(const struct socket *target, const struct socket *sender)
{
	return !target->mailbox.target || target->mailbox.target == sender;
}

static void park(struct socket *target, const struct rights *rights)
{
	struct inode_id ids[MAX_RIGHTS];
	size_t count = 0;
	struct stat st;

	for (size_t i = 0; i < rights->count; i++)
		if (fstat(rights->fds[i], &st) == 0)
			ids[count++] = (struct inode_id){ st.st_dev, st.st_ino };
	parked_add(&target->parked, ids, count);
}

/* On -EAGAIN, the target's waiters are woken once it has room. */
static int send_unix(struct socket *socket, struct socket *target, const struct datagram *datagram)
{
	if (!accepts_from(target, socket))
		return -EPERM;
	if (socket->options.value[OPTION_PASSCRED] && socket->wire >= 0)
		name_choose(socket);

	struct origin origin = { .from = socket->local, .cred = datagram->cred };

	if (origin.from.length == sizeof(sa_family_t))
		origin.from.length = 0;

	int err =
		datagram_deliver(target, &origin, datagram->data, datagram->size, datagram->rights);
	if (err == 0 && datagram->rights)
		park(target, datagram->rights);
	if (err == -EAGAIN) {
		target->mailbox.full = true;
		update_watch(target);
	}
	return err;
}

int datagram_send(struct socket *socket, const struct actor *actor, const struct address *to,
		  const struct datagram *datagram, bool nonblocking)
{
	struct socket *target = socket->mailbox.target;

	if (socket->mailbox.send_shut)
		return -EPIPE;
	if (socket_is_inet(socket))
		return udp_send(socket, to, datagram);
	if (socket->family == AF_NETLINK)
		return netlink_send(socket, to, datagram);

	if (!to && !target)
		return socket->error ? socket_take_error(socket) : -ENOTCONN;

	int err = to ? name_find(socket, actor, to, &target) : 0;

	if (err == 0)
		err = send_unix(socket, target, datagram);
	if (err == -EAGAIN && !nonblocking)
		return options_wait(socket, actor, &target->waiters);
	return err;
}

void parcel_expect(struct socket *socket, struct parcel *parcel)
{
	static uint64_t tickets;

	parcel->ticket = hash_number(++tickets, socket->node.attr.ino);
	list_append(&socket->mailbox.parcels, &parcel->link);
}

void parcel_drop(struct parcel *parcel)
{
	list_remove(&parcel->link);
	rights_close(&parcel->rights);
}

/* A message as the guest wrote it. */
struct written {
	size_t size;
	struct rights rights;
	bool has_rights;
	char data[MAX_DATAGRAM];
};

/* -EAGAIN if there is none yet, and -EPIPE if there will be no more. */
static int read_wire(const struct socket *socket, struct written *written, int flags)
{
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(struct timespec)) +
			   CMSG_SPACE(MAX_RIGHTS * sizeof(int))];
	} control;
	struct iovec iov = { written->data, sizeof(written->data) };
	struct msghdr message = {
		.msg_iov = &iov,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	ssize_t size;

	/* A guest that closes with messages unread leaves one ECONNRESET ahead of what it wrote. */
	do
		size = recvmsg(socket->wire, &message,
			       flags | MSG_DONTWAIT | MSG_TRUNC | MSG_CMSG_CLOEXEC);
	while (size < 0 && errno == ECONNRESET);
	if (size < 0)
		return last_error();
	if (message.msg_controllen == 0)
		return -EPIPE;

	written->size = size;
	written->has_rights = message.msg_flags & MSG_CTRUNC;
	for (struct cmsghdr *part = &control.header; part; part = CMSG_NXTHDR(&message, part)) {
		if (part->cmsg_type != SCM_RIGHTS)
			continue;
		written->has_rights = true;
		written->rights.count =
			MIN((part->cmsg_len - CMSG_LEN(0)) / sizeof(int), MAX_RIGHTS);
		memcpy(written->rights.fds, CMSG_DATA(part), written->rights.count * sizeof(int));
	}
	return 0;
}

static void receive_parcel(struct socket *socket, struct written *written)
{
	list_for_each(parcel, &socket->mailbox.parcels, struct parcel, link) {
		if (written->size != sizeof(parcel->ticket) ||
		    memcmp(written->data, &parcel->ticket, sizeof(parcel->ticket)) != 0)
			continue;
		list_remove(&parcel->link);
		parcel->rights = written->rights;
		written->rights.count = 0;
		return;
	}
	rights_close(&written->rights);
}

/* The guest's write has succeeded already, so it never hears of a failure here. */
static int send_written(struct socket *socket, const struct written *written)
{
	struct datagram datagram = {
		.data = written->data,
		.size = written->size,
		.cred = socket->cred,
		.hops = -1,
		.traffic_class = -1,
	};

	if (socket->mailbox.send_shut)
		return -EPIPE;
	if (written->size > sizeof(written->data))
		return -EMSGSIZE;
	if (socket_is_inet(socket))
		return udp_forward(socket, &datagram);
	if (socket->family == AF_NETLINK)
		return netlink_send(socket, NULL, &datagram);
	if (!socket->mailbox.target)
		return -ENOTCONN;
	return send_unix(socket, socket->mailbox.target, &datagram);
}

/* Handles the next message on the wire. Fails as read_wire() does, and with -EAGAIN on a stall. */
static int pump_one(struct socket *socket)
{
	static struct written written;
	/* Unix sockets lose nothing, so a message stays on the wire until it has been delivered. */
	bool peek = socket->mailbox.target;
	int err = read_wire(socket, &written, peek ? MSG_PEEK : 0);

	if (err < 0)
		return err;
	if (written.has_rights) {
		receive_parcel(socket, &written);
	} else if (send_written(socket, &written) == -EAGAIN && peek) {
		set_stalled(socket, true);
		return -EAGAIN;
	}
	if (peek)
		recv(socket->wire, NULL, 0, MSG_DONTWAIT);
	return 0;
}

static int pump(struct socket *socket, int limit)
{
	int err = 0;

	while (err == 0 && limit-- > 0)
		err = socket->mailbox.stalled ? -EAGAIN : pump_one(socket);
	return err;
}

int datagram_flush(struct socket *socket, const struct actor *actor, bool nonblocking)
{
	if (socket->wire >= 0)
		pump(socket, FLUSH_LENGTH);
	if (!socket->mailbox.stalled)
		return 0;
	return nonblocking ? -EAGAIN : options_wait(socket, actor, &socket->waiters);
}

static void make_room(struct socket *socket)
{
	socket->mailbox.full = false;
	update_watch(socket);
	waitq_wake(&socket->waiters);
	list_for_each(sender, &socket->mailbox.senders, struct socket, mailbox.sender_link)
		set_stalled(sender, false);
}

void datagram_ready(struct socket *socket, uint32_t events)
{
	struct mailbox *box = &socket->mailbox;

	if (events & (EPOLLOUT | EPOLLHUP))
		make_room(socket);

	int err = pump(socket, TURN_LENGTH);

	if (!(events & EPOLLHUP)) {
		box->drained |= err == -EPIPE;
		update_watch(socket);
		return;
	}
	box->closed = true;
	name_release(socket);
	cut_off_senders(socket);
	update_watch(socket);
	if (err < 0 && !box->stalled) {
		socket_close(socket);
		handle_let_go(&socket->handle);
	}
}

void datagram_aim(struct socket *socket, struct socket *target)
{
	socket->mailbox.target = target;
	list_append(&target->mailbox.senders, &socket->mailbox.sender_link);
}

static int connect_unix(struct socket *socket, const struct actor *actor,
			const struct address *address)
{
	struct socket *target;
	int err = name_find(socket, actor, address, &target);

	if (err < 0)
		return err;
	if (!accepts_from(target, socket))
		return -EPERM;

	disconnect(socket);
	datagram_aim(socket, target);
	socket->peer = target->local;
	socket->cred = (struct ucred){ actor->pid, actor->cred->uid.real, actor->cred->gid.real };
	return 0;
}

int datagram_connect(struct socket *socket, const struct actor *actor,
		     const struct address *address)
{
	int err;

	if (address->length < sizeof(address->family))
		return -EINVAL;
	if (socket->wire < 0)
		return -EISCONN;

	/* What has been written is meant for the old peer. */
	pump(socket, FLUSH_LENGTH);
	if (address->family == AF_UNSPEC) {
		disconnect(socket);
		if (socket_is_inet(socket))
			port_disconnect(socket);
		return 0;
	}

	if (socket_is_inet(socket))
		err = udp_connect(socket, address);
	else if (socket->family == AF_NETLINK)
		err = netlink_connect(socket, address);
	else
		err = connect_unix(socket, actor, address);
	if (err == 0)
		socket->state = SOCKET_CONNECTED;
	return err;
}

int datagram_shutdown(struct socket *socket, int how)
{
	if (socket->family == AF_NETLINK)
		return -EOPNOTSUPP;

	if (socket->wire >= 0)
		pump(socket, FLUSH_LENGTH);
	socket->mailbox.send_shut |= how != SHUT_RD;
	shut_wire(socket, how == SHUT_WR ? SHUT_RD : SHUT_WR);
	/* Linux shuts a UDP socket even as it says this. */
	return socket_is_inet(socket) && socket->state != SOCKET_CONNECTED ? -ENOTCONN : 0;
}
