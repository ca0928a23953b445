#include "net/dns.h"
#include "test/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct in6_addr ips[] = { ip_own(), in6addr_loopback };
	struct dns_query query, again;
	struct destination parsed;
	char answer[DNS_MAX_ANSWER];

	if (dns_parse(data, size, &query) < 0)
		return 0;
	REQUIRE(query.size <= size && memcmp(query.bytes, data, query.size) == 0);
	/* What goes on to the rules, a resolver or a proxy is a name, and nothing but a name. */
	if (query.name[0]) {
		REQUIRE(destination_parse(query.name, &parsed) == 0);
		REQUIRE(streq(parsed.name, query.name) && !parsed.has_ip && !parsed.at.port);
		REQUIRE(strlen(query.name) + 2 == query.size - NS_HFIXEDSZ - NS_QFIXEDSZ);
	}
	for (size_t i = 0; i < ARRAY_SIZE(ips); i++) {
		const size_t length = dns_answer(&query, ns_r_noerror, &ips[i], answer);

		REQUIRE(length >= query.size && memcmp(answer, data, NS_INT16SZ) == 0);
		/* Or two sandboxes' name servers could answer each other for ever. */
		REQUIRE(dns_parse(answer, length, &again) == -EBADMSG);
	}
	return 0;
}
