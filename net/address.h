/* Socket addresses, and the one decision about where an IP address leads. */
#pragma once

#include "platform/util.h"

#include <linux/netlink.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

/* An address in the form that guests use. The bytes after `length` are zero. */
struct address {
	socklen_t length;
	union {
		sa_family_t family;
		struct sockaddr_un un;
		struct sockaddr_in in;
		struct sockaddr_in6 in6;
		struct sockaddr_nl nl;
		char bytes[sizeof(struct sockaddr_storage)];
	};
};

/* An address of either IP family. IPv4 is held in its mapped form, and the port in host order. */
struct endpoint {
	struct in6_addr ip;
	uint16_t port;
};

struct flow {
	struct endpoint from, to;
};

/* What a socket of `family` is called before it is bound. */
struct address address_unbound(int family);
bool address_equal(const struct address *a, const struct address *b);

/* `address` is of AF_INET6, or else is taken for AF_INET. */
struct endpoint endpoint_of(const struct address *address);
struct address address_of(int family, const struct endpoint *endpoint);
bool endpoint_equal(const struct endpoint *a, const struct endpoint *b);

struct in6_addr ip_from_v4(struct in_addr ip);
struct in_addr ip_to_v4(const struct in6_addr *ip);
bool ip_equal(const struct in6_addr *a, const struct in6_addr *b);
bool ip_is_v4(const struct in6_addr *ip);
bool ip_is_any(const struct in6_addr *ip);
/* Multicast, or IPv4's broadcast address. */
bool ip_is_group(const struct in6_addr *ip);

/* 127.0.0.1 or ::1, whichever is of the same family as `ip`. */
struct in6_addr ip_loopback_like(const struct in6_addr *ip);

/*
 * 198.18.0.1, from a range that is set aside for benchmarks. A sandbox with egress has this address
 * too, and those after it stand in for names.
 */
#define OWN_ADDRESS 0xc6120001u

struct in6_addr ip_own(void);
bool ip_is_own(const struct in6_addr *ip);

/* Whether the sandbox has egress. */
void ip_set_outward(bool outward);
bool ip_routes_outward(void);

enum route {
	ROUTE_LOOPBACK,
	ROUTE_OUTWARD, /* to the relay, which has the rules */
	ROUTE_UNREACHABLE,
};

/* Every connection and datagram asks this. The wildcard addresses mean loopback, as on Linux. */
enum route ip_route(const struct in6_addr *ip);
