/* Real look-ups, by c-ares. Only names that the rules allow may be given to these functions. */
#pragma once

#include "net/settings.h"
#include "platform/list.h"

#define MAX_ADDRESSES 16

struct addresses {
	size_t count;
	struct in6_addr ips[MAX_ADDRESSES]; /* IPv4 first */
	int err; /* if there are none: -ENOENT for no such name, -EAGAIN for no answer */
};

struct lookup {
	void (*done)(struct lookup *lookup, const struct addresses *addresses);
	struct list link;
};

int resolver_add_server(const char *text);

/* Reads the host's resolv.conf and hosts file. */
int resolver_start(struct buf *why);

/* Tries --add-host, the hosts file and DNS. May call `done` before it returns. */
void resolver_lookup(struct lookup *lookup, const char *name);

static inline void resolver_cancel(struct lookup *lookup)
{
	list_remove(&lookup->link);
}

/* Asks DNS for other records than addresses. `done` gets the whole answer, or NULL for none. */
typedef void records_fn(void *context, const void *answer, size_t size);
void resolver_query(const char *name, uint16_t type, records_fn *done, void *context);

/* Steps `*index`, from 0, through the names that the hosts file gives `ip`. NULL after the last. */
const char *resolver_next_name(const struct in6_addr *ip, size_t *index);

/* Cuts off a search domain, such as a guest's resolver may have added. False if there is none. */
bool resolver_cut_search_domain(char name[HOST_NAME_SIZE]);
