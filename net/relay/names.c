#include "net/relay/names.h"

#include "net/dns.h"
#include "net/relay/proxy.h"
#include "net/relay/relay.h"
#include "net/relay/resolver.h"
#include "net/stand_ins.h"
#include "platform/hash.h"

#define MAX_WAITING 4096

struct known_name {
	struct hash_link link;
	uint32_t index;
	char name[];
};

struct question {
	struct lookup lookup;
	struct flow flow;
	struct dns_query query;
};

static struct known_name *stand_ins[MAX_STAND_INS];
static uint32_t next_index;
static struct hash_table by_name;
static size_t waiting;

static uint64_t name_hash(const char *name)
{
	return hash_bytes(name, strlen(name), 0);
}

static void assign(uint32_t index, const char *name)
{
	const size_t size = strlen(name) + 1;
	struct known_name *known = xcalloc(1, sizeof(*known) + size);

	if (stand_ins[index])
		hash_remove(&by_name, &stand_ins[index]->link);
	free(stand_ins[index]);
	stand_ins[index] = known;
	known->index = index;
	memcpy(known->name, name, size);
	hash_insert(&by_name, &known->link, name_hash(name));
	next_index = (index + 1) % MAX_STAND_INS;
}

static uint32_t index_for(const char *name)
{
	const uint32_t index = next_index;
	autobuf struct buf fields = { 0 };

	hash_for_each_match(known, &by_name, name_hash(name), struct known_name, link) {
		if (streq(known->name, name))
			return known->index;
	}
	assign(index, name);
	buf_put_stand_in(&fields, index, name);
	trunk_post(&relay.sentry, TRUNK_STAND_IN, &fields, -1);
	return index;
}

int names_restore(int file)
{
	autobuf struct buf all = { 0 };
	struct stand_in stand_in;

	if (buf_read_all(&all, file, MAX_STAND_INS * sizeof(stand_in)) < 0)
		return -EBADMSG;
	for (struct reader fields = reader_of(all.data, all.length); fields.left > 0;) {
		if (reader_stand_in(&fields, &stand_in) < 0)
			return -EBADMSG;
		/* A look-up of such a name never leaves the sandbox. */
		if (!policy_is_local_name(&relay.policy, stand_in.name))
			assign(stand_in.index, stand_in.name);
	}
	return 0;
}

static const char *name_at(const struct in6_addr *ip)
{
	const uint32_t index = ntohl(ip_to_v4(ip).s_addr) - (OWN_ADDRESS + 1);

	if (!ip_is_v4(ip) || index >= MAX_STAND_INS || !stand_ins[index])
		return NULL;
	return stand_ins[index]->name;
}

/* Guests read the host's hosts file too, and then never ask for the name. */
static void name_from_hosts_file(struct destination *destination)
{
	struct destination named = *destination;
	const char *name;

	if (ip_route(&destination->at.ip) == ROUTE_LOOPBACK ||
	    decision_allows(policy_decide(&relay.policy, destination, false)))
		return;
	for (size_t index = 0; (name = resolver_next_name(&destination->at.ip, &index));) {
		format_into(named.name, sizeof(named.name), "%s", name);
		named.has_ip = !policy_pinned(&relay.policy, name, &(struct in6_addr){ 0 }, 1);
		if (decision_allows(policy_admit(&relay.policy, &named))) {
			*destination = named;
			return;
		}
	}
}

struct destination names_destination(const struct endpoint *at, bool udp)
{
	const char *name = name_at(&at->ip);
	struct destination destination = { .has_ip = !name, .at = *at, .udp = udp };

	if (name)
		format_into(destination.name, sizeof(destination.name), "%s", name);
	else
		name_from_hosts_file(&destination);
	return destination;
}

static void send_answer(const struct question *question, const void *answer, size_t size)
{
	const struct flow back = { .from = question->flow.to, .to = question->flow.from };

	trunk_post_datagram(&relay.sentry, TRUNK_DATAGRAM, &back, answer, size);
}

static void reply(const struct question *question, int code, const struct in6_addr *ip)
{
	char answer[DNS_MAX_ANSWER];

	send_answer(question, answer, dns_answer(&question->query, code, ip, answer));
}

static void reply_with_stand_in(const struct question *question)
{
	const uint32_t number = OWN_ADDRESS + 1 + index_for(question->query.name);
	const struct in6_addr ip = ip_from_v4((struct in_addr){ htonl(number) });

	reply(question, ns_r_noerror, &ip);
}

static void got_addresses(struct lookup *lookup, const struct addresses *addresses)
{
	autofree struct question *question = container_of(lookup, struct question, lookup);

	waiting--;
	if (addresses->count > 0)
		reply_with_stand_in(question);
	else
		reply(question, addresses->err == -ENOENT ? ns_r_nxdomain : ns_r_servfail, NULL);
}

static void got_records(void *context, const void *answer, size_t size)
{
	autofree struct question *question = context;
	const struct dns_query *query = &question->query;

	waiting--;
	if (!answer || size < query->size) {
		reply(question, ns_r_servfail, NULL);
		return;
	}

	autofree char *copy = xmemdup(answer, size);

	/* The guest's id, and its own spelling of the question. */
	memcpy(copy, query->bytes, NS_INT16SZ);
	memcpy(copy + NS_HFIXEDSZ, query->bytes + NS_HFIXEDSZ, query->size - NS_HFIXEDSZ);
	send_answer(question, copy, size);
}

static bool is_for_addresses(uint16_t type)
{
	return type == ns_t_a || type == ns_t_aaaa;
}

/* Not HTTPS records, whose hints and keys would lead a client round the rules. */
static bool is_passed_on(uint16_t type)
{
	return type == ns_t_srv || type == ns_t_txt || type == ns_t_mx || type == ns_t_ns ||
	       type == ns_t_cname || type == ns_t_soa;
}

static void resolve(const struct question *asked)
{
	const struct dns_query *query = &asked->query;

	if (waiting >= MAX_WAITING) {
		reply(asked, ns_r_servfail, NULL);
		return;
	}

	struct question *question = xmemdup(asked, sizeof(*asked));

	waiting++;
	question->lookup.done = got_addresses;
	if (is_for_addresses(query->type))
		resolver_lookup(&question->lookup, query->name);
	else
		resolver_query(query->name, query->type, got_records, question);
}

/* Whether a guest's resolver has added a search domain to a name that it has yet to try as it is.
 */
static bool is_search_guess(struct destination stem)
{
	if (!resolver_cut_search_domain(stem.name))
		return false;
	return strchr(stem.name, '.') || policy_admit(&relay.policy, &stem).ground == GROUND_NAME;
}

static void consider(const struct question *question)
{
	const struct dns_query *query = &question->query;
	struct destination destination = { 0 };
	struct in6_addr pin;

	memcpy(destination.name, query->name, sizeof(destination.name));

	const struct decision decision = policy_admit(&relay.policy, &destination);
	const bool allowed = decision_allows(decision);
	const bool pinned = policy_pinned(&relay.policy, query->name, &pin, 1) > 0;
	const bool resolves = is_for_addresses(query->type) ? !proxy_covers(&destination)
							    : is_passed_on(query->type);

	journal_lookup(query->name, query->type, decision);
	if (!allowed && decision.ground != GROUND_ASK) {
		if (query->type == ns_t_a && !is_search_guess(destination))
			relay_report_denial(NULL, &destination);
		reply(question, ns_r_nxdomain, NULL);
	} else if (allowed && !pinned && resolves) {
		resolve(question);
	} else if (!pinned && decision.ground != GROUND_NAME && is_search_guess(destination)) {
		/* No resolver will be asked whether it exists, and most likely it does not. */
		reply(question, ns_r_nxdomain, NULL);
	} else {
		reply_with_stand_in(question);
	}
}

bool names_answer(const struct flow *flow, const void *data, size_t size)
{
	struct question question = { .flow = *flow };
	const char *name = question.query.name;

	if (dns_parse(data, size, &question.query) < 0)
		return false;

	const struct in6_addr loopback =
		question.query.type == ns_t_aaaa
			? in6addr_loopback
			: ip_from_v4((struct in_addr){ htonl(INADDR_LOOPBACK) });

	if (policy_is_local_name(&relay.policy, name))
		reply(&question, ns_r_noerror, &loopback);
	else if (!name[0] || host_name_is_below(name, "in-addr.arpa") ||
		 host_name_is_below(name, "ip6.arpa"))
		reply(&question, ns_r_nxdomain, NULL);
	else
		consider(&question);
	return true;
}
