#include "net/relay/udp.h"

#include "net/dns.h"
#include "net/relay/names.h"
#include "net/relay/relay.h"
#include "net/relay/resolver.h"

#define TURN_LENGTH 64
#define MAX_HELD (64 << 10)
#define IDLE_NS (180 * NS_PER_SEC)

struct session {
	struct list link;
	struct flow flow; /* as the guest sees it */
	struct destination to;
	struct journey journey;
	struct lookup lookup;
	struct buf held; /* what was sent during the look-up: sizes and data */
	struct watch watch;
	struct timer idle;
};

/* The longest unused comes first. */
static struct list sessions;
static size_t session_count;

static void drop(struct session *session)
{
	journal_close(&session->journey, &session->to);
	resolver_cancel(&session->lookup);
	timer_stop(&session->idle);
	watch_stop(&session->watch);
	close_fd(&session->watch.fd);
	buf_free(&session->held);
	list_remove(&session->link);
	session_count--;
	free(session);
}

static void expire(struct timer *timer)
{
	drop(container_of(timer, struct session, idle));
}

static void touch(struct session *session)
{
	list_remove(&session->link);
	list_append(&sessions, &session->link);
	timer_start(&session->idle, monotonic_ns() + IDLE_NS);
}

static void refuse(const struct flow *flow)
{
	trunk_post_datagram(&relay.sentry, TRUNK_REFUSED, flow, NULL, 0);
}

static void receive_some(struct watch *watch, uint32_t events)
{
	static char data[UINT16_MAX];
	struct session *session = container_of(watch, struct session, watch);
	const struct flow back = { .from = session->flow.to, .to = session->flow.from };
	ssize_t size = 0;

	for (int left = TURN_LENGTH; left > 0 && size >= 0; left--) {
		size = check_long(recv(watch->fd, data, sizeof(data), 0));
		session->journey.received += MAX(size, 0);
		if (size >= 0)
			trunk_post_datagram(&relay.sentry, TRUNK_DATAGRAM, &back, data, size);
		else if (size == -ECONNREFUSED)
			refuse(&session->flow);
	}
	touch(session);
}

static void transmit(struct session *session, const void *data, size_t size)
{
	if (session->watch.fd >= 0) {
		const ssize_t sent = check_long(send(session->watch.fd, data, size, 0));

		session->journey.sent += MAX(sent, 0);
		if (sent == -ECONNREFUSED)
			refuse(&session->flow);
	} else if (session->held.length < MAX_HELD) {
		buf_put_u32(&session->held, size);
		buf_append(&session->held, data, size);
	}
}

static int open_socket(struct session *session, const struct addresses *addresses)
{
	struct destination to = session->to;
	int fd = -EHOSTUNREACH;

	to.has_ip = true;
	for (size_t i = 0; i < addresses->count && fd < 0; i++) {
		to.at.ip = addresses->ips[i];

		const struct decision decision = policy_decide(&relay.policy, &to, false);

		if (decision_allows(decision))
			journal_allowed(&session->journey, &to, decision);
		fd = decision_allows(decision) ? relay_connect(SOCK_DGRAM, &to.at) : -EACCES;
	}
	if (fd == -EACCES)
		relay_report_denial(
			&session->journey,
			&(struct destination){ .has_ip = true, .at = to.at, .udp = true });
	if (fd < 0)
		return fd;
	session->watch.fd = fd;
	return watch_start(&session->watch, EPOLLIN);
}

static void found_addresses(struct lookup *lookup, const struct addresses *addresses)
{
	struct session *session = container_of(lookup, struct session, lookup);
	struct reader held = reader_of(session->held.data, session->held.length);

	if (open_socket(session, addresses) < 0) {
		refuse(&session->flow);
		drop(session);
		return;
	}
	while (held.left > 0) {
		const size_t size = reader_u32(&held);

		transmit(session, reader_bytes(&held, size), size);
	}
	buf_free(&session->held);
}

static void begin(const struct flow *flow, const struct destination *to, const void *data,
		  size_t size)
{
	struct session *session = xcalloc(1, sizeof(*session));

	if (session_count == MAX_UDP_FLOWS)
		drop(list_first(&sessions, struct session, link));
	*session = (struct session){
		.flow = *flow,
		.to = *to,
		.journey = journey_new(),
		.lookup.done = found_addresses,
		.watch = { .fd = -1, .ready = receive_some },
		.idle.fire = expire,
	};
	session_count++;
	touch(session);
	transmit(session, data, size);
	if (to->has_ip)
		found_addresses(&session->lookup,
				&(struct addresses){ .count = 1, .ips = { to->at.ip } });
	else
		resolver_lookup(&session->lookup, to->name);
}

static struct session *find(const struct flow *flow)
{
	list_for_each(session, &sessions, struct session, link) {
		if (endpoint_equal(&session->flow.from, &flow->from) &&
		    endpoint_equal(&session->flow.to, &flow->to))
			return session;
	}
	return NULL;
}

static void consider(const struct flow *flow, const void *data, size_t size)
{
	const struct destination to = names_destination(&flow->to, true);
	const struct journey journey = journey_new();

	if (flow->to.port && decision_allows(policy_admit(&relay.policy, &to))) {
		begin(flow, &to, data, size);
		return;
	}
	if (flow->to.port == DNS_PORT && names_answer(flow, data, size))
		return;
	if (ip_route(&flow->to.ip) != ROUTE_LOOPBACK)
		relay_report_denial(&journey, &to);
	refuse(flow);
}

int udp_relay(struct reader *fields)
{
	const struct flow flow = reader_flow(fields);
	struct session *session = find(&flow);

	if (fields->failed)
		return -EBADMSG;
	if (session) {
		touch(session);
		transmit(session, fields->next, fields->left);
	} else {
		consider(&flow, fields->next, fields->left);
	}
	return 0;
}

void udp_stop(void)
{
	list_for_each(session, &sessions, struct session, link)
		drop(session);
}
