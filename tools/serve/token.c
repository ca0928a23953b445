#include "tools/serve/token.h"

#include <nettle/memops.h>
#include <nettle/sha2.h>

void random_bytes(void *bytes, size_t size)
{
	if (getentropy(bytes, size) < 0)
		fatal("cannot get random bytes: %m; allow getrandom() where runsbx runs");
}

void random_digits(char *text, size_t digits)
{
	uint8_t bytes[RANDOM_DIGITS];

	random_bytes(bytes, sizeof(bytes));
	for (size_t i = 0; i < digits; i++)
		text[i] = "0123456789abcdef"[bytes[i] % 16];
	text[digits] = '\0';
}

static void digest(const char *text, uint8_t out[SHA256_DIGEST_SIZE])
{
	struct sha256_ctx context;

	sha256_init(&context);
	sha256_update(&context, strlen(text), (const uint8_t *)text);
	sha256_digest(&context, SHA256_DIGEST_SIZE, out);
}

/* Digests have one length, so the comparison does not give that away either. */
bool secret_matches(const char *secret, const char *shown)
{
	uint8_t expected[SHA256_DIGEST_SIZE], actual[SHA256_DIGEST_SIZE];

	if (!shown)
		return false;
	digest(secret, expected);
	digest(shown, actual);
	return memeql_sec(expected, actual, sizeof(expected));
}
