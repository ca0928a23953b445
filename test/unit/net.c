#include <arpa/inet.h>
#include <criterion/criterion.h>

#include "net/address.h"
#include "net/dns.h"

static enum route route_of(const char *text)
{
	struct in6_addr ip;
	struct in_addr v4;

	if (inet_pton(AF_INET, text, &v4) == 1)
		ip = ip_from_v4(v4);
	else
		cr_assert_eq(inet_pton(AF_INET6, text, &ip), 1, "%s", text);
	return ip_route(&ip);
}

Test(net, loopback_is_reachable)
{
	static const char *const addresses[] = {
		"127.0.0.1", "127.0.0.53", "127.255.255.254",  "0.0.0.0",
		"::1",       "::",         "::ffff:127.0.0.1",
	};

	for (size_t i = 0; i < ARRAY_SIZE(addresses); i++)
		cr_expect_eq(route_of(addresses[i]), ROUTE_LOOPBACK, "%s", addresses[i]);
}

Test(net, nothing_else_is)
{
	static const char *const addresses[] = {
		"126.255.255.255", "128.0.0.0",
		"0.0.0.1",         "10.0.0.1",
		"192.168.1.1",     "169.254.169.254",
		"192.0.2.1",       "224.0.0.1",
		"255.255.255.255", "::2",
		"::127.0.0.1",     "::ffff:10.0.0.1",
		"64:ff9b::7f00:1", "fe80::1",
		"fd00::1",         "ff02::1",
		"2001:db8::1",
	};

	for (size_t i = 0; i < ARRAY_SIZE(addresses); i++)
		cr_expect_eq(route_of(addresses[i]), ROUTE_UNREACHABLE, "%s", addresses[i]);
}

#define QUESTION "\4name\4test\0\0\1\0\1"

/* It has one additional record, of which the answer keeps nothing. */
static const char query[] = "id\1\0\0\1\0\0\0\0\0\1" QUESTION "\0\0\x29\4\0\0\0\0\0\0\0";
static const char denial[] = "id\x81\x83\0\1\0\0\0\0\0\0" QUESTION;

static int dns_deny(const char *data, size_t size, char answer[DNS_MAX_ANSWER])
{
	struct dns_query parsed;
	int err = dns_parse(data, size, &parsed);

	return err < 0 ? err : (int)dns_answer(&parsed, ns_r_nxdomain, NULL, answer);
}

Test(net, query_is_denied)
{
	char answer[DNS_MAX_ANSWER];

	cr_assert_eq(dns_deny(query, sizeof(query) - 1, answer), sizeof(denial) - 1);
	cr_assert_arr_eq(answer, denial, sizeof(denial) - 1);
}

Test(net, only_whole_queries_are_answered)
{
	char answer[DNS_MAX_ANSWER], endless[1024] = "id\1\0\0\1";

	for (size_t size = 0; size < sizeof(denial) - 1; size++)
		cr_expect_eq(dns_deny(query, size, answer), -EBADMSG);
	cr_expect_eq(dns_deny(denial, sizeof(denial) - 1, answer), -EBADMSG);
	memset(endless + 12, 1, 600);
	cr_expect_eq(dns_deny(endless, sizeof(endless), answer), -EBADMSG);
}
