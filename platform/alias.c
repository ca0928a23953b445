#include "platform/alias.h"

#include "platform/hash.h"
#include "platform/list.h"

struct alias {
	pid_t host, guest;
	struct hash_link host_link, guest_link;
	struct list sibling;
	unsigned int sweeps; /* since it was last kept */
};

static struct hash_table by_host, by_guest;
static struct list aliases;

static struct alias *of_host(pid_t host)
{
	return hash_first_match(&by_host, (uint64_t)host, offsetof(struct alias, host_link));
}

static struct alias *of_guest(pid_t guest)
{
	return hash_first_match(&by_guest, (uint64_t)guest, offsetof(struct alias, guest_link));
}

pid_t pid_to_host(pid_t guest)
{
	const struct alias *alias = of_guest(guest);

	if (alias)
		return alias->host;
	return of_host(guest) ? HOST_PID_LIMIT : guest;
}

pid_t pid_to_guest(pid_t host)
{
	const struct alias *alias = of_host(host);

	if (alias)
		return alias->guest;
	return of_guest(host) ? 0 : host;
}

static void drop(struct alias *alias)
{
	if (!alias)
		return;
	hash_remove(&by_host, &alias->host_link);
	hash_remove(&by_guest, &alias->guest_link);
	list_remove(&alias->sibling);
	free(alias);
}

void alias_set(pid_t host, pid_t guest)
{
	drop(of_host(host));
	drop(of_guest(guest));
	if (host == guest)
		return;

	struct alias *alias = xcalloc(1, sizeof(*alias));
	alias->host = host;
	alias->guest = guest;
	hash_insert(&by_host, &alias->host_link, (uint64_t)host);
	hash_insert(&by_guest, &alias->guest_link, (uint64_t)guest);
	list_append(&aliases, &alias->sibling);
}

void alias_drop(pid_t host)
{
	drop(of_host(host));
}

bool alias_has_taken(pid_t guest)
{
	return of_guest(guest) != NULL;
}

size_t alias_count(void)
{
	return by_host.count;
}

void alias_keep(pid_t host)
{
	struct alias *alias = of_host(host);

	if (alias)
		alias->sweeps = 0;
}

void alias_sweep(void)
{
	list_for_each(alias, &aliases, struct alias, sibling) {
		if (++alias->sweeps > 2)
			drop(alias);
	}
}
