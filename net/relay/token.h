/* Identity tokens: JWT-SVIDs, signed with the user's key. */
#pragma once

#include "platform/buf.h"

#include <openssl/types.h>

#define TOKEN_LIFETIME_SECONDS 300
#define KEY_REMEDY "make one with openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256"

struct claims {
	const char *subject, *audience, *sandbox;
	time_t issued;
};

/* Reads a private key in PEM. Returns NULL and what is wrong with it, in words that follow "it". */
struct signer *signer_new(const char *pem, const char **fault);
void signer_free(struct signer *signer); /* takes NULL */

/* Gives up the key of a signer, which this frees. */
EVP_PKEY *signer_into_key(struct signer *signer);

/* Adds a token to `out`, which must be empty. Its key id is the key's RFC 7638 thumbprint. */
int token_sign(const struct signer *signer, const struct claims *claims, struct buf *out);
