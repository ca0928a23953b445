#include "net/address.h"

#define V4_OFFSET 12

static bool routes_outward;

struct address address_unbound(int family)
{
	struct address address = { .bytes = { 0 } };

	address.family = family;
	if (family == AF_INET)
		address.length = sizeof(address.in);
	else if (family == AF_INET6)
		address.length = sizeof(address.in6);
	else if (family == AF_NETLINK)
		address.length = sizeof(address.nl);
	else
		address.length = sizeof(address.family);
	return address;
}

bool address_equal(const struct address *a, const struct address *b)
{
	return a->length == b->length && memcmp(a->bytes, b->bytes, a->length) == 0;
}

struct endpoint endpoint_of(const struct address *address)
{
	if (address->family == AF_INET6)
		return (struct endpoint){ address->in6.sin6_addr, ntohs(address->in6.sin6_port) };
	return (struct endpoint){ ip_from_v4(address->in.sin_addr), ntohs(address->in.sin_port) };
}

struct address address_of(int family, const struct endpoint *endpoint)
{
	struct address address = address_unbound(family);

	if (family == AF_INET6) {
		address.in6.sin6_addr = endpoint->ip;
		address.in6.sin6_port = htons(endpoint->port);
	} else {
		address.in.sin_addr = ip_to_v4(&endpoint->ip);
		address.in.sin_port = htons(endpoint->port);
	}
	return address;
}

bool endpoint_equal(const struct endpoint *a, const struct endpoint *b)
{
	return a->port == b->port && ip_equal(&a->ip, &b->ip);
}

struct in6_addr ip_from_v4(struct in_addr ip)
{
	struct in6_addr mapped = { .s6_addr = { [10] = 0xff, [11] = 0xff } };

	memcpy(&mapped.s6_addr[V4_OFFSET], &ip, sizeof(ip));
	return mapped;
}

struct in_addr ip_to_v4(const struct in6_addr *ip)
{
	struct in_addr v4;

	memcpy(&v4, &ip->s6_addr[V4_OFFSET], sizeof(v4));
	return v4;
}

static uint32_t v4_number(const struct in6_addr *ip)
{
	return ntohl(ip_to_v4(ip).s_addr);
}

bool ip_equal(const struct in6_addr *a, const struct in6_addr *b)
{
	return memcmp(a->s6_addr, b->s6_addr, sizeof(a->s6_addr)) == 0;
}

bool ip_is_v4(const struct in6_addr *ip)
{
	return IN6_IS_ADDR_V4MAPPED(ip);
}

bool ip_is_any(const struct in6_addr *ip)
{
	return ip_is_v4(ip) ? v4_number(ip) == INADDR_ANY : ip_equal(ip, &in6addr_any);
}

bool ip_is_group(const struct in6_addr *ip)
{
	if (ip_is_v4(ip))
		return IN_MULTICAST(v4_number(ip)) || v4_number(ip) == INADDR_BROADCAST;
	return IN6_IS_ADDR_MULTICAST(ip);
}

struct in6_addr ip_loopback_like(const struct in6_addr *ip)
{
	if (ip_is_v4(ip))
		return ip_from_v4((struct in_addr){ htonl(INADDR_LOOPBACK) });
	return in6addr_loopback;
}

struct in6_addr ip_own(void)
{
	return ip_from_v4((struct in_addr){ htonl(OWN_ADDRESS) });
}

bool ip_is_own(const struct in6_addr *ip)
{
	return routes_outward && ip_is_v4(ip) && v4_number(ip) == OWN_ADDRESS;
}

void ip_set_outward(bool outward)
{
	routes_outward = outward;
}

bool ip_routes_outward(void)
{
	return routes_outward;
}

enum route ip_route(const struct in6_addr *ip)
{
	if (ip_is_any(ip) || ip_equal(ip, &in6addr_loopback) || ip_is_own(ip))
		return ROUTE_LOOPBACK;
	if (ip_is_v4(ip) && v4_number(ip) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET)
		return ROUTE_LOOPBACK;
	return routes_outward && !ip_is_group(ip) ? ROUTE_OUTWARD : ROUTE_UNREACHABLE;
}
