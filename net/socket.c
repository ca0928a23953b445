/* The life of a socket. */
#include "net/socket.h"

#include "net/datagram.h"
#include "net/name.h"
#include "net/stream.h"
#include "net/wire.h"
#include "platform/channel.h"
#include "platform/denial.h"
#include "platform/procfs.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <netinet/tcp.h>

#define MAX_SOCKETS 131072
#define TYPE_MASK 0xf

static struct list sockets;
static size_t socket_count;

static struct mount sockfs = {
	.type = "sockfs",
	.source = "sockfs",
	.magic = SOCKFS_MAGIC,
	.anonymous = true,
};

static struct socket *socket_of_node(struct node *node)
{
	return container_of(node, struct socket, node);
}

static int refuse_open(struct node *node, const struct actor *actor, int flags)
{
	return -ENXIO;
}

static void destroy(struct node *node)
{
	struct socket *socket = socket_of_node(node);

	socket_close(socket);
	if (socket->partner)
		socket->partner->partner = NULL;
	parked_clear(&socket->parked);
	origins_clear(&socket->mailbox.origins);
	buf_free(&socket->empties);
	buf_free(&socket->wire_empties);
	handle_unregister(&socket->handle);
	list_remove(&socket->link);
	socket_count--;
}

static const struct node_ops socket_ops = {
	.change = node_change_attr,
	.open = refuse_open,
	.destroy = destroy,
};

/* What is on its way to a socket that a guest holds is as good as held. */
static void counted(struct handle *handle, pid_t tid, int fd)
{
	struct socket *socket = container_of(handle, struct socket, handle);

	socket->counted = true;
	parked_review(&socket->parked, tid, fd);
	list_for_each(server, &socket->stream.queued, struct socket, stream.link)
		parked_hold(&server->parked);
}

static void identify(struct socket *socket, const struct stat *st)
{
	char name[32];

	format_into(name, sizeof(name), "socket:[%lu]", st->st_ino);
	node_place(&socket->node, NULL, name);
	socket->node.attr.ino = st->st_ino;
	socket->handle.lockable = true;
	socket->handle.counted = counted;
	handle_register(&socket->handle, &socket->node, st);
}

static int allocate(int family, int type, int protocol, const struct stat *st, struct socket **out)
{
	if (socket_count >= MAX_SOCKETS)
		return -ENFILE;
	if (!sockfs.dev)
		sockfs.dev = mount_new_dev();

	struct socket *socket = node_new(sizeof(*socket), &socket_ops, &sockfs, S_IFSOCK | 0777);

	socket->family = family;
	socket->type = type;
	socket->protocol = protocol;
	socket->wire = -1;
	socket->local = socket->peer = address_unbound(family);
	socket->peer_cred = (struct ucred){ .uid = -1, .gid = -1 };
	if (socket_is_inet(socket))
		socket->requested = endpoint_of(&socket->local);
	options_init(socket);
	identify(socket, st);
	list_append(&sockets, &socket->link);
	socket_count++;
	*out = socket;
	return 0;
}

int socket_new(int family, int type, int protocol, int end, struct socket **out)
{
	struct stat st;

	if (fstat(end, &st) < 0)
		return last_error();
	return allocate(family, type, protocol, &st, out);
}

struct ucred actor_ucred(const struct actor *actor)
{
	return (struct ucred){ actor->pid, actor->cred->uid.effective, actor->cred->gid.effective };
}

void socket_set_owner(struct socket *socket, uid_t uid, gid_t gid)
{
	socket->node.attr.uid = uid;
	socket->node.attr.gid = gid;
}

static void give_to(struct socket *socket, const struct actor *actor)
{
	socket->cred = actor_ucred(actor);
	socket_set_owner(socket, actor->cred->uid.fs, actor->cred->gid.fs);
	handle_hold(&socket->handle);
}

void socket_join(struct socket *a, struct socket *b)
{
	a->partner = b;
	b->partner = a;
	if (a->family == AF_UNIX) {
		a->peer_cred = b->cred;
		b->peer_cred = a->cred;
	}
}

static int refuse_kind(const char *call, int err)
{
	deny((struct denial){ DENIAL_CALL, call, .rule = "The network carries only TCP and UDP" });
	return err;
}

static int inet_protocol(int type, int protocol)
{
	if (protocol < 0 || protocol >= IPPROTO_MAX)
		return -EINVAL;

	switch (type) {
	case SOCK_STREAM:
		return !protocol || protocol == IPPROTO_TCP ? IPPROTO_TCP : -EPROTONOSUPPORT;
	case SOCK_DGRAM:
		if (protocol == IPPROTO_ICMP || protocol == IPPROTO_ICMPV6)
			return refuse_kind("socket(IPPROTO_ICMP)", -EACCES);
		return !protocol || protocol == IPPROTO_UDP ? IPPROTO_UDP : -EPROTONOSUPPORT;
	case SOCK_RAW:
		return protocol ? refuse_kind("socket(SOCK_RAW)", -EPERM) : -EPROTONOSUPPORT;
	default:
		return -ESOCKTNOSUPPORT;
	}
}

/* The protocol that such a socket speaks, or why there is no such socket. */
static int choose_protocol(int family, int type, int protocol)
{
	bool datagram = type == SOCK_DGRAM || type == SOCK_RAW;

	if (type > SOCK_PACKET)
		return -EINVAL;

	switch (family) {
	case AF_UNIX:
		if (protocol && protocol != PF_UNIX)
			return -EPROTONOSUPPORT;
		if (!datagram && type != SOCK_STREAM && type != SOCK_SEQPACKET)
			return -ESOCKTNOSUPPORT;
		return 0;
	case AF_INET:
	case AF_INET6:
		return inet_protocol(type, protocol);
	case AF_NETLINK:
		if (!datagram)
			return -ESOCKTNOSUPPORT;
		if (protocol != NETLINK_ROUTE && protocol != NETLINK_KOBJECT_UEVENT)
			return -EPROTONOSUPPORT;
		return protocol;
	case AF_PACKET:
		return refuse_kind("socket(AF_PACKET)", -EPERM);
	default:
		return -EAFNOSUPPORT;
	}
}

/* Takes the flags out of socket()'s `type`. */
static int plain_type(int family, int type)
{
	if (type & ~(TYPE_MASK | SOCK_NONBLOCK | SOCK_CLOEXEC))
		return -EINVAL;
	type &= TYPE_MASK;
	return family == AF_UNIX && type == SOCK_RAW ? SOCK_DGRAM : type;
}

bool socket_kind_exists(int family, int type, int protocol)
{
	return type >= 0 && protocol >= 0 && plain_type(family, type) == type &&
	       choose_protocol(family, type, protocol) == protocol;
}

int socket_attach(struct socket *socket, int wire, int end)
{
	socket->state = SOCKET_IDLE;
	socket->routed = !socket_is_stream(socket);
	wire_adopt(socket, wire);
	options_apply(socket, end);
	return socket->routed ? datagram_prepare(socket, end) : stream_prepare(socket, end);
}

int socket_open(const struct actor *actor, int family, int type, int protocol)
{
	int flags = type & SOCK_NONBLOCK;

	type = plain_type(family, type);
	if (type < 0)
		return type;
	protocol = choose_protocol(family, type, protocol);
	if (protocol < 0)
		return protocol;

	autoclose int wire = -1;
	autoclose int end = wire_open(type, flags, &wire);
	if (end < 0)
		return end;

	autosocket struct socket *socket = NULL;
	int err = socket_new(family, type, protocol, end, &socket);
	if (err < 0)
		return err;
	err = socket_attach(socket, take_fd(&wire), end);
	if (err < 0)
		return err;
	give_to(socket, actor);
	return take_fd(&end);
}

int socket_open_pair(const struct actor *actor, int family, int type, int protocol, int ends[2])
{
	int flags = type & SOCK_NONBLOCK;

	type = plain_type(family, type);
	if (type < 0)
		return type;
	protocol = choose_protocol(family, type, protocol);
	if (protocol < 0)
		return protocol;
	if (family != AF_UNIX)
		return -EOPNOTSUPP;

	autoclose int second_end = -1;
	autoclose int first_end = pair_open(type, flags, &second_end);
	if (first_end < 0)
		return first_end;

	autosocket struct socket *first = NULL;
	autosocket struct socket *second = NULL;
	int err = socket_new(family, type, protocol, first_end, &first);
	if (err == 0)
		err = socket_new(family, type, protocol, second_end, &second);
	if (err < 0)
		return err;
	first->state = second->state = SOCKET_CONNECTED;
	give_to(first, actor);
	give_to(second, actor);
	socket_join(first, second);
	ends[0] = take_fd(&first_end);
	ends[1] = take_fd(&second_end);
	return 0;
}

int socket_renew(struct socket *socket, int flags)
{
	struct stat st;
	autoclose int wire = -1;
	autoclose int end = wire_open(socket->type, flags, &wire);

	if (end < 0)
		return end;
	if (fstat(end, &st) < 0)
		return last_error();

	wire_close(socket);
	handle_let_go(&socket->handle);
	handle_unregister(&socket->handle);
	identify(socket, &st);
	handle_hold(&socket->handle);
	socket->error = 0;

	int err = socket_attach(socket, take_fd(&wire), end);
	if (err < 0)
		return err;
	if (socket_is_tcp(socket))
		port_disconnect(socket);
	return take_fd(&end);
}

/*
 * A census forgets a socket that it cannot see, such as one deep within messages in flight. All
 * that is left of it then is a nameless connection.
 */
static int adopt(const struct actor *actor, int fd, struct socket **out)
{
	struct stat st;
	int err = procfs_stat_fd(actor->tid, fd, &st);

	if (err < 0)
		return err;
	if (!S_ISSOCK(st.st_mode))
		return -ENOTSOCK;
	/* All guests share it, so one shutdown() would end every open in the sandbox. */
	if (channel_is(&st))
		return -EBADF;
	err = allocate(AF_UNIX, SOCK_STREAM, 0, &st, out);
	if (err < 0)
		return -ENOBUFS;
	(*out)->state = SOCKET_CONNECTED;
	give_to(*out, actor);
	return 0;
}

int socket_of_fd(const struct actor *actor, int fd, struct socket **out)
{
	autonode struct node *node = NULL;
	int err = node_of_open_fd(actor, fd, &node);

	if (err < 0)
		return err;
	if (node->ops != &socket_ops)
		return S_ISSOCK(node->attr.mode) ? adopt(actor, fd, out) : -ENOTSOCK;
	*out = socket_of_node(take_ptr(&node));
	return 0;
}

struct socket *socket_of_inode(const struct stat *st)
{
	const struct handle *handle = handle_find(st->st_dev, st->st_ino);

	return handle && handle->node->ops == &socket_ops ? socket_of_node(handle->node) : NULL;
}

void socket_close(struct socket *socket)
{
	name_release(socket);
	wire_close(socket);
	if (socket->routed)
		datagram_detach(socket);
	else
		stream_detach(socket);
	socket->state = SOCKET_SPENT;
	waitq_wake(&socket->waiters);
}

int socket_take_error(struct socket *socket)
{
	int err = socket->error;

	socket->error = 0;
	return err;
}

int socket_tcp_state(const struct socket *socket)
{
	switch (socket->state) {
	case SOCKET_LISTENING:
		return TCP_LISTEN;
	case SOCKET_CONNECTING:
		return TCP_SYN_SENT;
	case SOCKET_CONNECTED:
		return TCP_ESTABLISHED;
	default:
		return TCP_CLOSE;
	}
}

bool sockets_are_scarce(void)
{
	return socket_count > MAX_SOCKETS / 4 * 3;
}

const struct list *socket_list(void)
{
	return &sockets;
}
