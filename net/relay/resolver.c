#include "net/relay/resolver.h"

#include "net/relay/relay.h"
#include "platform/hash.h"

/* The successors of these calls are newer than Debian 12. */
#define CARES_NO_DEPRECATED
#include <ares.h>
#include <arpa/nameser.h>
#include <stdio.h>

#define MAX_SERVERS 8
#define MAX_SOCKETS 64
#define MAX_QUERIES 1024
#define MAX_ENTRIES 4096
#define MAX_HOSTS_ENTRIES 4096
#define TIMEOUT_MS 1500
#define TRIES 2

/* Long enough for the connection that follows a guest's look-up to need no second one. */
#define LEAST_TTL 2
#define MOST_TTL 60

/* How long the first addresses wait for those of the other family. */
#define STRAGGLER_NS (200 * NS_PER_MS)

struct entry {
	struct hash_link by_name;
	struct list by_age, lookups;
	char name[HOST_NAME_SIZE];
	struct addresses addresses;
	unsigned int queries;
	int ttl;
	int64_t expiry; /* 0 until it has an answer */
	struct timer straggler;
};

static ares_channel channel;
static struct ares_options configuration;
static struct ares_addr_port_node servers[MAX_SERVERS];
static size_t server_count, query_count;
static struct watch sockets[MAX_SOCKETS];
static struct hash_table entries;
static struct list entries_by_age;
static struct pinned_host hosts[MAX_HOSTS_ENTRIES];
static size_t host_count;

static void on_timeout(struct timer *timer);
static struct timer timeout = { .fire = on_timeout };

static void schedule(void)
{
	struct timeval left;

	if (ares_timeout(channel, NULL, &left))
		timer_start(&timeout,
			    monotonic_ns() + left.tv_sec * NS_PER_SEC + left.tv_usec * 1000);
}

static void on_timeout(struct timer *timer)
{
	ares_process_fd(channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
	schedule();
}

static void on_socket(struct watch *watch, uint32_t events)
{
	ares_process_fd(channel, events & ~EPOLLOUT ? watch->fd : ARES_SOCKET_BAD,
			events & EPOLLOUT ? watch->fd : ARES_SOCKET_BAD);
	schedule();
}

/* The queries on a socket that cannot be watched run into their timeouts. */
static void watch_socket(void *unused, ares_socket_t fd, int reads, int writes)
{
	struct watch *watch = NULL;

	for (size_t i = 0; i < MAX_SOCKETS; i++) {
		if (sockets[i].active ? sockets[i].fd == fd : !watch)
			watch = &sockets[i];
	}
	if (!watch)
		return;
	watch->fd = fd;
	watch->ready = on_socket;
	if (reads || writes)
		watch_start(watch, (reads ? EPOLLIN : 0) | (writes ? EPOLLOUT : 0));
	else
		watch_stop(watch);
}

int resolver_add_server(const char *text)
{
	struct endpoint at;

	if (name_server_parse(text, &at) < 0)
		return -EINVAL;
	if (server_count == MAX_SERVERS)
		return -E2BIG;

	struct ares_addr_port_node *server = &servers[server_count];

	server->family = ip_is_v4(&at.ip) ? AF_INET : AF_INET6;
	if (ip_is_v4(&at.ip))
		server->addr.addr4 = ip_to_v4(&at.ip);
	else
		memcpy(&server->addr.addr6, &at.ip, sizeof(at.ip));
	server->udp_port = server->tcp_port = at.port;
	if (server_count++ > 0)
		server[-1].next = server;
	return 0;
}

static void read_hosts_line(char *line)
{
	static const char blanks[] = " \t\r\n";
	char *rest;
	struct pinned_host host;

	line[strcspn(line, "#")] = '\0';

	const char *word = strtok_r(line, blanks, &rest);

	if (!word || ip_parse(word, &host.ip) < 0)
		return;
	while ((word = strtok_r(NULL, blanks, &rest)) && host_count < MAX_HOSTS_ENTRIES) {
		if (host_name_set(host.name, word, strlen(word)) == 0)
			hosts[host_count++] = host;
	}
}

/* c-ares would open it at each look-up, and cannot list all the names of an address. */
static void read_hosts_file(void)
{
	FILE *file = fopen("/etc/hosts", "re");
	autofree char *line = NULL;
	size_t capacity = 0;

	if (!file)
		return;
	while (getline(&line, &capacity, file) > 0)
		read_hosts_line(line);
	(void)fclose(file);
}

int resolver_start(struct buf *why)
{
	struct ares_options options = {
		.flags = ARES_FLAG_NOALIASES,
		.timeout = TIMEOUT_MS,
		.tries = TRIES,
		.sock_state_cb = watch_socket,
	};
	int mask = ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_SOCK_STATE_CB;
	int status = ares_init_options(&channel, &options, mask);

	if (status == ARES_SUCCESS)
		status = ares_save_options(channel, &configuration, &mask);
	if (status == ARES_SUCCESS && server_count > 0)
		status = ares_set_servers_ports(channel, servers);
	if (status != ARES_SUCCESS) {
		buf_printf(why, "cannot set up name look-ups: %s; check /etc/resolv.conf",
			   ares_strerror(status));
		return -EIO;
	}
	read_hosts_file();
	return 0;
}

const char *resolver_next_name(const struct in6_addr *ip, size_t *index)
{
	while (*index < host_count) {
		const struct pinned_host *host = &hosts[(*index)++];

		if (ip_equal(&host->ip, ip))
			return host->name;
	}
	return NULL;
}

bool resolver_cut_search_domain(char name[HOST_NAME_SIZE])
{
	for (int i = 0; i < configuration.ndomains; i++) {
		const char *text = configuration.domains[i];
		char domain[HOST_NAME_SIZE];

		if (host_name_set(domain, text, strlen(text)) == 0 &&
		    host_name_is_below(name, domain)) {
			name[strlen(name) - strlen(domain) - 1] = '\0';
			return true;
		}
	}
	return false;
}

static void add_address(struct addresses *addresses, const struct in6_addr *ip)
{
	size_t place = addresses->count;

	if (addresses->count == MAX_ADDRESSES)
		return;
	while (place > 0 && ip_is_v4(ip) && !ip_is_v4(&addresses->ips[place - 1])) {
		addresses->ips[place] = addresses->ips[place - 1];
		place--;
	}
	addresses->ips[place] = *ip;
	addresses->count++;
}

static void settle(struct entry *entry)
{
	/* A copy, since a callback may start a look-up that drops the entry. */
	const struct addresses addresses = entry->addresses;
	struct list lookups = { 0 };
	struct lookup *lookup;

	timer_stop(&entry->straggler);
	entry->expiry = monotonic_ns() + (addresses.count ? entry->ttl : LEAST_TTL) * NS_PER_SEC;
	while ((lookup = list_first(&entry->lookups, struct lookup, link))) {
		list_remove(&lookup->link);
		list_append(&lookups, &lookup->link);
	}
	while ((lookup = list_first(&lookups, struct lookup, link))) {
		list_remove(&lookup->link);
		lookup->done(lookup, &addresses);
	}
}

static void on_straggler(struct timer *timer)
{
	settle(container_of(timer, struct entry, straggler));
}

static void note_address(struct entry *entry, struct in6_addr ip, int ttl)
{
	add_address(&entry->addresses, &ip);
	entry->ttl = MIN(entry->ttl, MAX(ttl, LEAST_TTL));
}

static void query_ended(struct entry *entry, int status)
{
	query_count--;
	if (status != ARES_SUCCESS && status != ARES_ENOTFOUND && status != ARES_ENODATA)
		entry->addresses.err = -EAGAIN;
	if (--entry->queries == 0)
		settle(entry);
	else if (entry->addresses.count > 0)
		timer_start(&entry->straggler, monotonic_ns() + STRAGGLER_NS);
}

static void got_v4(void *entry, int status, int timeouts, unsigned char *answer, int size)
{
	struct ares_addrttl found[MAX_ADDRESSES / 2];
	int count = ARRAY_SIZE(found);

	if (status == ARES_SUCCESS)
		status = ares_parse_a_reply(answer, size, NULL, found, &count);
	for (int i = 0; status == ARES_SUCCESS && i < count; i++)
		note_address(entry, ip_from_v4(found[i].ipaddr), found[i].ttl);
	query_ended(entry, status);
}

static void got_v6(void *entry, int status, int timeouts, unsigned char *answer, int size)
{
	struct ares_addr6ttl found[MAX_ADDRESSES / 2];
	int count = ARRAY_SIZE(found);

	if (status == ARES_SUCCESS)
		status = ares_parse_aaaa_reply(answer, size, NULL, found, &count);
	for (int i = 0; status == ARES_SUCCESS && i < count; i++) {
		struct in6_addr ip;

		memcpy(&ip, &found[i].ip6addr, sizeof(ip));
		note_address(entry, ip, found[i].ttl);
	}
	query_ended(entry, status);
}

/* Search domains complete bare names only: a rule for a dotted name means that name. */
static void ask(const char *name, int type, ares_callback done, void *context)
{
	query_count++;
	if (strchr(name, '.'))
		ares_query(channel, name, ns_c_in, type, done, context);
	else
		ares_search(channel, name, ns_c_in, type, done, context);
	schedule();
}

static void drop_entry(struct entry *entry)
{
	hash_remove(&entries, &entry->by_name);
	list_remove(&entry->by_age);
	free(entry);
}

static struct entry *find_entry(const char *name, uint64_t hash)
{
	hash_for_each_match(entry, &entries, hash, struct entry, by_name) {
		if (!streq(entry->name, name))
			continue;
		if (entry->queries > 0 || entry->expiry > monotonic_ns())
			return entry;
		drop_entry(entry);
		break;
	}
	return NULL;
}

static struct entry *new_entry(const char *name, uint64_t hash)
{
	struct entry *entry = xcalloc(1, sizeof(*entry));

	list_for_each(old, &entries_by_age, struct entry, by_age) {
		if (entries.count < MAX_ENTRIES)
			break;
		if (old->queries == 0)
			drop_entry(old);
	}
	format_into(entry->name, sizeof(entry->name), "%s", name);
	entry->addresses.err = -ENOENT;
	entry->ttl = MOST_TTL;
	entry->straggler.fire = on_straggler;
	hash_insert(&entries, &entry->by_name, hash);
	list_append(&entries_by_age, &entry->by_age);
	return entry;
}

static bool find_locally(const char *name, struct addresses *addresses)
{
	addresses->count = policy_pinned(&relay.policy, name, addresses->ips, MAX_ADDRESSES);
	if (addresses->count > 0)
		return true;
	for (size_t i = 0; i < host_count; i++) {
		if (streq(hosts[i].name, name))
			add_address(addresses, &hosts[i].ip);
	}
	return addresses->count > 0;
}

void resolver_lookup(struct lookup *lookup, const char *name)
{
	const uint64_t hash = hash_bytes(name, strlen(name), 0);
	struct entry *entry = find_entry(name, hash);
	struct addresses addresses = { .err = -EAGAIN };

	if (entry && !entry->expiry) {
		list_append(&entry->lookups, &lookup->link);
	} else if (entry) {
		addresses = entry->addresses;
		lookup->done(lookup, &addresses);
	} else if (find_locally(name, &addresses) || query_count >= MAX_QUERIES) {
		lookup->done(lookup, &addresses);
	} else {
		entry = new_entry(name, hash);
		entry->queries = 2;
		list_append(&entry->lookups, &lookup->link);
		ask(entry->name, ns_t_a, got_v4, entry);
		ask(entry->name, ns_t_aaaa, got_v6, entry);
	}
}

struct records_query {
	records_fn *done;
	void *context;
};

static void got_records(void *argument, int status, int timeouts, unsigned char *answer, int size)
{
	autofree struct records_query *query = argument;

	query_count--;
	query->done(query->context, size >= NS_HFIXEDSZ ? answer : NULL, size);
}

void resolver_query(const char *name, uint16_t type, records_fn *done, void *context)
{
	const struct records_query query = { done, context };

	if (query_count >= MAX_QUERIES) {
		done(context, NULL, 0);
		return;
	}
	query_count++;
	ares_query(channel, name, ns_c_in, type, got_records, xmemdup(&query, sizeof(query)));
	schedule();
}
