/*
 * What sockets are called, and which one an address leads to: net/name.c for Unix and netlink
 * names, and net/port.c for TCP and UDP ports. Call wire_catch_up() before trusting an answer.
 */
#pragma once

#include "net/socket.h"

/* As bind(). */
int name_bind(struct socket *socket, const struct actor *actor, const struct address *address);

/* Gives a free name or port to a socket that has none. */
int name_choose(struct socket *socket);

/*
 * For a checkpoint: has `local`, which the socket shows already, lead to it again. `node` is where
 * a path is bound now, and NULL for any other name.
 */
int name_restore(struct socket *socket, struct node *node);

/* Makes the name free for others. The socket still shows it as its own. */
void name_release(struct socket *socket);

/* The Unix socket that `socket` reaches at `address`, without a reference. */
int name_find(const struct socket *socket, const struct actor *actor, const struct address *address,
	      struct socket **out);

int port_bind(struct socket *socket, const struct actor *actor, const struct address *address);
int port_choose(struct socket *socket);
int port_restore(struct socket *socket);
void port_release(struct socket *socket);

/* Whether a bound socket that shares its port may listen on it. */
int port_check_listen(const struct socket *socket);

/*
 * Works out the two ends of what `socket` sends to `address`, and gives it a port if it has none.
 * Fills `flow->to` even when it fails with -ENETUNREACH.
 */
int port_route(struct socket *socket, const struct address *address, struct flow *flow);

/* The TCP listener or UDP socket that receives `flow`, without a reference; or NULL. */
struct socket *port_find(int type, const struct flow *flow);

/* Makes `flow` the socket's own and its peer's address. */
void port_connect(struct socket *socket, const struct flow *flow);

/* Goes back to the address that bind() asked for. */
void port_disconnect(struct socket *socket);
