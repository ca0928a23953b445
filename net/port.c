/* TCP and UDP ports on the sandbox's loopback. */
#include "net/name.h"

#define FIRST_UNPRIVILEGED_PORT 1024
#define FIRST_EPHEMERAL_PORT 32768
#define EPHEMERAL_PORTS 28232

/* RFC 2133's sockaddr_in6 has no scope, and Linux still takes it. */
#define SHORTEST_IN6 offsetof(struct sockaddr_in6, sin6_scope_id)

static struct hash_table ports;

static uint64_t port_hash(int type, uint16_t port)
{
	return hash_number(port, type);
}

static bool is_on_port(const struct socket *socket, int type, uint16_t port)
{
	return socket->type == type && endpoint_of(&socket->local).port == port;
}

static bool is_v6_only(const struct socket *socket)
{
	return socket->options.value[OPTION_V6ONLY];
}

/* Whether `socket`, bound to `bound`, receives what is sent to `ip`. */
static bool covers(const struct socket *socket, const struct in6_addr *bound,
		   const struct in6_addr *ip)
{
	if (!ip_is_any(bound))
		return ip_equal(bound, ip);
	if (ip_is_v4(bound))
		return ip_is_v4(ip);
	return !ip_is_v4(ip) || !is_v6_only(socket);
}

static bool both_set(const struct socket *a, const struct socket *b, enum option_id id)
{
	return a->options.value[id] && b->options.value[id];
}

static bool may_share(const struct socket *socket, const struct socket *other)
{
	/* The sentry does not see a connection close, so it cannot let one keep a port. */
	if (other->wire < 0)
		return true;
	if (both_set(socket, other, OPTION_REUSEADDR) && other->state != SOCKET_LISTENING)
		return true;
	return both_set(socket, other, OPTION_REUSEPORT) &&
	       socket->node.attr.uid == other->node.attr.uid;
}

static bool conflicts(const struct socket *socket, const struct endpoint *wanted)
{
	uint64_t hash = port_hash(socket->type, wanted->port);

	hash_for_each_match(other, &ports, hash, struct socket, name_link) {
		struct in6_addr ip = endpoint_of(&other->local).ip;

		if (other == socket || !is_on_port(other, socket->type, wanted->port))
			continue;
		if ((covers(socket, &wanted->ip, &ip) || covers(other, &ip, &wanted->ip)) &&
		    !may_share(socket, other))
			return true;
	}
	return false;
}

/* With `strictly`, connections that may be closed by now count too. */
static bool is_taken(int type, uint16_t port, bool strictly)
{
	hash_for_each_match(other, &ports, port_hash(type, port), struct socket, name_link)
		if (is_on_port(other, type, port) && (strictly || other->wire >= 0))
			return true;
	return false;
}

static int next_free_port(int type, bool strictly)
{
	static uint64_t next;

	if (!next)
		next = hash_number(0, 0) % EPHEMERAL_PORTS;
	for (int tries = 0; tries < EPHEMERAL_PORTS; tries++) {
		uint16_t port = FIRST_EPHEMERAL_PORT + next++ % EPHEMERAL_PORTS;

		if (!is_taken(type, port, strictly))
			return port;
	}
	return -EADDRINUSE;
}

/* A port of 0 asks for any. */
static int claim(struct socket *socket, struct endpoint wanted)
{
	if (!wanted.port) {
		int port = next_free_port(socket->type, true);

		if (port < 0)
			port = next_free_port(socket->type, false);
		if (port < 0)
			return port;
		wanted.port = port;
	} else if (conflicts(socket, &wanted)) {
		return -EADDRINUSE;
	}
	socket->local = address_of(socket->family, &wanted);
	socket->named = true;
	hash_insert(&ports, &socket->name_link, port_hash(socket->type, wanted.port));
	return 0;
}

static int check_address(const struct address *address, int family)
{
	if (address->length < (family == AF_INET ? sizeof(address->in) : SHORTEST_IN6))
		return -EINVAL;
	return address->family == family ? 0 : -EAFNOSUPPORT;
}

static bool may_bind_to(const struct socket *socket, const struct in6_addr *ip)
{
	return ip_route(ip) == ROUTE_LOOPBACK || ip_is_group(ip) ||
	       socket->options.value[OPTION_FREEBIND];
}

int port_bind(struct socket *socket, const struct actor *actor, const struct address *address)
{
	struct endpoint wanted = endpoint_of(address);
	int err = check_address(address, socket->family);

	/* Old programs leave the family out of a wildcard address. */
	if (err == -EAFNOSUPPORT && socket->family == AF_INET && address->family == AF_UNSPEC &&
	    ip_is_any(&wanted.ip))
		err = 0;
	if (err < 0)
		return err;
	if (ip_is_v4(&wanted.ip) && is_v6_only(socket))
		return -EINVAL;
	if (!may_bind_to(socket, &wanted.ip))
		return -EADDRNOTAVAIL;
	if (wanted.port && wanted.port < FIRST_UNPRIVILEGED_PORT &&
	    !cred_capable(actor->cred, CAP_NET_BIND_SERVICE))
		return -EACCES;
	if (socket->named || socket->state != SOCKET_IDLE)
		return -EINVAL;

	err = claim(socket, wanted);
	if (err == 0)
		socket->requested = wanted;
	return err;
}

int port_choose(struct socket *socket)
{
	return socket->named ? 0 : claim(socket, socket->requested);
}

/* Looks for no conflict: the options that let sockets share a port may have changed since. */
int port_restore(struct socket *socket)
{
	const uint16_t port = endpoint_of(&socket->local).port;

	if (!port)
		return -EINVAL;
	socket->named = true;
	hash_insert(&ports, &socket->name_link, port_hash(socket->type, port));
	return 0;
}

void port_release(struct socket *socket)
{
	hash_remove(&ports, &socket->name_link);
}

int port_check_listen(const struct socket *socket)
{
	struct endpoint own = endpoint_of(&socket->local);

	return conflicts(socket, &own) ? -EADDRINUSE : 0;
}

int port_route(struct socket *socket, const struct address *address, struct flow *flow)
{
	/* An IPv6 datagram socket takes IPv4 addresses in their own form too. */
	bool v4_form = socket->routed && address->family == AF_INET;
	int err = check_address(address, v4_form ? AF_INET : socket->family);

	if (err < 0)
		return err;
	if (port_choose(socket) < 0)
		return socket->routed ? -EAGAIN : -EADDRNOTAVAIL;

	flow->to = endpoint_of(address);
	flow->from = endpoint_of(&socket->local);

	const enum route route = ip_route(&flow->to.ip);

	if (route == ROUTE_UNREACHABLE)
		return -ENETUNREACH;

	bool bound = !ip_is_any(&flow->from.ip) && !ip_is_group(&flow->from.ip);

	if (ip_is_any(&flow->to.ip))
		flow->to.ip = bound ? flow->from.ip : ip_loopback_like(&flow->to.ip);
	if (ip_is_v4(&flow->from.ip) && !ip_is_v4(&flow->to.ip))
		return -EAFNOSUPPORT;
	if (ip_is_v4(&flow->to.ip) && (is_v6_only(socket) || (bound && !ip_is_v4(&flow->from.ip))))
		return -ENETUNREACH;
	if (!bound && (route == ROUTE_OUTWARD || ip_is_own(&flow->to.ip)) && ip_is_v4(&flow->to.ip))
		flow->from.ip = ip_own();
	else if (!bound)
		flow->from.ip = ip_loopback_like(&flow->to.ip);
	return 0;
}

/* How well `socket` matches `flow`, or 0 if it does not. */
static uint64_t score(const struct socket *socket, const struct flow *flow)
{
	struct in6_addr ip = endpoint_of(&socket->local).ip;
	struct endpoint peer = endpoint_of(&socket->peer);
	bool connected = socket->state == SOCKET_CONNECTED;

	if (!covers(socket, &ip, &flow->to.ip))
		return 0;
	if (socket->routed ? connected && !endpoint_equal(&peer, &flow->from)
			   : socket->state != SOCKET_LISTENING)
		return 0;

	uint64_t rank = 1 + (socket->family == AF_INET) + 2 * !ip_is_any(&ip) + 4 * connected;
	uint32_t tiebreak = socket->node.attr.ino;

	/* Those that share a port each get the senders that hash highest with them. */
	if (socket->options.value[OPTION_REUSEPORT])
		tiebreak = hash_number(flow->from.port, socket->node.attr.ino);
	return rank << 32 | tiebreak;
}

struct socket *port_find(int type, const struct flow *flow)
{
	uint64_t hash = port_hash(type, flow->to.port);
	struct socket *best = NULL;
	uint64_t best_score = 0;

	hash_for_each_match(other, &ports, hash, struct socket, name_link) {
		uint64_t its_score =
			is_on_port(other, type, flow->to.port) ? score(other, flow) : 0;

		if (its_score > best_score) {
			best = other;
			best_score = its_score;
		}
	}
	return best;
}

void port_connect(struct socket *socket, const struct flow *flow)
{
	socket->local = address_of(socket->family, &flow->from);
	socket->peer = address_of(socket->family, &flow->to);
}

void port_disconnect(struct socket *socket)
{
	if (!socket->requested.port)
		name_release(socket);
	socket->local = address_of(socket->family, &socket->requested);
	socket->peer = address_unbound(socket->family);
}
