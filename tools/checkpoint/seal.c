#include "tools/checkpoint/seal.h"

#include <nettle/memops.h>
#include <nettle/pbkdf2.h>
#include <nettle/sha2.h>
#include <sys/random.h>
#include <xxhash.h>

#include "tools/checkpoint/key.h"
#include "tools/runsbx/message.h"

/* The first and last bytes do not survive a transfer as text. */
#define MAGIC "\x89runsbx\n"
#define MAGIC_SIZE 8
#define SALT_SIZE 32
#define KEY_CHECK_SIZE 16

#define PASSPHRASE_ROUNDS 600000
#define MAX_ROUNDS 2000000

enum cipher {
	CIPHER_NONE = 0,
	CIPHER_AES_256_GCM = 1,
};

struct header {
	char magic[MAGIC_SIZE];
	uint32_t version, cipher, rounds;
	uint8_t salt[SALT_SIZE];
	uint8_t key_check[KEY_CHECK_SIZE];
	uint64_t checksum;
} __attribute__((packed));
_Static_assert(sizeof(struct header) == FILE_HEADER_SIZE, "the header is stored");

static uint64_t checksum_of(const struct header *header)
{
	return XXH3_64bits(header, offsetof(struct header, checksum));
}

/* All that precedes the key check is the salt, so the key vouches for the header too. */
static void derive(struct seal *seal, const struct buf *key, const struct header *header,
		   uint8_t key_check[KEY_CHECK_SIZE])
{
	uint8_t derived[AES256_KEY_SIZE];
	struct sha256_ctx hash;

	pbkdf2_hmac_sha256(key->length, (const uint8_t *)key->data, header->rounds,
			   offsetof(struct header, key_check), (const uint8_t *)header,
			   sizeof(derived), derived);
	gcm_aes256_set_key(&seal->cipher, derived);
	sha256_init(&hash);
	sha256_update(&hash, sizeof(derived), derived);
	sha256_digest(&hash, KEY_CHECK_SIZE, key_check);
	explicit_bzero(derived, sizeof(derived));
	seal->encrypts = true;
}

void seal_create(struct seal *seal, const struct buf *key, struct buf *out)
{
	struct header header = { .version = FILE_VERSION };

	*seal = (struct seal){ 0 };
	memcpy(header.magic, MAGIC, MAGIC_SIZE);
	if (getrandom(header.salt, SALT_SIZE, 0) != SALT_SIZE)
		fatal("cannot get random bytes: %m; allow getrandom()");
	if (key->length) {
		header.cipher = CIPHER_AES_256_GCM;
		header.rounds = key_needs_stretching(key) ? PASSPHRASE_ROUNDS : 1;
		derive(seal, key, &header, header.key_check);
	}
	seal->seed = header.checksum = checksum_of(&header);
	buf_append(out, &header, sizeof(header));
}

int refuse_cut(const char *name, struct buf *why)
{
	return explain(why, -EBADMSG, "the checkpoint '%s' is cut short; copy all of it again",
		       name);
}

int refuse_corrupt(const char *name, const char *fault, struct buf *why)
{
	return explain(why, -EBADMSG, "the checkpoint '%s' is corrupt: %s; use another copy", name,
		       fault);
}

static int accept_key(struct seal *seal, const struct buf *key, const struct header *header,
		      const char *name, struct buf *why)
{
	uint8_t key_check[KEY_CHECK_SIZE];

	if (header->cipher == CIPHER_NONE && !key->length)
		return 0;
	/* Anybody could have put it in the place of one that is. */
	if (header->cipher == CIPHER_NONE)
		return explain(why, -EKEYREJECTED,
			       "the checkpoint '%s' is not encrypted, so no key vouches for it; if "
			       "you trust it, leave out --key-file",
			       name);
	if (header->cipher != CIPHER_AES_256_GCM || !header->rounds || header->rounds > MAX_ROUNDS)
		return refuse_corrupt(name, "its cipher is unknown", why);
	if (!key->length)
		return explain(why, -ENOKEY,
			       "the checkpoint '%s' is encrypted; give its key with --key-file",
			       name);
	derive(seal, key, header, key_check);
	if (!memeql_sec(key_check, header->key_check, KEY_CHECK_SIZE))
		return explain(why, -EKEYREJECTED,
			       "wrong key for the checkpoint '%s'; give the --key-file that it was "
			       "written with",
			       name);
	return 0;
}

int seal_accept(struct seal *seal, const struct buf *key, const void *bytes, size_t size,
		const char *name, struct buf *why)
{
	struct header header = { 0 };

	memcpy(&header, bytes, size);
	if (!size)
		return explain(why, -EBADMSG,
			       "'%s' is empty, and so not a checkpoint; write one with runsbx "
			       "checkpoint",
			       name);
	if (memcmp(header.magic, MAGIC, MIN(size, MAGIC_SIZE)) != 0)
		return explain(
			why, -EBADMSG,
			"'%s' is not a checkpoint; write one with runsbx checkpoint, or give "
			"an archive to --import-tar",
			name);
	if (size < sizeof(header))
		return refuse_cut(name, why);
	/* Every version is to start with this header, so that damage does not pass for novelty. */
	if (header.checksum != checksum_of(&header) || !header.version)
		return refuse_corrupt(name, "its header fails its checksum", why);
	if (header.version > FILE_VERSION)
		return explain(
			why, -EPROTO,
			"the checkpoint '%s' has version %u, and this runsbx reads up to %d; "
			"restore it with a newer runsbx",
			name, header.version, FILE_VERSION);
	*seal = (struct seal){ .seed = header.checksum };
	return accept_key(seal, key, &header, name, why);
}

uint32_t seal_head_check(const struct seal *seal, const struct chunk_head *head)
{
	return (uint32_t)XXH3_64bits_withSeed(head, offsetof(struct chunk_head, check),
					      seal->seed + seal->number);
}

static void start_cipher(struct seal *seal, const struct chunk_head *head)
{
	uint8_t nonce[GCM_IV_SIZE] = { 0 };

	memcpy(nonce, &seal->number, sizeof(seal->number));
	gcm_aes256_set_iv(&seal->cipher, sizeof(nonce), nonce);
	gcm_aes256_update(&seal->cipher, sizeof(*head), (const uint8_t *)head);
}

static void sum(const struct seal *seal, const struct chunk_head *head, const uint8_t *body,
		uint8_t tag[TAG_SIZE])
{
	XXH128_canonical_t canonical;

	XXH128_canonicalFromHash(&canonical, XXH3_128bits_withSeed(body, head->stored_size,
								   seal->seed + seal->number));
	memcpy(tag, &canonical, TAG_SIZE);
}

void seal_chunk(struct seal *seal, const struct chunk_head *head, uint8_t *body)
{
	uint8_t *tag = body + head->stored_size;

	if (seal->encrypts) {
		start_cipher(seal, head);
		gcm_aes256_encrypt(&seal->cipher, head->stored_size, body, body);
		gcm_aes256_digest(&seal->cipher, TAG_SIZE, tag);
	} else {
		sum(seal, head, body, tag);
	}
	seal->number++;
}

bool seal_open_chunk(struct seal *seal, const struct chunk_head *head, uint8_t *body)
{
	uint8_t tag[TAG_SIZE];

	if (seal->encrypts) {
		start_cipher(seal, head);
		gcm_aes256_decrypt(&seal->cipher, head->stored_size, body, body);
		gcm_aes256_digest(&seal->cipher, TAG_SIZE, tag);
	} else {
		sum(seal, head, body, tag);
	}
	seal->number++;
	return memeql_sec(tag, body + head->stored_size, TAG_SIZE);
}
