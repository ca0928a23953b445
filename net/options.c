#include "net/options.h"

#include "net/interface.h"
#include "net/wire.h"

#include <net/if.h>
#include <netinet/tcp.h>

/* A loopback connection takes megabytes before a writer blocks, and programs come to rely on it. */
#define TCP_SEND_BUFFER (1 << 20)
#define DEFAULT_BUFFER 212992
#define MAX_BUFFER (4 << 20)
#define MIN_SEND_BUFFER 4608
#define LOOPBACK_MSS 65483
#define TCP_CA_NAME_MAX 16

enum option_flag {
	FLAG = 1 << 0,   /* reads back as 0 or 1 */
	NATIVE = 1 << 1, /* the guest's end has it too */
	RESETS = 1 << 2, /* -1 asks for the initial value */
};

struct option {
	int level, name;
	unsigned int flags;
	int initial, min, max;
};

#define SWITCH(level, name, initial)                         \
	{                                                    \
		level, name, FLAG, initial, INT_MIN, INT_MAX \
	}
#define RANGE(level, name, initial, min, max)     \
	{                                         \
		level, name, 0, initial, min, max \
	}

static const struct option table[OPTION_COUNT] = {
	[OPTION_REUSEADDR] = SWITCH(SOL_SOCKET, SO_REUSEADDR, 0),
	[OPTION_REUSEPORT] = SWITCH(SOL_SOCKET, SO_REUSEPORT, 0),
	[OPTION_PASSCRED] = { SOL_SOCKET, SO_PASSCRED, FLAG | NATIVE, 0, INT_MIN, INT_MAX },
	[OPTION_TIMESTAMP] = SWITCH(SOL_SOCKET, SO_TIMESTAMP, 0),
	[OPTION_TIMESTAMPNS] = SWITCH(SOL_SOCKET, SO_TIMESTAMPNS, 0),
	[OPTION_SNDBUF] = { SOL_SOCKET, SO_SNDBUF, NATIVE, -1, INT_MIN, INT_MAX },
	[OPTION_RCVBUF] = { SOL_SOCKET, SO_RCVBUF, NATIVE, -1, INT_MIN, INT_MAX },
	[OPTION_FREEBIND] = SWITCH(SOL_IP, IP_FREEBIND, 0),
	[OPTION_TTL] = { SOL_IP, IP_TTL, RESETS, DEFAULT_HOPS, 1, 255 },
	[OPTION_TOS] = RANGE(SOL_IP, IP_TOS, 0, 0, 255),
	[OPTION_PKTINFO] = SWITCH(SOL_IP, IP_PKTINFO, 0),
	[OPTION_RECVTTL] = SWITCH(SOL_IP, IP_RECVTTL, 0),
	[OPTION_RECVTOS] = SWITCH(SOL_IP, IP_RECVTOS, 0),
	[OPTION_RECVERR] = SWITCH(SOL_IP, IP_RECVERR, 0),
	[OPTION_V6ONLY] = SWITCH(SOL_IPV6, IPV6_V6ONLY, 0),
	[OPTION_UNICAST_HOPS] = { SOL_IPV6, IPV6_UNICAST_HOPS, RESETS, DEFAULT_HOPS, 0, 255 },
	[OPTION_TCLASS] = { SOL_IPV6, IPV6_TCLASS, RESETS, 0, 0, 255 },
	[OPTION_V6_PKTINFO] = SWITCH(SOL_IPV6, IPV6_RECVPKTINFO, 0),
	[OPTION_RECVHOPLIMIT] = SWITCH(SOL_IPV6, IPV6_RECVHOPLIMIT, 0),
	[OPTION_RECVTCLASS] = SWITCH(SOL_IPV6, IPV6_RECVTCLASS, 0),
	[OPTION_V6_RECVERR] = SWITCH(SOL_IPV6, IPV6_RECVERR, 0),
	[OPTION_NETLINK_PKTINFO] = SWITCH(SOL_NETLINK, NETLINK_PKTINFO, 0),

	{ SOL_SOCKET, SO_OOBINLINE, FLAG | NATIVE, 0, INT_MIN, INT_MAX },
	{ SOL_SOCKET, SO_RCVLOWAT, NATIVE, 1, INT_MIN, INT_MAX },
	{ SOL_SOCKET, SO_PEEK_OFF, NATIVE, -1, INT_MIN, INT_MAX },
	SWITCH(SOL_SOCKET, SO_KEEPALIVE, 0),
	SWITCH(SOL_SOCKET, SO_BROADCAST, 0),
	SWITCH(SOL_SOCKET, SO_DONTROUTE, 0),
	SWITCH(SOL_SOCKET, SO_NO_CHECK, 0),
	SWITCH(SOL_SOCKET, SO_PASSSEC, 0),
	SWITCH(SOL_SOCKET, SO_RXQ_OVFL, 0),
	RANGE(SOL_SOCKET, SO_DEBUG, 0, 0, 0),
	RANGE(SOL_SOCKET, SO_MARK, 0, 0, 0),
	RANGE(SOL_SOCKET, SO_PRIORITY, 0, 0, 6),
	RANGE(SOL_SOCKET, SO_INCOMING_CPU, -1, INT_MIN, INT_MAX),
	RANGE(SOL_IP, IP_MTU_DISCOVER, IP_PMTUDISC_WANT, IP_PMTUDISC_DONT, IP_PMTUDISC_OMIT),
	{ SOL_IP, IP_MULTICAST_TTL, RESETS, 1, 0, 255 },
	SWITCH(SOL_IP, IP_MULTICAST_LOOP, 1),
	SWITCH(SOL_IP, IP_MULTICAST_ALL, 1),
	SWITCH(SOL_IP, IP_BIND_ADDRESS_NO_PORT, 0),
	RANGE(SOL_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_WANT, 0, IPV6_PMTUDISC_OMIT),
	{ SOL_IPV6, IPV6_MULTICAST_HOPS, RESETS, 1, 0, 255 },
	RANGE(SOL_IPV6, IPV6_MULTICAST_LOOP, 1, 0, 1),
	RANGE(SOL_IPV6, IPV6_MULTICAST_IF, 0, 0, LOOPBACK_INDEX),
	SWITCH(SOL_IPV6, IPV6_MULTICAST_ALL, 1),
	SWITCH(SOL_IPV6, IPV6_DONTFRAG, 0),
	SWITCH(SOL_TCP, TCP_NODELAY, 0),
	SWITCH(SOL_TCP, TCP_CORK, 0),
	SWITCH(SOL_TCP, TCP_QUICKACK, 1),
	SWITCH(SOL_TCP, TCP_THIN_LINEAR_TIMEOUTS, 0),
	RANGE(SOL_TCP, TCP_MAXSEG, 536, 0, 32767),
	RANGE(SOL_TCP, TCP_KEEPIDLE, 7200, 1, 32767),
	RANGE(SOL_TCP, TCP_KEEPINTVL, 75, 1, 32767),
	RANGE(SOL_TCP, TCP_KEEPCNT, 9, 1, 127),
	RANGE(SOL_TCP, TCP_SYNCNT, 6, 1, 127),
	RANGE(SOL_TCP, TCP_LINGER2, 60, INT_MIN, INT_MAX),
	RANGE(SOL_TCP, TCP_DEFER_ACCEPT, 0, INT_MIN, INT_MAX),
	RANGE(SOL_TCP, TCP_WINDOW_CLAMP, 0, 0, INT_MAX),
	RANGE(SOL_TCP, TCP_USER_TIMEOUT, 0, 0, INT_MAX),
	RANGE(SOL_TCP, TCP_NOTSENT_LOWAT, 0, INT_MIN, INT_MAX),
	RANGE(SOL_TCP, TCP_FASTOPEN, 0, 0, INT_MAX),
	RANGE(SOL_TCP, TCP_FASTOPEN_CONNECT, 0, 0, 1),
	SWITCH(SOL_NETLINK, NETLINK_NO_ENOBUFS, 0),
	SWITCH(SOL_NETLINK, NETLINK_BROADCAST_ERROR, 0),
	SWITCH(SOL_NETLINK, NETLINK_CAP_ACK, 0),
	SWITCH(SOL_NETLINK, NETLINK_EXT_ACK, 0),
	SWITCH(SOL_NETLINK, NETLINK_GET_STRICT_CHK, 0),
};

static bool has_level(const struct socket *socket, int level)
{
	switch (level) {
	case SOL_SOCKET:
		return true;
	case SOL_IP:
		return socket_is_inet(socket);
	case SOL_IPV6:
		return socket->family == AF_INET6;
	case SOL_TCP:
		return socket_is_tcp(socket);
	case SOL_NETLINK:
		return socket->family == AF_NETLINK;
	default:
		return false;
	}
}

static bool is(const struct option_request *request, int level, int name)
{
	return request->level == level && request->name == name;
}

/* Its place in the table, or -ENOPROTOOPT. */
static int find(const struct option_request *request)
{
	for (int id = 0; id < OPTION_COUNT && table[id].name; id++)
		if (is(request, table[id].level, table[id].name))
			return id;
	return -ENOPROTOOPT;
}

static bool is_native(const struct socket *socket, int id)
{
	/* The host would report the sentry as the sender of a routed message. */
	if (id == OPTION_PASSCRED && (socket->routed || socket->family != AF_UNIX))
		return false;
	/* A smaller buffer might never empty, since the relay leaves a byte of it unread. */
	if (id == OPTION_SNDBUF && socket->stream.relayed)
		return socket->options.value[id] >= DEFAULT_BUFFER;
	return table[id].flags & NATIVE;
}

void options_init(struct socket *socket)
{
	for (int id = 0; id < OPTION_COUNT; id++)
		socket->options.value[id] = table[id].initial;
	/* A connect() that goes outward must fill a quarter of it with padding. */
	if (socket_is_tcp(socket))
		socket->options.value[OPTION_SNDBUF] =
			ip_routes_outward() ? DEFAULT_BUFFER : TCP_SEND_BUFFER;
}

static void apply_timeout(int end, int name, const struct timeval *timeout)
{
	if (timerisset(timeout))
		setsockopt(end, SOL_SOCKET, name, timeout, sizeof(*timeout));
}

void options_apply(const struct socket *socket, int end)
{
	for (int id = 0; id < OPTION_COUNT; id++)
		if (is_native(socket, id) && socket->options.value[id] != table[id].initial)
			set_int_option(end, table[id].name, socket->options.value[id]);
	apply_timeout(end, SO_RCVTIMEO, &socket->options.receive_timeout);
	apply_timeout(end, SO_SNDTIMEO, &socket->options.send_timeout);
}

int options_send_buffer(const struct socket *socket)
{
	int size = MIN((unsigned int)socket->options.value[OPTION_SNDBUF], MAX_BUFFER);

	return MAX(2 * size, MIN_SEND_BUFFER);
}

int options_wait(const struct socket *socket, const struct actor *actor, struct waitq *queue)
{
	const struct timeval *timeout = &socket->options.send_timeout;
	struct waiter *waiter = actor->waiter;

	if (!timerisset(timeout))
		return wait_on(waiter, queue, -ERESTARTSYS);
	if (waiter->timed_out || timeout->tv_sec < 0)
		return -EAGAIN;
	if (!waiter->deadline)
		waiter->deadline = monotonic_ns() + MIN(timeout->tv_sec, INT32_MAX) * NS_PER_SEC +
				   timeout->tv_usec * 1000;
	return wait_on(waiter, queue, -ERESTARTNOHAND);
}

static int set_number(struct socket *socket, const struct option_request *request)
{
	int id = find(request);

	if (id < 0)
		return id;
	/* IPv4's options take a single byte too. */
	if (request->length < (request->level == SOL_IP ? 1 : sizeof(int)))
		return -EINVAL;

	const struct option *option = &table[id];
	int value = request->length < sizeof(int) ? (uint8_t)request->bytes[0] : request->number;

	if (option->flags & RESETS && value == -1)
		value = option->initial;
	if (value < option->min || value > option->max)
		return option->level == SOL_SOCKET ? -EPERM : -EINVAL;
	if (id == OPTION_V6ONLY && socket->named)
		return -EINVAL;
	if (id == OPTION_TIMESTAMP || id == OPTION_TIMESTAMPNS)
		socket->options.value[OPTION_TIMESTAMP] =
			socket->options.value[OPTION_TIMESTAMPNS] = 0;
	/* A pair counts what is queued against its sender. */
	if (id == OPTION_RCVBUF && socket->routed && value > DEFAULT_BUFFER / 2)
		set_int_option(socket->wire, SO_SNDBUF, MIN(value, MAX_BUFFER));

	socket->options.value[id] = option->flags & FLAG ? value != 0 : value;
	return is_native(socket, id) ? OPTION_NATIVE : 0;
}

static int set_timeout(struct timeval *timeout, const struct option_request *request)
{
	struct timeval value;

	if (request->length < sizeof(value))
		return -EINVAL;
	memcpy(&value, request->bytes, sizeof(value));
	if (value.tv_usec < 0 || value.tv_usec >= 1000000)
		return -EDOM;
	*timeout = value;
	return OPTION_NATIVE;
}

static int set_linger(struct linger *linger, const struct option_request *request)
{
	if (request->length < sizeof(*linger))
		return -EINVAL;
	memcpy(linger, request->bytes, sizeof(*linger));
	linger->l_onoff = linger->l_onoff != 0;
	return 0;
}

static bool value_is(const struct option_request *request, const char *text)
{
	size_t length = strnlen(request->bytes, request->length);

	return length == strlen(text) && memcmp(request->bytes, text, length) == 0;
}

static int set_socket_level(struct socket *socket, const struct actor *actor,
			    struct option_request *request)
{
	switch (request->name) {
	case SO_RCVTIMEO_OLD:
	case SO_RCVTIMEO_NEW:
		return set_timeout(&socket->options.receive_timeout, request);
	case SO_SNDTIMEO_OLD:
	case SO_SNDTIMEO_NEW:
		return set_timeout(&socket->options.send_timeout, request);
	case SO_LINGER:
		return set_linger(&socket->options.linger, request);
	case SO_BINDTODEVICE:
		if (!value_is(request, "") && !value_is(request, LOOPBACK_NAME))
			return -ENODEV;
		socket->options.bound_to_device = !value_is(request, "");
		return 0;
	case SO_SNDBUFFORCE:
	case SO_RCVBUFFORCE:
		if (!cred_capable(actor->cred, CAP_NET_ADMIN))
			return -EPERM;
		request->name = request->name == SO_SNDBUFFORCE ? SO_SNDBUF : SO_RCVBUF;
		return set_number(socket, request);
	case SO_ATTACH_FILTER:
	case SO_DETACH_FILTER:
		/* Where no message ever comes, every filter is as good as none. */
		if (socket->family == AF_NETLINK && socket->protocol == NETLINK_KOBJECT_UEVENT)
			return 0;
		return -ENOPROTOOPT;
	default:
		return set_number(socket, request);
	}
}

int options_set(struct socket *socket, const struct actor *actor, struct option_request *request)
{
	if (!has_level(socket, request->level))
		return socket->family == AF_UNIX ? -EOPNOTSUPP : -ENOPROTOOPT;
	if (request->level == SOL_SOCKET)
		return set_socket_level(socket, actor, request);

	if (is(request, SOL_TCP, TCP_CONGESTION))
		return value_is(request, "cubic") || value_is(request, "reno") ? 0 : -ENOENT;
	if (is(request, SOL_IP, IP_ADD_MEMBERSHIP) || is(request, SOL_IPV6, IPV6_ADD_MEMBERSHIP))
		return -ENODEV;
	/* Nothing ever changes, so no group hears anything. */
	if (is(request, SOL_NETLINK, NETLINK_ADD_MEMBERSHIP) ||
	    is(request, SOL_NETLINK, NETLINK_DROP_MEMBERSHIP))
		return 0;
	return set_number(socket, request);
}

static int answer(struct option_request *request, const void *value, size_t size)
{
	request->length = MIN(request->length, size);
	memcpy(request->bytes, value, size);
	return 0;
}

static int answer_number(struct option_request *request, int value)
{
	return answer(request, &value, sizeof(value));
}

static int get_number(const struct socket *socket, struct option_request *request)
{
	int id = find(request);

	if (id < 0)
		return id;
	if (is_native(socket, id))
		return OPTION_NATIVE;
	return answer_number(request, socket->options.value[id]);
}

static int get_error(struct socket *socket, struct option_request *request)
{
	if (socket->routed)
		wire_catch_up();
	else if (socket->state == SOCKET_CONNECTED)
		return OPTION_NATIVE;
	return answer_number(request, socket_is_inet(socket) ? -socket_take_error(socket) : 0);
}

static int get_socket_level(struct socket *socket, struct option_request *request)
{
	switch (request->name) {
	case SO_DOMAIN:
		return answer_number(request, socket->family);
	case SO_TYPE:
		return answer_number(request, socket->type);
	case SO_PROTOCOL:
		return answer_number(request, socket->protocol);
	case SO_ACCEPTCONN:
		return answer_number(request, socket->state == SOCKET_LISTENING);
	case SO_SNDLOWAT:
		return answer_number(request, 1);
	case SO_ERROR:
		return get_error(socket, request);
	case SO_LINGER:
		return answer(request, &socket->options.linger, sizeof(struct linger));
	case SO_BINDTODEVICE:
		return answer(request, LOOPBACK_NAME,
			      socket->options.bound_to_device ? sizeof(LOOPBACK_NAME) : 0);
	case SO_PEERCRED:
		if (socket->family == AF_UNIX && socket->state == SOCKET_LISTENING)
			return answer(request, &socket->cred, sizeof(struct ucred));
		return answer(request, &socket->peer_cred, sizeof(struct ucred));
	case SO_RCVTIMEO_OLD:
	case SO_RCVTIMEO_NEW:
	case SO_SNDTIMEO_OLD:
	case SO_SNDTIMEO_NEW:
		return OPTION_NATIVE;
	default:
		return get_number(socket, request);
	}
}

static int get_tcp_info(const struct socket *socket, struct option_request *request)
{
	struct tcp_info info = {
		.tcpi_state = socket_tcp_state(socket),
		.tcpi_snd_mss = LOOPBACK_MSS,
		.tcpi_rcv_mss = LOOPBACK_MSS,
		.tcpi_advmss = LOOPBACK_MSS,
		.tcpi_pmtu = LOOPBACK_MTU - 1,
		.tcpi_snd_cwnd = 10,
	};

	if (socket->state == SOCKET_LISTENING) {
		info.tcpi_unacked = socket->stream.queued_count;
		info.tcpi_sacked = socket->stream.backlog;
	}
	return answer(request, &info, sizeof(info));
}

int options_get(struct socket *socket, struct option_request *request)
{
	static const char congestion[TCP_CA_NAME_MAX] = "cubic";
	bool connected = socket->state == SOCKET_CONNECTED;

	if (!has_level(socket, request->level))
		return socket->family == AF_UNIX || socket->family == AF_INET ? -EOPNOTSUPP
									      : -ENOPROTOOPT;
	if (request->level == SOL_SOCKET)
		return get_socket_level(socket, request);

	if (is(request, SOL_TCP, TCP_INFO))
		return get_tcp_info(socket, request);
	if (is(request, SOL_TCP, TCP_CONGESTION))
		return answer(request, congestion, sizeof(congestion));
	if (is(request, SOL_TCP, TCP_MAXSEG) && connected)
		return answer_number(request, LOOPBACK_MSS);
	if (is(request, SOL_IP, IP_OPTIONS))
		return answer(request, "", 0);
	if (is(request, SOL_IP, IP_MTU))
		return connected ? answer_number(request, LOOPBACK_MTU - 1) : -ENOTCONN;
	if (is(request, SOL_IPV6, IPV6_MTU))
		return connected ? answer_number(request, LOOPBACK_MTU) : -ENOTCONN;
	return get_number(socket, request);
}

void options_write_numbers(const struct socket *socket, struct buf *out)
{
	for (int id = 0; id < OPTION_COUNT; id++) {
		if (socket->options.value[id] == table[id].initial)
			continue;
		buf_put_u32(out, table[id].level);
		buf_put_u32(out, table[id].name);
		buf_put_u32(out, socket->options.value[id]);
	}
}

int options_read_numbers(struct socket *socket, struct reader *fields)
{
	for (int id = 0; id < OPTION_COUNT; id++)
		socket->options.value[id] = table[id].initial;
	while (fields->left > 0 && !fields->failed) {
		struct option_request request = { .level = (int)reader_u32(fields) };

		request.name = (int)reader_u32(fields);

		const int id = find(&request), value = (int)reader_u32(fields);

		if (id < 0 || !has_level(socket, request.level) || value < table[id].min ||
		    value > table[id].max)
			return -EBADMSG;
		socket->options.value[id] = table[id].flags & FLAG ? value != 0 : value;
	}
	return reader_finish(fields);
}
