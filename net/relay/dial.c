#include "net/relay/dial.h"

#include "net/relay/ask.h"
#include "net/relay/intercept.h"
#include "net/relay/names.h"
#include "net/relay/proxy.h"
#include "net/relay/relay.h"
#include "net/relay/resolver.h"
#include "platform/hash.h"

#include <netinet/tcp.h>
#include <sys/ioctl.h>

/* How long an address gets while there are others to try. The last gets as long as Linux gives. */
#define ATTEMPT_NS (3 * NS_PER_SEC)
/* Behind a proxy, the host's resolver may never answer for outside names. */
#define PROXIED_LOOKUP_NS NS_PER_SEC
#define TUNNEL_NS (120 * NS_PER_SEC)

enum stage {
	STAGE_DECIDING,
	STAGE_CONNECTING,
	STAGE_TUNNELLING,
	STAGE_READY,
};

struct dial {
	struct hash_link by_id;
	struct list link;
	uint64_t id;
	enum stage stage;
	struct passage *passage;
	bool approved, proxied;

	/* The allowed addresses, or the proxy's, and how many have been tried. */
	struct addresses addresses;
	size_t tried;

	struct asker asker;
	struct lookup lookup;
	struct watch watch;
	struct timer timer;
	struct buf tunnel_head;
};

static struct hash_table by_id;
static struct list dials;

static struct dial *find(uint64_t id)
{
	hash_for_each_match(dial, &by_id, hash_number(id, 0), struct dial, by_id) {
		if (dial->id == id)
			return dial;
	}
	return NULL;
}

static void stop_waiting(struct dial *dial)
{
	ask_cancel(&dial->asker);
	resolver_cancel(&dial->lookup);
	watch_stop(&dial->watch);
	timer_stop(&dial->timer);
}

/* Frees the dial, and returns its passage. */
static struct passage *end(struct dial *dial)
{
	struct passage *passage = dial->passage;

	stop_waiting(dial);
	hash_remove(&by_id, &dial->by_id);
	list_remove(&dial->link);
	buf_free(&dial->tunnel_head);
	free(dial);
	return passage;
}

static void tell_sentry(enum trunk_type type, uint64_t id, uint32_t value)
{
	autobuf struct buf fields = { 0 };

	buf_put_u64(&fields, id);
	buf_put_u32(&fields, value);
	trunk_post(&relay.sentry, type, &fields, -1);
}

static void fail(struct dial *dial, int err)
{
	tell_sentry(TRUNK_CONNECTED, dial->id, -err);
	dial->passage->journey.error = err;
	passage_close(end(dial));
}

static void deny(struct dial *dial, const struct destination *destination)
{
	relay_report_denial(&dial->passage->journey, destination);
	fail(dial, -EACCES);
}

static void succeed(struct dial *dial)
{
	stop_waiting(dial);
	dial->stage = STAGE_READY;
	tell_sentry(TRUNK_CONNECTED, dial->id, 0);
}

/* Keeps the guest to the site that the rule, or the person, allowed. */
static void set_checks(struct passage *passage, struct decision decision)
{
	passage->bound = decision.ground == GROUND_NAME;
	passage->checked = passage->bound || policy_denies_names(&relay.policy);
	if (decision.rule) {
		passage->site = decision.rule->pattern;
	} else {
		passage->site = (struct pattern){ .kind = PATTERN_NAME };
		memcpy(passage->site.name, passage->to.name, sizeof(passage->site.name));
	}
}

static struct decision decide(const struct dial *dial, const struct destination *destination)
{
	return policy_decide(&relay.policy, destination, dial->approved);
}

static int begin_attempt(struct dial *dial, const struct in6_addr *ip)
{
	struct passage *passage = dial->passage;
	struct endpoint at = { *ip, proxy_location()->at.port };

	if (!dial->proxied) {
		passage->to.has_ip = true;
		passage->to.at.ip = *ip;
		at = passage->to.at;

		const struct decision decision = decide(dial, &passage->to);
		if (!decision_allows(decision))
			return -EACCES;
		set_checks(passage, decision);
		journal_allowed(&passage->journey, &passage->to, decision);
	}

	const int fd = relay_connect(SOCK_STREAM, &at);
	if (fd < 0)
		return fd;
	passage->server = dial->watch.fd = fd;
	return watch_start(&dial->watch, EPOLLOUT) < 0 ? -ENOBUFS : 0;
}

/* `err` is how the last attempt ended. The guest hears of the first one that got anywhere. */
static void try_next(struct dial *dial, int err)
{
	struct addresses *addresses = &dial->addresses;

	dial->stage = STAGE_CONNECTING;
	do {
		if (dial->tried <= 1 || addresses->err == -ENETUNREACH)
			addresses->err = err;
		stop_waiting(dial);
		close_fd(&dial->passage->server);
		if (dial->tried == addresses->count) {
			fail(dial, addresses->err);
			return;
		}
		err = begin_attempt(dial, &addresses->ips[dial->tried++]);
	} while (err < 0);
	if (dial->tried < addresses->count)
		timer_start(&dial->timer, monotonic_ns() + ATTEMPT_NS);
}

static void connect_to(struct dial *dial, const struct addresses *addresses)
{
	dial->addresses = *addresses;
	try_next(dial, -EHOSTUNREACH);
}

static void found_proxy(struct lookup *lookup, const struct addresses *addresses)
{
	connect_to(container_of(lookup, struct dial, lookup), addresses);
}

static void go_by_proxy(struct dial *dial, struct decision decision)
{
	const struct destination *proxy = proxy_location();

	stop_waiting(dial);
	set_checks(dial->passage, decision);
	journal_allowed(&dial->passage->journey, &dial->passage->to, decision);
	dial->proxied = true;
	dial->lookup.done = found_proxy;
	if (proxy->has_ip)
		connect_to(dial, &(struct addresses){ .count = 1, .ips = { proxy->at.ip } });
	else
		resolver_lookup(&dial->lookup, proxy->name);
}

/* For a name that this host cannot resolve. */
static void go_without_address(struct dial *dial)
{
	const struct destination *to = &dial->passage->to;

	if (proxy_covers(to))
		go_by_proxy(dial, decide(dial, to));
	else
		fail(dial, -EHOSTUNREACH);
}

static void found_addresses(struct lookup *lookup, const struct addresses *found)
{
	struct dial *dial = container_of(lookup, struct dial, lookup);
	struct destination to = dial->passage->to, refused = { 0 };
	struct addresses allowed = { 0 };

	to.has_ip = true;
	for (size_t i = 0; i < found->count; i++) {
		to.at.ip = found->ips[i];

		const struct decision decision = decide(dial, &to);

		if (decision_allows(decision)) {
			allowed.ips[allowed.count++] = to.at.ip;
		} else if (!refused.has_ip) {
			refused = to;
			/* It is the address that lacks a rule. */
			if (decision.range && decision.ground != GROUND_NO_RULE)
				refused.name[0] = '\0';
		}
	}
	to.at.ip = allowed.ips[0];
	/* A proxy is given the name, and could choose any of its addresses. */
	if (refused.has_ip && (allowed.count == 0 || proxy_covers(&to)))
		deny(dial, &refused);
	else if (allowed.count == 0)
		go_without_address(dial);
	else if (proxy_covers(&to))
		go_by_proxy(dial, decide(dial, &to));
	else
		connect_to(dial, &allowed);
}

static void resolve(struct dial *dial)
{
	const struct destination *to = &dial->passage->to;

	if (to->has_ip) {
		found_addresses(&dial->lookup,
				&(struct addresses){ .count = 1, .ips = { to->at.ip } });
		return;
	}
	if (proxy_covers(to))
		timer_start(&dial->timer, monotonic_ns() + PROXIED_LOOKUP_NS);
	dial->lookup.done = found_addresses;
	resolver_lookup(&dial->lookup, to->name);
}

static void answered(struct asker *asker, bool approved)
{
	struct dial *dial = container_of(asker, struct dial, asker);

	dial->approved = approved;
	if (approved)
		resolve(dial);
	else
		deny(dial, &dial->passage->to);
}

static void consider(struct dial *dial)
{
	const struct destination *to = &dial->passage->to;
	const struct decision decision = policy_admit(&relay.policy, to);

	if (decision_allows(decision))
		resolve(dial);
	else if (decision.ground == GROUND_ASK && ask_start(&dial->asker, to) == 0)
		return;
	else if (to->has_ip && ip_route(&to->at.ip) == ROUTE_LOOPBACK)
		fail(dial, -ECONNREFUSED); /* the guest meant a port of its own */
	else
		deny(dial, to);
}

static void on_timer(struct timer *timer)
{
	struct dial *dial = container_of(timer, struct dial, timer);

	if (dial->stage == STAGE_DECIDING)
		go_without_address(dial);
	else
		try_next(dial, -ETIMEDOUT);
}

static void open_tunnel(struct dial *dial)
{
	int err = proxy_ask(dial->watch.fd, &dial->passage->to);

	if (err == 0)
		err = watch_start(&dial->watch, EPOLLIN);
	if (err < 0) {
		try_next(dial, err);
		return;
	}
	dial->stage = STAGE_TUNNELLING;
	buf_free(&dial->tunnel_head);
	timer_start(&dial->timer, monotonic_ns() + TUNNEL_NS);
}

static void on_server(struct watch *watch, uint32_t events)
{
	struct dial *dial = container_of(watch, struct dial, watch);
	socklen_t size = sizeof(int);
	int err = 0;

	if (dial->stage == STAGE_TUNNELLING) {
		err = proxy_read_answer(watch->fd, &dial->tunnel_head);
		if (err == 0)
			succeed(dial);
		else if (err != -EAGAIN)
			fail(dial, err);
		return;
	}
	if (events & EPOLLERR)
		(void)getsockopt(watch->fd, SOL_SOCKET, SO_ERROR, &err, &size);
	/* These come after the handshake, so the server may have sent something. */
	if (!dial->proxied && (err == ECONNRESET || err == EPIPE)) {
		dial->passage->server_broke = true;
		succeed(dial);
	} else if (err) {
		try_next(dial, -err);
	} else if (dial->proxied) {
		open_tunnel(dial);
	} else {
		succeed(dial);
	}
}

static struct dial *dial_new(uint64_t id)
{
	struct passage *passage = passage_new();

	if (!passage)
		return NULL;

	struct dial *dial = xcalloc(1, sizeof(*dial));

	dial->id = id;
	dial->passage = passage;
	dial->asker.answered = answered;
	dial->watch.ready = on_server;
	dial->timer.fire = on_timer;
	hash_insert(&by_id, &dial->by_id, hash_number(id, 0));
	list_append(&dials, &dial->link);
	return dial;
}

int dial_connect(struct reader *fields)
{
	const uint64_t id = reader_u64(fields);
	const struct endpoint at = reader_endpoint(fields);

	if (reader_finish(fields) < 0 || id & INCOMING_ID || find(id))
		return -EBADMSG;

	/* To the rules, port 0 is any port. */
	struct dial *dial = at.port ? dial_new(id) : NULL;

	if (!dial) {
		tell_sentry(TRUNK_CONNECTED, id, at.port ? ENOBUFS : ECONNREFUSED);
		return 0;
	}
	dial->passage->to = names_destination(&at, false);
	consider(dial);
	return 0;
}

void dial_incoming(int fd, uint16_t port)
{
	static uint64_t ids;
	struct dial *dial = dial_new(INCOMING_ID | ++ids);

	if (!dial) {
		close(fd);
		return;
	}
	dial->passage->server = fd;
	dial->passage->to.at.port = port;
	journal_incoming(&dial->passage->journey, port);
	dial->stage = STAGE_READY;
	tell_sentry(TRUNK_INCOMING, dial->id, port);
}

static bool is_unix_socket(int fd)
{
	socklen_t size = sizeof(int);
	int family;

	return getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &size) == 0 && family == AF_UNIX;
}

int dial_attach(struct trunk_message *message)
{
	const uint64_t id = reader_u64(&message->fields);
	const bool marked = reader_u32(&message->fields);
	struct dial *dial = find(id);
	const int on = 1;

	if (reader_finish(&message->fields) < 0 || (dial && dial->stage != STAGE_READY))
		return -EBADMSG;
	if (!dial)
		return 0;

	struct passage *passage = end(dial);

	if (!is_unix_socket(message->fd) || ioctl(message->fd, FIONBIO, &on) < 0) {
		passage_reset(passage);
		return 0;
	}
	passage->guest = take_fd(&message->fd);
	passage->marked = marked;
	/* The guest has already chosen how to cut up its data. */
	(void)setsockopt(passage->server, SOL_TCP, TCP_NODELAY, &on, sizeof(on));
	/* Its own SO_KEEPALIVE never reaches the host. */
	(void)setsockopt(passage->server, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on));
	(void)setsockopt(passage->server, SOL_TCP, TCP_KEEPIDLE, &(int){ 60 }, sizeof(int));
	if (id & INCOMING_ID || !intercept(passage))
		passage_splice(passage);
	return 0;
}

int dial_cancel(struct reader *fields)
{
	struct dial *dial = find(reader_u64(fields));

	if (dial)
		passage_reset(end(dial));
	return reader_finish(fields);
}

void dial_cancel_all(void)
{
	list_for_each(dial, &dials, struct dial, link)
		passage_reset(end(dial));
}
