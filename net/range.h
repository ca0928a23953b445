/* What kind of place an IP address is, as far as egress is concerned. */
#pragma once

#include "net/address.h"

enum reach {
	REACH_PUBLIC,
	REACH_PRIVATE,  /* only under a rule that names it */
	REACH_LOOPBACK, /* the same */
	REACH_NEVER,
};

struct range {
	enum reach reach;
	unsigned int bits; /* the length of its prefix, of 128 */
	const char *what;  /* such as "a link-local address"; NULL for a public one */
};

/* An IPv6 address that a gateway would turn into an IPv4 one is no more public than that. */
struct range range_of(const struct in6_addr *ip);

/* The IPv4 address inside a NAT64, 6to4, Teredo or IPv4-compatible one; else `ip` itself. */
struct in6_addr ip_unwrap(const struct in6_addr *ip);
