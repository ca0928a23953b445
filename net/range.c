#include "net/range.h"

#include "net/pattern.h"

#define V4(a, b, c, d, bits) { .s6_addr = { [10] = 0xff, 0xff, a, b, c, d } }, 96 + (bits)
#define V6(bits, ...) { .s6_addr = { __VA_ARGS__ } }, bits

#define METADATA REACH_NEVER, "a cloud metadata address"
#define LINK_LOCAL REACH_NEVER, "a link-local address"
#define NO_HOST REACH_NEVER, "not the address of one host"
#define LOOPBACK REACH_LOOPBACK, "on the host's loopback"
#define PRIVATE REACH_PRIVATE, "a private address"

/* The first that matches counts. */
static const struct {
	struct in6_addr ip;
	unsigned int bits;
	enum reach reach;
	const char *what;
} ranges[] = {
	{ V4(169, 254, 169, 254, 32), METADATA },
	{ V4(100, 100, 100, 200, 32), METADATA },                   /* Alibaba */
	{ V4(168, 63, 129, 16, 32), METADATA },                     /* Azure */
	{ V4(192, 0, 0, 192, 32), METADATA },                       /* Oracle */
	{ V6(32, 0xfd, 0x00, 0x0e, 0xc2), METADATA },               /* AWS */
	{ V6(64, 0xfd, 0x20, 0x00, 0xce), METADATA },               /* Google */
	{ V6(64, 0xfd, 0x00, 0x00, 0xc1), METADATA },               /* Oracle */
	{ V6(64, 0xfd, 0x00, 0xa9, 0xfe, 0xa9, 0xfe), METADATA },   /* Akamai */
	{ V6(128, 0xfd, 0x00, 0x00, 0x42, [15] = 0x42), METADATA }, /* Scaleway */
	{ V4(169, 254, 0, 0, 16), LINK_LOCAL },
	{ V6(10, 0xfe, 0x80), LINK_LOCAL },
	{ V4(0, 0, 0, 0, 8), NO_HOST },
	{ V4(224, 0, 0, 0, 4), NO_HOST },
	{ V4(255, 255, 255, 255, 32), NO_HOST },
	{ V6(128, 0), NO_HOST },
	{ V6(8, 0xff), NO_HOST },
	{ V4(127, 0, 0, 0, 8), LOOPBACK },
	{ V6(128, [15] = 1), LOOPBACK },
	{ V4(10, 0, 0, 0, 8), PRIVATE },
	{ V4(100, 64, 0, 0, 10), PRIVATE },
	{ V4(172, 16, 0, 0, 12), PRIVATE },
	{ V4(192, 0, 0, 0, 24), PRIVATE },
	{ V4(192, 168, 0, 0, 16), PRIVATE },
	{ V4(198, 18, 0, 0, 15), PRIVATE },
	{ V4(240, 0, 0, 0, 4), PRIVATE },
	{ V6(7, 0xfc), PRIVATE },
	{ V6(10, 0xfe, 0xc0), PRIVATE },
	{ V6(48, 0x00, 0x64, 0xff, 0x9b, 0x00, 0x01), PRIVATE },
};

static const struct {
	struct in6_addr ip;
	unsigned int bits;
	size_t offset;
	in_addr_t mask;
} wrappings[] = {
	{ V6(96, 0), 12, 0 },                                  /* IPv4-compatible */
	{ V6(96, [8] = 0xff, 0xff), 12, 0 },                   /* IPv4-translated */
	{ V6(96, 0x00, 0x64, 0xff, 0x9b), 12, 0 },             /* NAT64 */
	{ V6(48, 0x00, 0x64, 0xff, 0x9b, 0x00, 0x01), 12, 0 }, /* a network's own NAT64 */
	{ V6(16, 0x20, 0x02), 2, 0 },                          /* 6to4 */
	{ V6(32, 0x20, 0x01), 12, UINT32_MAX },                /* Teredo */
};

struct in6_addr ip_unwrap(const struct in6_addr *ip)
{
	struct in_addr v4;

	if (ip_is_any(ip) || ip_equal(ip, &in6addr_loopback))
		return *ip;
	for (size_t i = 0; i < ARRAY_SIZE(wrappings); i++) {
		if (!ip_in_block(ip, &wrappings[i].ip, wrappings[i].bits))
			continue;
		memcpy(&v4, ip->s6_addr + wrappings[i].offset, sizeof(v4));
		v4.s_addr ^= wrappings[i].mask;
		return ip_from_v4(v4);
	}
	return *ip;
}

static struct range listed_range(const struct in6_addr *ip)
{
	for (size_t i = 0; i < ARRAY_SIZE(ranges); i++) {
		if (ip_in_block(ip, &ranges[i].ip, ranges[i].bits))
			return (struct range){ ranges[i].reach, ranges[i].bits, ranges[i].what };
	}
	return (struct range){ .reach = REACH_PUBLIC };
}

struct range range_of(const struct in6_addr *ip)
{
	const struct in6_addr inner_ip = ip_unwrap(ip);
	const struct range outer = listed_range(ip), inner = listed_range(&inner_ip);

	return inner.reach > outer.reach ? inner : outer;
}
