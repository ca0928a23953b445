#include "net/relay/token.h"

#include <jansson.h>
#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

#include "net/relay/base64.h"

#define MIN_RSA_BITS 2048

struct algorithm {
	const char *key_type, *group; /* OpenSSL's names */
	const char *name, *curve;     /* JOSE's */
	const char *digest;
	int width; /* of a coordinate, and of half a signature, on a NIST curve */
};

static const struct algorithm algorithms[] = {
	{ "RSA", NULL, "RS256", NULL, "SHA256", 0 },
	{ "EC", "prime256v1", "ES256", "P-256", "SHA256", 32 },
	{ "EC", "secp384r1", "ES384", "P-384", "SHA384", 48 },
	{ "EC", "secp521r1", "ES512", "P-521", "SHA512", 66 },
	{ "ED25519", NULL, "EdDSA", "Ed25519", NULL, 0 },
};

struct signer {
	EVP_PKEY *key;
	const struct algorithm *algorithm;
	struct buf key_id;
};

static const struct algorithm *find_algorithm(const EVP_PKEY *key)
{
	char group[64] = "";

	(void)EVP_PKEY_get_group_name(key, group, sizeof(group), NULL);
	for (const struct algorithm *at = algorithms; at < algorithms + ARRAY_SIZE(algorithms);
	     at++) {
		if (EVP_PKEY_is_a(key, at->key_type) && (!at->group || streq(at->group, group)))
			return at->curve || EVP_PKEY_get_bits(key) >= MIN_RSA_BITS ? at : NULL;
	}
	return NULL;
}

/* Jansson hands NULL on, so a failure shows only once the whole object is written. */
static json_t *json_base64(const void *data, size_t size)
{
	autobuf struct buf text = { 0 };

	base64_encode(&text, data, size, BASE64_URL);
	return json_string(text.data);
}

static void put_number(struct buf *out, const BIGNUM *number, int width)
{
	width = MAX(width, BN_num_bytes(number));
	BN_bn2binpad(number, buf_extend(out, (size_t)width), width);
}

static json_t *key_number(const struct signer *signer, const char *parameter)
{
	autobuf struct buf bytes = { 0 };
	BIGNUM *number = NULL;

	if (!EVP_PKEY_get_bn_param(signer->key, parameter, &number))
		return NULL;
	put_number(&bytes, number, signer->algorithm->width);
	BN_free(number);
	return json_base64(bytes.data, bytes.length);
}

static json_t *public_jwk(const struct signer *signer)
{
	const char *curve = signer->algorithm->curve;
	unsigned char point[32];
	size_t size = sizeof(point);

	if (!curve)
		return json_pack("{ss so so}", "kty", "RSA", "n",
				 key_number(signer, OSSL_PKEY_PARAM_RSA_N), "e",
				 key_number(signer, OSSL_PKEY_PARAM_RSA_E));
	if (signer->algorithm->width)
		return json_pack("{ss ss so so}", "kty", "EC", "crv", curve, "x",
				 key_number(signer, OSSL_PKEY_PARAM_EC_PUB_X), "y",
				 key_number(signer, OSSL_PKEY_PARAM_EC_PUB_Y));
	if (!EVP_PKEY_get_raw_public_key(signer->key, point, &size))
		return NULL;
	return json_pack("{ss ss so}", "kty", "OKP", "crv", curve, "x", json_base64(point, size));
}

/* Takes over `object`. Returns its canonical text, or NULL. */
static char *serialise(json_t *object)
{
	char *text = json_dumps(object, JSON_COMPACT | JSON_SORT_KEYS);

	json_decref(object);
	return text;
}

static bool find_key_id(struct signer *signer)
{
	autofree char *jwk = serialise(public_jwk(signer));
	unsigned char digest[SHA256_DIGEST_LENGTH];

	if (!jwk || !SHA256((const unsigned char *)jwk, strlen(jwk), digest))
		return false;
	base64_encode(&signer->key_id, digest, sizeof(digest), BASE64_URL);
	return true;
}

/* After parameters or a certificate, OpenSSL 3.0 reads a key in a form that hides its numbers. */
static const char *find_key(const char *pem)
{
	const char *label = strstr(pem, "PRIVATE KEY-----");
	const char *line = label ? memrchr(pem, '\n', (size_t)(label - pem)) : NULL;

	return line ? line + 1 : pem;
}

struct signer *signer_new(const char *pem, const char **fault)
{
	struct signer *signer = xcalloc(1, sizeof(*signer));
	BIO *memory = BIO_new_mem_buf(find_key(pem), -1);

	/* An empty passphrase keeps OpenSSL from asking for one. */
	signer->key = memory ? PEM_read_bio_PrivateKey(memory, NULL, NULL, (char[]){ "" }) : NULL;
	BIO_free(memory);
	if (!signer->key)
		*fault = strstr(pem, "ENCRYPTED") ? "has a passphrase"
						  : "holds no private key in PEM";
	else if (!(signer->algorithm = find_algorithm(signer->key)) || !find_key_id(signer))
		*fault = "is not RSA of 2,048 bits or more, P-256, P-384, P-521 or Ed25519";
	else
		return signer;
	signer_free(signer);
	return NULL;
}

void signer_free(struct signer *signer)
{
	if (!signer)
		return;
	EVP_PKEY_free(signer->key);
	buf_free(&signer->key_id);
	free(signer);
}

EVP_PKEY *signer_into_key(struct signer *signer)
{
	EVP_PKEY *key = take_ptr(&signer->key);

	signer_free(signer);
	return key;
}

/* JOSE wants an ECDSA signature as two numbers of fixed width, where OpenSSL gives DER. */
static bool flatten(struct buf *signature, int width)
{
	const unsigned char *der = (const unsigned char *)signature->data;
	ECDSA_SIG *pair = d2i_ECDSA_SIG(NULL, &der, (long)signature->length);

	if (!pair)
		return false;
	buf_truncate(signature, 0);
	put_number(signature, ECDSA_SIG_get0_r(pair), width);
	put_number(signature, ECDSA_SIG_get0_s(pair), width);
	ECDSA_SIG_free(pair);
	return true;
}

static bool sign(const struct signer *signer, const struct buf *text, struct buf *signature)
{
	const struct algorithm *algorithm = signer->algorithm;
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	size_t size = (size_t)EVP_PKEY_get_size(signer->key);
	unsigned char *room = buf_extend(signature, size);
	const bool done = context &&
			  EVP_DigestSignInit_ex(context, NULL, algorithm->digest, NULL, NULL,
						signer->key, NULL) == 1 &&
			  EVP_DigestSign(context, room, &size, (const unsigned char *)text->data,
					 text->length) == 1;

	EVP_MD_CTX_free(context);
	buf_truncate(signature, size);
	return done && (!algorithm->width || flatten(signature, algorithm->width));
}

int token_sign(const struct signer *signer, const struct claims *claims, struct buf *out)
{
	autobuf struct buf signature = { 0 };
	unsigned char nonce[16];

	if (RAND_bytes(nonce, sizeof(nonce)) != 1)
		return -EIO;

	autofree char *header = serialise(json_pack("{ss ss ss}", "alg", signer->algorithm->name,
						    "kid", signer->key_id.data, "typ", "JWT"));
	autofree char *payload = serialise(
		json_pack("{ss ss ss sI sI so}", "sub", claims->subject, "aud", claims->audience,
			  "sandbox", claims->sandbox, "iat", (json_int_t)claims->issued, "exp",
			  (json_int_t)claims->issued + TOKEN_LIFETIME_SECONDS, "jti",
			  json_base64(nonce, sizeof(nonce))));
	if (!header || !payload)
		return -EIO;
	base64_encode(out, header, strlen(header), BASE64_URL);
	buf_append(out, ".", 1);
	base64_encode(out, payload, strlen(payload), BASE64_URL);
	if (!sign(signer, out, &signature))
		return -EIO;
	buf_append(out, ".", 1);
	base64_encode(out, signature.data, signature.length, BASE64_URL);
	return 0;
}
