#include "net/udp.h"

#include "net/egress.h"
#include "net/name.h"
#include "platform/denial.h"

#define MAX_PAYLOAD_V4 65507
#define MAX_PAYLOAD_V6 65527

int udp_connect(struct socket *socket, const struct address *address)
{
	struct flow flow;
	int err = port_route(socket, address, &flow);

	if (err == 0)
		port_connect(socket, &flow);
	/* What it then sends comes with no call to tell who sent it. */
	denial_note_asker();
	/* glibc's resolver gives up here, before it has said what it is looking for. */
	if (err == -ENETUNREACH && flow.to.port == DNS_PORT)
		egress_note_denial(&(struct destination){ .has_ip = true, .at = flow.to });
	return err;
}

static void deliver(struct socket *target, const struct flow *flow, const struct datagram *datagram)
{
	struct origin origin = {
		.from = address_of(target->family, &flow->from),
		.to = flow->to.ip,
		.hops = datagram->hops,
		.traffic_class = datagram->traffic_class,
	};

	datagram_deliver(target, &origin, datagram->data, datagram->size, NULL);
}

/*
 * The name server of a sandbox without egress. Some resolvers take no error for an answer, and
 * would wait for seconds; "no such name" is the one reply that ends a look-up in all of them.
 * Returns whether `datagram` was a query.
 */
static bool answer_query(struct socket *socket, const struct flow *flow,
			 const struct datagram *datagram)
{
	struct destination asked = { 0 };
	char answer[DNS_MAX_ANSWER];
	struct dns_query query;

	if (flow->to.port != DNS_PORT || dns_parse(datagram->data, datagram->size, &query) < 0)
		return false;
	memcpy(asked.name, query.name, sizeof(asked.name));
	if (query.type == ns_t_a && asked.name[0])
		egress_note_denial(&asked);

	const size_t size = dns_answer(&query, ns_r_nxdomain, NULL, answer);

	deliver(socket, &(struct flow){ .from = flow->to, .to = flow->from },
		&(struct datagram){ .data = answer, .size = size, .hops = DEFAULT_HOPS });
	return true;
}

/* Stands for ICMP's "port unreachable". */
static void refuse(struct socket *socket, const struct flow *flow)
{
	enum option_id id = ip_is_v4(&flow->to.ip) ? OPTION_RECVERR : OPTION_V6_RECVERR;

	if (socket->state != SOCKET_CONNECTED && !socket->options.value[id])
		return;
	socket->error = -ECONNREFUSED;
	/* A pair has no passing errors, so only a message can wake the guest. */
	if (!wire_unread(socket))
		datagram_deliver(socket, &(struct origin){ .is_error = true }, "", 0, NULL);
}

static struct datagram with_defaults(const struct socket *socket, struct datagram datagram, bool v4)
{
	const int *value = socket->options.value;

	if (datagram.hops < 0)
		datagram.hops = value[v4 ? OPTION_TTL : OPTION_UNICAST_HOPS];
	if (datagram.traffic_class < 0)
		datagram.traffic_class = value[v4 ? OPTION_TOS : OPTION_TCLASS];
	return datagram;
}

static int transmit(struct socket *socket, const struct address *to,
		    const struct datagram *datagram)
{
	struct flow flow;
	int err = port_route(socket, to, &flow);

	/* Some resolvers ignore this error and wait for an answer, so they get both. */
	if (err == -ENETUNREACH)
		answer_query(socket, &flow, datagram);
	if (err < 0)
		return err;

	bool v4 = ip_is_v4(&flow.to.ip);

	if (datagram->size > (v4 ? MAX_PAYLOAD_V4 : MAX_PAYLOAD_V6))
		return -EMSGSIZE;
	if (datagram->source && !ip_is_any(datagram->source)) {
		if (ip_is_v4(datagram->source) != v4 ||
		    ip_route(datagram->source) != ROUTE_LOOPBACK)
			return v4 ? -ENETUNREACH : -EINVAL;
		flow.from.ip = *datagram->source;
	}

	const bool inside = ip_route(&flow.to.ip) == ROUTE_LOOPBACK;
	struct socket *target = inside ? port_find(SOCK_DGRAM, &flow) : NULL;
	struct datagram sent = with_defaults(socket, *datagram, v4);

	if (target)
		deliver(target, &flow, &sent);
	else if (egress_takes(&flow.to) || (flow.to.port == DNS_PORT && ip_routes_outward()))
		egress_send(socket, &flow, datagram->data, datagram->size);
	else if (!answer_query(socket, &flow, datagram))
		refuse(socket, &flow);
	return 0;
}

int udp_forward(struct socket *socket, const struct datagram *datagram)
{
	if (socket->state != SOCKET_CONNECTED)
		return -EDESTADDRREQ;
	return transmit(socket, &socket->peer, datagram);
}

int udp_send(struct socket *socket, const struct address *to, const struct datagram *datagram)
{
	if (socket->error)
		return socket_take_error(socket);
	if (!to)
		return udp_forward(socket, datagram);
	if ((to->family == AF_INET || to->family == AF_INET6) && !endpoint_of(to).port)
		return -EINVAL;
	return transmit(socket, to, datagram);
}

void udp_arrive(const struct flow *flow, const void *data, size_t size)
{
	struct socket *target = port_find(SOCK_DGRAM, flow);

	if (target)
		deliver(target, flow,
			&(struct datagram){ .data = data, .size = size, .hops = DEFAULT_HOPS });
}

void udp_bounce(const struct flow *flow)
{
	struct socket *sender =
		port_find(SOCK_DGRAM, &(struct flow){ .from = flow->to, .to = flow->from });

	if (sender)
		refuse(sender, flow);
}
