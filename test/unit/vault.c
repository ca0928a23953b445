/* Which host gets which credential, and when it is renewed. */
#include "net/relay/vault.h"

#include <criterion/criterion.h>
#include <openssl/ec.h>
#include <openssl/pem.h>

#define SECONDS(count) (vault_clock() + (count)*NS_PER_SEC)

static struct destination to;
static struct borrower borrower = { .to = &to, .may_carry = true };
static struct loan loan;
static struct mask mask;
static struct buf why;

static void set(enum setting kind, const char *text)
{
	cr_assert_eq(vault_set(kind, text, &why), 0);
}

static int borrow(const char *host, int64_t now)
{
	cr_assert_eq(destination_parse(host, &to), 0);
	loan = (struct loan){ 0 };
	mask_free(&mask);
	return vault_lend(&borrower, now, &loan, &mask, &why);
}

static bool is_masked(const char *text)
{
	autobuf struct buf out = { 0 };

	mask_whole(&mask, text, strlen(text), &out);
	return strchr(out.data, '*');
}

Test(vault, a_secret_splits_at_its_last_at_sign)
{
	autospec struct secret_spec spec;

	cr_assert_eq(secret_parse("A_1=cmd:get a@b=c,d@A.test:8443, *.b.test,[::1]", &spec), 0);
	cr_assert_str_eq(spec.name, "A_1");
	cr_assert_str_eq(spec.argument, "get a@b=c,d");
	cr_assert(spec.source == SOURCE_COMMAND && spec.host_count == 3);
	cr_assert(streq(spec.hosts[0].name, "a.test") && spec.hosts[0].port == 8443);
}

Test(vault, lends_to_the_named_hosts_alone)
{
	static const struct {
		const char *host;
		size_t swaps;
	} cases[] = {
		{ "a.test:443", 1 },   { "x.a.test:443", 0 }, { "xa.test:443", 0 },
		{ "x.y.b.test:1", 1 }, { "x.b.test:2", 0 },   { "b.test:1", 0 },
		{ "127.0.0.2:1", 1 },  { "127.0.0.3:1", 0 },
	};
	char host[HOST_NAME_SIZE];

	set(SETTING_SECRET, "A@a.test,*.b.test:1,127.0.0.2");
	set(SETTING_VALUE, "made-up");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		cr_assert_eq(borrow(cases[i].host, SECONDS(1000000)), 0);
		cr_assert_eq(loan.swap_count, cases[i].swaps, "%s", cases[i].host);
	}
	cr_assert_eq(destination_parse("127.0.0.2:1", &to), 0);
	cr_assert(vault_covers(&to, host));
	format_into(to.name, sizeof(to.name), "c.test");
	cr_assert_not(vault_covers(&to, host), "another site on that address");
}

Test(vault, a_token_is_renewed_and_masked_while_it_is_valid)
{
	EVP_PKEY *key = EVP_EC_gen("P-256");
	BIO *memory = BIO_new(BIO_s_mem());
	char pem[1024] = "";

	cr_assert(PEM_write_bio_PrivateKey(memory, key, NULL, NULL, 0, NULL, NULL));
	cr_assert_gt(BIO_read(memory, pem, sizeof(pem) - 1), 0);
	BIO_free(memory);
	EVP_PKEY_free(key);
	set(SETTING_SANDBOX, "box");
	set(SETTING_IDENTITY_KEY, pem);
	set(SETTING_IDENTITY, "spiffe://a.test/job@a.test");
	cr_assert_eq(borrow("a.test:443", 0), 0);

	autofree char *first = xstrdup(loan.token);
	for (int seconds = 1; seconds <= 300; seconds++) {
		cr_assert_eq(borrow("a.test:443", seconds * NS_PER_SEC), 0);
		cr_assert_eq(streq(loan.token, first), seconds < 100);
		cr_assert(is_masked(first) && is_masked(loan.token));
	}
}

static void woken(struct timer *timer)
{
}

Test(vault, a_refusal_brings_the_next_fetch_forward)
{
	struct timer wake = { .fire = woken };

	borrower.wake = &wake;
	set(SETTING_SECRET_AGE, "300000");
	set(SETTING_SECRET, "A=cmd:echo made-up-second@a.test");
	set(SETTING_VALUE, "made-up-first");
	cr_assert_eq(vault_start_fetchers(), 0);
	cr_assert_eq(borrow("a.test:443", SECONDS(200)), 0);
	vault_rejected(&borrower);
	cr_assert_eq(borrow("a.test:443", SECONDS(-100)), 0, "not at once");
	cr_assert_eq(borrow("a.test:443", SECONDS(10)), -EAGAIN);
	while (borrow("a.test:443", SECONDS(0)) == -EAGAIN)
		loop_turn();
	cr_assert_str_eq(loan.swaps[0].value, "made-up-second");
	cr_assert(is_masked("made-up-first") && is_masked("made-up-second"));
}
