#include "tools/audit/chain.h"

#include <ctype.h>
#include <inttypes.h>
#include <nettle/base16.h>
#include <nettle/hmac.h>

#include "tools/runsbx/message.h"

#define KEY_MIN_SIZE 16
#define KEY_MAX_SIZE 4096

#define SEQ_KEY ",\"seq\":"
#define SEQ_MAX_DIGITS 18
#define HASH_KEY ",\"hash\":\""
#define HMAC_KEY ",\"hmac\":\""
#define LINE_END "\"}"
/* What the hash does not cover. */
#define TAIL_SIZE (strlen(HASH_KEY) + HASH_DIGITS + strlen(LINE_END))

static int read_key(struct buf *key, int fd, const char *path, struct buf *why)
{
	const int err = fd < 0 ? fd : buf_read_all(key, fd, KEY_MAX_SIZE);

	if (err < 0 && err != -EFBIG)
		return explain(why, err, "cannot read --audit-key %s: %s; give a file that you can",
			       path, strerror(-err));
	/* So that a key is the same whichever editor saved it. */
	while (key->length > 0 &&
	       (key->data[key->length - 1] == '\n' || key->data[key->length - 1] == '\r'))
		buf_truncate(key, key->length - 1);
	if (err < 0 || key->length < KEY_MIN_SIZE)
		return explain(
			why, -EINVAL,
			"--audit-key %s must hold %d to %d bytes; make one with openssl rand "
			"-hex 32",
			path, KEY_MIN_SIZE, KEY_MAX_SIZE);
	return 0;
}

void chain_rewind(struct chain *chain)
{
	chain->last = (struct seal){ .keyed = chain->key.length > 0 };
	memset(chain->last.hash, '0', HASH_DIGITS);
}

int chain_init(struct chain *chain, int key_fd, const char *key_file, struct buf *why)
{
	*chain = (struct chain){ 0 };

	const int err = key_file[0] ? read_key(&chain->key, key_fd, key_file, why) : 0;
	chain_rewind(chain);
	return err;
}

void chain_free(struct chain *chain)
{
	buf_free(&chain->key);
}

static void hash_next(const struct chain *chain, const char *text, size_t size,
		      char hash[HASH_DIGITS])
{
	const uint8_t *previous = (const uint8_t *)chain->last.hash;
	uint8_t digest[SHA256_DIGEST_SIZE];

	if (chain->key.length > 0) {
		struct hmac_sha256_ctx context;

		hmac_sha256_set_key(&context, chain->key.length, (const uint8_t *)chain->key.data);
		hmac_sha256_update(&context, HASH_DIGITS, previous);
		hmac_sha256_update(&context, size, (const uint8_t *)text);
		hmac_sha256_digest(&context, sizeof(digest), digest);
	} else {
		struct sha256_ctx context;

		sha256_init(&context);
		sha256_update(&context, HASH_DIGITS, previous);
		sha256_update(&context, size, (const uint8_t *)text);
		sha256_digest(&context, sizeof(digest), digest);
	}
	base16_encode_update(hash, sizeof(digest), digest);
}

void chain_append(struct chain *chain, const char *body, size_t size, struct buf *out)
{
	const size_t start = out->length;

	buf_append(out, body, size);
	buf_printf(out, SEQ_KEY "%" PRIu64, ++chain->last.seq);
	hash_next(chain, out->data + start, out->length - start, chain->last.hash);
	buf_append(out, chain->last.keyed ? HMAC_KEY : HASH_KEY, strlen(HASH_KEY));
	buf_append(out, chain->last.hash, HASH_DIGITS);
	buf_append(out, LINE_END "\n", strlen(LINE_END "\n"));
}

static bool holds(const char *at, const char *text)
{
	return memcmp(at, text, strlen(text)) == 0;
}

int seal_parse(const char *line, size_t size, struct seal *seal)
{
	if (size < TAIL_SIZE)
		return -EBADMSG;

	const char *tail = line + size - TAIL_SIZE, *digits = tail;
	while (digits > line && tail - digits < SEQ_MAX_DIGITS &&
	       isdigit((unsigned char)digits[-1]))
		digits--;
	*seal = (struct seal){ .keyed = holds(tail, HMAC_KEY) };
	memcpy(seal->hash, tail + strlen(HASH_KEY), HASH_DIGITS);
	if (digits == tail || (size_t)(digits - line) < strlen(SEQ_KEY) ||
	    !holds(digits - strlen(SEQ_KEY), SEQ_KEY) || !(seal->keyed || holds(tail, HASH_KEY)) ||
	    strspn(seal->hash, "0123456789abcdef") != HASH_DIGITS ||
	    !holds(line + size - strlen(LINE_END), LINE_END))
		return -EBADMSG;
	seal->seq = strtoull(digits, NULL, 10);
	return 0;
}

bool chain_is_continued_by(const struct chain *chain, const char *line, size_t size,
			   const struct seal *seal)
{
	char hash[HASH_DIGITS];

	hash_next(chain, line, size - TAIL_SIZE, hash);
	return seal->keyed == chain->last.keyed && memcmp(hash, seal->hash, HASH_DIGITS) == 0;
}
