/*
 * Listening and connecting, for TCP and for Unix stream and seqpacket sockets.
 *
 * To connect is to send the client's wire over the listener's wire, one byte with one descriptor.
 * The guest accepts by receiving it, so an accept blocks, times out and polls in the host's kernel.
 */
#pragma once

#include "net/socket.h"

int stream_listen(struct socket *socket, const struct actor *actor, int backlog);

/*
 * As connect(); may sleep. A positive result says that the listener has no room yet, so the socket
 * must not look writable. Only the guest can fill its own send buffer: have it send that many
 * bytes of any kind, tell stream_padded(), and call this again.
 */
int stream_connect(struct socket *socket, const struct actor *actor, const struct address *address,
		   bool nonblocking);
void stream_padded(struct socket *socket, size_t size);

/* What connect() returns for an attempt that is under way or has just ended. May sleep. */
int stream_await(struct socket *socket, const struct actor *actor, bool nonblocking);

/*
 * A guest has received `server` from `listener`, or has lost a connection if that is NULL. Returns
 * whether the descriptor's O_NONBLOCK differs from `nonblocking`.
 */
bool stream_accepted(struct socket *listener, struct socket *server, const struct actor *actor,
		     bool nonblocking);

/* What Linux would return for a write of `size` bytes that the host has failed with EPIPE. */
long stream_write_failed(struct socket *socket, long size);

/* As shutdown(), for a socket that is not connected. */
int stream_shutdown(struct socket *socket, int how);

/* For net/ alone. */
int stream_prepare(struct socket *socket, int end);
void stream_fail_connect(struct socket *client, int error);

/* How many bytes make the socket look unwritable. */
size_t stream_padding_for(const struct socket *socket);

/* Connects to a guest's TCP listener on behalf of the host. Returns the client's end. */
int stream_connect_for_host(const struct endpoint *to);

void stream_hung_up(struct socket *socket);
void stream_detach(struct socket *socket);

/*
 * For a checkpoint: makes an idle socket listen, and gives it back its connections in their order.
 * `end` is the host socket that `server` stands for, which the last function takes over. The client
 * of a `padded` one becomes a connecting socket, and the first `padding` bytes from it are no data.
 */
void stream_restore_listener(struct socket *listener, unsigned int backlog);
int stream_restore_queued(struct socket *listener, struct socket *server, int end);
int stream_restore_waiting(struct socket *listener, struct socket *server, int end, bool padded,
			   size_t padding);
