/* DNS messages as the sandbox's own name server reads and writes them. */
#pragma once

#include "net/pattern.h"

#include <arpa/nameser.h>

#define DNS_PORT 53
#define DNS_MAX_QUESTION 272
#define DNS_MAX_ANSWER (DNS_MAX_QUESTION + 28)

struct dns_query {
	/* Empty unless it is a host name, as host_name_set() has them, of the Internet class. */
	char name[HOST_NAME_SIZE];
	uint16_t type; /* ns_t_a and its kin */
	/* The header and the question as they came. */
	size_t size;
	char bytes[DNS_MAX_QUESTION];
};

/* -EBADMSG if this is no query for one name. */
int dns_parse(const void *data, size_t size, struct dns_query *query);

/*
 * Writes an answer with the response `code`, and returns its size. It holds `ip` if that is not
 * NULL and is what the query asks for.
 */
size_t dns_answer(const struct dns_query *query, int code, const struct in6_addr *ip,
		  char answer[DNS_MAX_ANSWER]);
