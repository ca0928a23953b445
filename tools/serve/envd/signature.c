#include "tools/serve/envd/signature.h"

#include <nettle/memops.h>
#include <nettle/sha2.h>

#include "tools/serve/envd/proto.h"

#define VERSION_PREFIX "v1_"
#define MAX_EXPIRY_DIGITS 15

/* What is signed is PATH:OPERATION:USER:TOKEN, and then :EXPIRY if there is one. */
struct claim {
	struct sha256_ctx before_token;
	const char *expiry;
	const struct buf *digest;
};

static void add_text(struct sha256_ctx *hash, const char *text)
{
	sha256_update(hash, strlen(text), (const uint8_t *)text);
}

static bool has_signed(const struct record *record, const void *context)
{
	const struct claim *claim = context;
	struct sha256_ctx hash = claim->before_token;
	uint8_t digest[SHA256_DIGEST_SIZE];

	add_text(&hash, record->access_token);
	if (claim->expiry) {
		add_text(&hash, ":");
		add_text(&hash, claim->expiry);
	}
	sha256_digest(&hash, sizeof(digest), digest);
	return memeql_sec(digest, claim->digest->data, sizeof(digest));
}

/* Digits only, which also rules out a longer message with the same start. */
static bool is_expiry(const char *text)
{
	const size_t digits = strspn(text, "0123456789");

	return digits > 0 && digits <= MAX_EXPIRY_DIGITS && !text[digits];
}

struct sandbox *signature_find(const struct request *request, const char *operation,
			       const char **cause)
{
	const char *given = skip_prefix(http_query(request, "signature") ?: "", VERSION_PREFIX);
	const char *user = http_query(request, "username") ?: "";
	autofree char *head =
		xasprintf("%s:%s:%s:", http_query(request, "path") ?: "", operation, user);
	autobuf struct buf digest = { 0 };
	struct claim claim = { .expiry = http_query(request, "signature_expiration"),
			       .digest = &digest };

	*cause = "the signature is wrong, or its sandbox has ended";
	/* A colon in the user could pass for the end of another path. */
	if (!given || decode_base64(given, &digest) < 0 || digest.length != SHA256_DIGEST_SIZE ||
	    strchr(user, ':') || (claim.expiry && !is_expiry(claim.expiry)))
		return NULL;
	if (claim.expiry && strtoll(claim.expiry, NULL, 10) < now_ms() / MS_PER_SEC) {
		*cause = "the signature has expired";
		return NULL;
	}
	sha256_init(&claim.before_token);
	add_text(&claim.before_token, head);

	autorecords struct record_list signers = registry_select(has_signed, &claim);
	return signers.count ? registry_find(signers.items[0].id) : NULL;
}
