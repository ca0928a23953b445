/* The egress rules. Nothing here opens a socket. */
#include "net/policy.h"

#include <criterion/criterion.h>

/*
 * Words that start with '+' are allowed, '-' denied and '~' narrowing; "all", "ask" and NAME=ADDR
 * are the rest.
 */
static struct policy policy_of(const char *words)
{
	autofree char *copy = xstrdup(words);
	struct policy policy = { 0 };

	for (char *rest = copy, *word; (word = strsep(&rest, " ")) && word[0];) {
		const bool is_rule = strchr("+-~", word[0]);
		const enum setting kind = word[0] == '+'       ? SETTING_ALLOW
					  : word[0] == '-'     ? SETTING_DENY
					  : word[0] == '~'     ? SETTING_NARROW
					  : streq(word, "all") ? SETTING_ALLOW_PUBLIC
					  : streq(word, "ask") ? SETTING_ASK
							       : SETTING_ADD_HOST;

		cr_assert_eq(policy_set(&policy, kind, word + is_rule), 0, "%s", word);
	}
	return policy;
}

/* `resolved` is the address that a name has led to, or NULL. */
static enum ground decide(const char *rules, const char *where, const char *resolved, bool udp,
			  bool approved)
{
	__attribute__((cleanup(policy_free))) struct policy policy = policy_of(rules);
	struct destination to;

	cr_assert_eq(destination_parse(where, &to), 0, "%s", where);
	to.udp = udp;
	to.has_ip |= resolved != NULL;
	if (resolved)
		cr_assert_eq(ip_parse(resolved, &to.at.ip), 0, "%s", resolved);
	policy_pin(&policy, &to);
	return policy_decide(&policy, &to, approved).ground;
}

Test(policy, decisions)
{
	static const struct {
		const char *rules, *where, *resolved;
		enum ground ground;
		bool udp, approved;
	} cases[] = {
		{ "", "a.test:443", .ground = GROUND_NO_RULE },
		{ "+A.Test.", "a.TEST.:443", .ground = GROUND_NAME },
		{ "+a.test", "xa.test:443", .ground = GROUND_NO_RULE },
		{ "+a.test", "x.a.test:443", .ground = GROUND_NO_RULE },
		{ "+*.a.test", "x.y.a.test:1", .ground = GROUND_NAME },
		{ "+*.a.test", "a.test:1", .ground = GROUND_NO_RULE },
		{ "+*.a.test", "xa.test:1", .ground = GROUND_NO_RULE },
		{ "+a.test:443", "a.test:80", .ground = GROUND_NO_RULE },
		{ "+a.test:443", "a.test", .ground = GROUND_NAME },
		{ "+a.test -a.test:22", "a.test", .ground = GROUND_NAME },
		{ "+a.test -a.test:22", "a.test:22", .ground = GROUND_DENY_RULE },
		{ "-*.test +a.test", "a.test:1", .ground = GROUND_DENY_RULE },
		{ "+a.test -192.0.2.0/25", "a.test:1", "192.0.2.127", .ground = GROUND_DENY_RULE },
		{ "+a.test -192.0.2.0/25", "a.test:1", "192.0.2.128", .ground = GROUND_NAME },
		{ "+a.test", "192.0.2.1:1", .ground = GROUND_NO_RULE },
		{ "+192.0.2.1", "a.test:1", .ground = GROUND_NO_RULE },
		{ "+a.test +192.0.2.1", "a.test:1", "192.0.2.1", .ground = GROUND_ADDRESS },
		{ "+[2001:db8::/32]:443", "[2001:db8::1]:443", .ground = GROUND_ADDRESS },
		{ "+2001:db8::/32:443", "[2001:db8::1]:80", .ground = GROUND_NO_RULE },
		{ "+::/0", "192.0.2.1:1", .ground = GROUND_NO_RULE },
		{ "+0.0.0.0/0", "192.0.2.1:1", .ground = GROUND_ADDRESS },
		{ "all", "a.test:1", "172.32.0.0", .ground = GROUND_PUBLIC },
		{ "+*:443", "192.0.2.1:80", .ground = GROUND_NO_RULE },
		{ "+a.test +10.0.0.0/8:80", "a.test:443", "10.0.0.1", .ground = GROUND_PRIVATE },
		{ "+localhost:80", "[::1]:80", .ground = GROUND_ADDRESS },
		{ "+localhost", "127.0.0.2:80", .ground = GROUND_NO_RULE },
		/* --add-host names an address for that name alone, and allows no name. */
		{ "a.test=10.0.0.1", "a.test:1", .ground = GROUND_NO_RULE },
		{ "a.test=10.0.0.1 +a.test", "a.test:1", .ground = GROUND_NAME },
		{ "a.test=10.0.0.1 +10.0.0.0/8", "a.test:1", .ground = GROUND_ADDRESS },
		{ "a.test=10.0.0.1 all", "10.0.0.1:1", .ground = GROUND_NO_RULE },
		{ "a.test=10.0.0.1 all", "b.test:1", "10.0.0.1", .ground = GROUND_PRIVATE },
		{ "all", "metadata.google.internal:80", .ground = GROUND_FORBIDDEN },
		{ "all", "192.0.2.1:123", .ground = GROUND_NO_RULE, .udp = true },
		{ "all +a.test", "a.test:123", .ground = GROUND_NAME, .udp = true },
		{ "+a.test", "a.test:443", .ground = GROUND_QUIC, .udp = true },
		{ "+10.0.0.0/8", "10.0.0.2:53", .ground = GROUND_NO_RULE, .udp = true },
		{ "+10.0.0.0/8 +10.0.0.2:53", "10.0.0.2:53", .ground = GROUND_ADDRESS,
		  .udp = true },
		{ "ask", "a.test:1", .ground = GROUND_ASK },
		{ "ask all", "10.0.0.1:1", .ground = GROUND_ASK },
		{ "ask", "127.0.0.1:1", .ground = GROUND_NO_RULE },
		{ "ask", "a.test:1", .ground = GROUND_NO_RULE, .udp = true },
		{ "ask -a.test", "a.test:1", .ground = GROUND_DENY_RULE, .approved = true },
		{ "ask", "10.0.0.1:1", .ground = GROUND_ADDRESS, .approved = true },
		{ "ask", "a.test:1", "192.0.2.1", .ground = GROUND_NAME, .approved = true },
		{ "ask", "a.test:1", "10.0.0.1", .ground = GROUND_PRIVATE, .approved = true },
		/* --narrow-net refuses, and its exceptions grant nothing. */
		{ "all ~!*", "a.test", .ground = GROUND_NARROWED },
		{ "all ~!* ~*", "a.test:1", .ground = GROUND_PUBLIC },
		{ "~a.test,!*", "a.test:1", .ground = GROUND_NO_RULE },
		{ "all ~10.0.0.1,!*", "10.0.0.1:1", .ground = GROUND_NO_RULE },
		{ "all ~a.test,!*", "a.test:1", "10.0.0.1", .ground = GROUND_PRIVATE },
		{ "all -a.test ~a.test,!*", "a.test:1", .ground = GROUND_DENY_RULE },
		{ "all ~169.254.169.254,!*", "169.254.169.254:80", .ground = GROUND_FORBIDDEN },
		{ "all ~a.test,!*", "a.test:1", "192.0.2.1", .ground = GROUND_NAME },
		{ "all ~a.test,!*", "b.test:1", "192.0.2.1", .ground = GROUND_NARROWED },
		{ "all ~a.test,192.0.2.1,!*", "a.test:1", "192.0.2.1", .ground = GROUND_PUBLIC },
		{ "all ~!192.0.2.0/25", "a.test", .ground = GROUND_PUBLIC },
		{ "all ~!192.0.2.0/25", "a.test:1", "192.0.2.9", .ground = GROUND_NARROWED },
		{ "all ~!192.0.2.0/25", "[64:ff9b::192.0.2.9]:1", .ground = GROUND_NARROWED },
		{ "all ~!192.0.2.0/25,192.0.2.9", "192.0.2.9:1", .ground = GROUND_PUBLIC },
		{ "+192.0.2.1 ~a.test,!*", "a.test:443", "192.0.2.1", GROUND_QUIC, .udp = true },
		{ "ask ~!*", "a.test:1", .ground = GROUND_NARROWED },
		{ "ask ~!*", "a.test:1", .ground = GROUND_NARROWED, .approved = true },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		cr_expect_eq(decide(cases[i].rules, cases[i].where, cases[i].resolved, cases[i].udp,
				    cases[i].approved),
			     cases[i].ground, "%s under %s", cases[i].where, cases[i].rules);
}

Test(policy, private_addresses_need_a_rule_that_names_them)
{
	static const char *const addresses[] = {
		"10.255.255.255",  "172.16.0.0",     "172.31.255.255", "192.168.0.1",
		"100.64.0.1",      "127.0.0.1",      "127.9.9.9",      "198.18.0.9",
		"240.0.0.1",       "fc00::1",        "fdff::1",        "::1",
		"::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:7f00:1::",  "::192.168.0.1",
	};

	for (size_t i = 0; i < ARRAY_SIZE(addresses); i++) {
		const char *ip = addresses[i];
		autofree char *named = xasprintf("+%s", ip);

		cr_expect_eq(decide("all +0.0.0.0/0 +::/0", ip, NULL, false, false), GROUND_NO_RULE,
			     "%s", ip);
		cr_expect_eq(decide("all +a.test +0.0.0.0/0 +::/0", "a.test:1", ip, false, false),
			     GROUND_PRIVATE, "%s", ip);
		cr_expect_eq(decide(named, ip, NULL, false, false), GROUND_ADDRESS, "%s", ip);
	}
}

Test(policy, nothing_opens_a_metadata_address)
{
	static const char *const addresses[] = {
		"169.254.169.254",
		"169.254.0.1",
		"::ffff:169.254.169.254",
		"::a9fe:a9fe",
		"::ffff:0:a9fe:a9fe",
		"64:ff9b::a9fe:a9fe",
		"64:ff9b:1::a9fe:a9fe",
		"2002:a9fe:a9fe::",
		"2001::5601:5601",
		"fe80::1",
		"febf::1",
		"fd00:ec2::254",
		"fd20:ce::254",
		"100.100.100.200",
		"168.63.129.16",
		"192.0.0.192",
		"0.0.0.0",
		"::",
		"224.0.0.1",
		"ff02::1",
		"255.255.255.255",
	};

	for (size_t i = 0; i < ARRAY_SIZE(addresses); i++) {
		const char *ip = addresses[i];
		autofree char *rules = xasprintf("all ask +%s +a.test a.test=%s", ip, ip);

		cr_expect_eq(decide(rules, ip, NULL, false, true), GROUND_FORBIDDEN, "%s", ip);
		cr_expect_eq(decide(rules, "a.test:80", NULL, true, true), GROUND_FORBIDDEN, "%s",
			     ip);
	}
}

Test(policy, a_denial_holds_in_every_spelling)
{
	static const char *const spellings[] = {
		"192.0.2.1:80",         "3221225985:80",      "0xc0.0.2.1:80",
		"0300.0.513",           "2002:c000:201::",    "[::ffff:192.0.2.1]:80",
		"[::FFFF:c000:201]:80", "64:ff9b::192.0.2.1",
	};

	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
		cr_expect_eq(decide("all", spellings[i], NULL, false, false), GROUND_PUBLIC);
		cr_expect_eq(decide("all -192.0.2.1", spellings[i], NULL, false, false),
			     GROUND_DENY_RULE, "%s", spellings[i]);
	}
}

Test(policy, the_narrower_name_binds_the_connection)
{
	static const char *const cases[][2] = {
		{ "all ~*.a.test,!*", "--narrow-net *.a.test" },
		{ "+*.test ~*.a.test,!*", "--narrow-net *.a.test" },
		{ "+*.a.test ~x.a.test,!*", "--narrow-net x.a.test" },
		{ "+*.a.test ~*.test,!*", "--allow-net *.a.test" },
		{ "+x.a.test ~*.a.test,!*", "--allow-net x.a.test" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		__attribute__((cleanup(policy_free))) struct policy policy = policy_of(cases[i][0]);
		const struct destination to = { .name = "x.a.test", .at.port = 443 };

		cr_expect_str_eq(policy_decide(&policy, &to, false).rule->source, cases[i][1]);
	}
}

Test(policy, malformed_patterns)
{
	static const char *const texts[] = {
		"",
		":80",
		"a.test:",
		"a.test:0",
		"a.test:65536",
		"a.test:x",
		"a..test",
		".a.test",
		"*a.test",
		"a.*.test",
		"*.",
		"*.*",
		"https://a.test",
		"a.test/path",
		"a test",
		"10.0.0.0/33",
		"10.0.0.0/",
		"::/129",
		"10.0.0",
		"010.0.0.1",
		"0x7f.1",
		"2130706433",
		"[::1",
		"[a.test]",
		"[]",
		"[",
		"fe80::1%lo",
		"b\xc3\xbc.test",
		"*.10.0.0.1",
		"a.test..",
	};
	struct pattern pattern;

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		cr_expect_eq(pattern_parse(texts[i], &pattern), -EINVAL, "'%s'", texts[i]);
}

Test(policy, publications)
{
	static const char *const malformed[] = { "0:80", "80:", ":80:80", "a.test:80:80",
						 "1:2/udp" };
	struct publication got;

	cr_assert_eq(publication_parse("[::]:8080:80/tcp", &got), 0);
	cr_expect(ip_equal(&got.host.ip, &in6addr_any) && got.host.port == 8080 && got.port == 80);
	cr_assert_eq(publication_parse("3000", &got), 0);
	cr_expect(ip_to_v4(&got.host.ip).s_addr == htonl(INADDR_LOOPBACK) && got.host.port == 3000);
	for (size_t i = 0; i < ARRAY_SIZE(malformed); i++)
		cr_expect_eq(publication_parse(malformed[i], &got), -EINVAL, "%s", malformed[i]);
}

Test(policy, remedy_is_one_that_works)
{
	static const char *const cases[][3] = {
		{ "", "a.test:443", "a.test:443" },
		{ "", "10.0.0.1:80", "10.0.0.1:80" },
		{ "", "169.254.169.254:80", "" },
		{ "all -a.test", "a.test:443", "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		__attribute__((cleanup(policy_free))) struct policy policy = policy_of(cases[i][0]);
		struct destination to;

		cr_assert_eq(destination_parse(cases[i][1], &to), 0);

		const struct refusal_ground ground = policy_explain_refusal(&policy, &to);

		cr_expect_str_eq(ground.remedy, cases[i][2]);
		cr_assert_eq(policy_set(&policy, SETTING_ALLOW, cases[i][1]), 0);
		cr_expect_eq(decision_allows(policy_admit(&policy, &to)), ground.remedy[0] != 0);
	}
}
