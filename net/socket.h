/*
 * Guests' sockets.
 *
 * Whatever a guest takes it for, its socket is one end of a host AF_UNIX stream or seqpacket pair,
 * which can reach nothing but its other end. The sentry keeps that other end, the wire, for as
 * long as it has a part to play: a hang-up on the wire is how it sees a close. Connecting a stream
 * hands the wire to the guest that accepts, and the sentry is out of the way from then on.
 */
#pragma once

#include "fs/handle.h"
#include "net/address.h"
#include "net/options.h"
#include "net/origin.h"
#include "net/parked.h"
#include "platform/buf.h"

enum socket_state {
	SOCKET_IDLE,
	SOCKET_LISTENING,
	SOCKET_CONNECTING,
	SOCKET_CONNECTED,
	/* Not connected, but its pair was broken to tell the guest so. See socket_renew(). */
	SOCKET_SPENT,
};

/* net/stream.c's part of a socket. */
struct stream {
	/* Of a listener: connections on their way to the guest, and those that wait for room. */
	struct list queued, waiting;
	unsigned int queued_count, backlog;
	bool accepts_nonblocking; /* what the last accept asked for */

	/* Of the server's side of a connection that has not been accepted. */
	struct socket *listener;
	struct list link;
	bool nonblocking;
	enum {
		UNPADDED,
		PADDING_DUE,
		PADDED
	} padding;
	size_t padding_size;

	/* Of a client: whether connect() has yet to tell how the attempt ended. */
	bool unreported;
	/* Of a client of the relay's: while it connects, and once the relay has its wire. */
	struct attempt *attempt;
	bool relayed;
	/* Of a connection: whether a TCP socket, too, would fail a write by now. */
	bool writes_fail;
};

/* net/datagram.c's part of a socket. */
struct mailbox {
	struct origins origins;
	struct list parcels;
	/* Of a Unix socket: whom it is connected to, and who is connected to it. */
	struct socket *target;
	struct list senders, sender_link;
	bool stalled;   /* its next message waits for room at `target` */
	bool full;      /* somebody waits for room here */
	bool closed;    /* the guest is gone, and only its last messages are left */
	bool send_shut; /* by shutdown() */
	bool half_shut; /* the wire is, in one direction */
	bool drained;   /* nothing more can come from the guest */
};

struct socket {
	struct node node;
	struct handle handle;
	struct list link; /* in socket_list() */
	int family, type, protocol;
	enum socket_state state;
	int wire;
	bool watched;
	uint32_t watched_events;
	/* Whether its messages go by way of the sentry. */
	bool routed;
	int error;
	bool counted; /* set whenever a census finds it */
	struct waitq waiters;

	struct address local, peer;
	bool named; /* `local` leads here */
	struct hash_link name_link;
	struct node *bound_node;
	struct endpoint requested; /* what bind() fixed; the rest of `local` was chosen for it */

	/* The other end of a connection, for as long as the sentry knows of it. */
	struct socket *partner;
	/* Who made it, listened or connected; the same of the peer; and who last sent to it. */
	struct ucred cred, peer_cred, sender_cred;
	pid_t sender;
	/* Who wrote the data that a checkpoint brought, which the host takes for the sentry's. */
	pid_t earlier_sender;

	struct options options;
	struct parked parked;
	struct stream stream;
	struct mailbox mailbox;

	/* While a checkpoint is saved: its place there, from 1 on. Else 0. */
	uint32_t place;
	/* For unread_messages(), of the guest's end and of the wire. */
	struct buf empties, wire_empties;
};

static inline bool socket_is_inet(const struct socket *socket)
{
	return socket->family == AF_INET || socket->family == AF_INET6;
}

/* Whether it is of a type that listens and connects. */
static inline bool socket_is_stream(const struct socket *socket)
{
	return socket->type == SOCK_STREAM || socket->type == SOCK_SEQPACKET;
}

static inline bool socket_is_tcp(const struct socket *socket)
{
	return socket_is_inet(socket) && socket_is_stream(socket);
}

static inline struct socket *socket_get(struct socket *socket)
{
	node_get(&socket->node);
	return socket;
}

static inline void socket_put(struct socket *socket)
{
	if (socket)
		node_put(&socket->node);
}

static inline void socket_put_indirect(struct socket **socket)
{
	socket_put(*socket);
}
#define autosocket __attribute__((cleanup(socket_put_indirect)))

/* As socket(), with its flags in `type`. Returns the guest's end. */
int socket_open(const struct actor *actor, int family, int type, int protocol);

/* As socketpair(). Fills `ends` with the guest's ends. */
int socket_open_pair(const struct actor *actor, int family, int type, int protocol, int ends[2]);

/* The socket behind the actor's descriptor, with a reference; or -EBADF or -ENOTSOCK. */
int socket_of_fd(const struct actor *actor, int fd, struct socket **out);

/*
 * Gives a spent socket a new pair, with SOCK_NONBLOCK `flags`. Returns the end that is to replace
 * the guest's descriptor.
 */
int socket_renew(struct socket *socket, int flags);

/* Returns the pending error, as a negative errno, or 0. */
int socket_take_error(struct socket *socket);

/* TCP_LISTEN and its kin, as TCP_INFO and /proc/net show them. */
int socket_tcp_state(const struct socket *socket);

/* Every socket, including closed connections that no census has noticed yet. */
const struct list *socket_list(void);

/* Whether the limit is so near that a census should come early, to free the closed ones. */
bool sockets_are_scarce(void);

/* The rest is for net/ and checkpoints alone. */

/* The socket that stands for this host socket, without a reference; or NULL. */
struct socket *socket_of_inode(const struct stat *st);

/* Whether socket() can make one whose `family`, `type` and `protocol` are these. */
bool socket_kind_exists(int family, int type, int protocol);

/* Takes over `wire`, and readies the pair whose other end is `end`. Leaves the socket idle. */
int socket_attach(struct socket *socket, int wire, int end);

/* A socket without a wire, which stands for the host socket `end`. No guest holds it yet. */
int socket_new(int family, int type, int protocol, int end, struct socket **out);

void socket_set_owner(struct socket *socket, uid_t uid, gid_t gid);

/* Makes them partners, each with the other's credentials. */
void socket_join(struct socket *a, struct socket *b);

/* The guest has closed it: gives up its name, its wire and its queues. */
void socket_close(struct socket *socket);

/* The effective ids, which SO_PEERCRED shows. The pid is the host's. */
struct ucred actor_ucred(const struct actor *actor);
