/*
 * The sandbox's certificate authority. Its key is made here, unless the user gives one, and never
 * leaves this process. Its certificate is good for the hosts that it was made for and no others.
 */
#pragma once

#include "net/pattern.h"
#include "platform/buf.h"

#include <openssl/x509.h>

struct ca {
	EVP_PKEY *key, *leaf_key;
	X509 *certificate;
	/* The last one issued, since connections come in runs to one host. */
	X509 *leaf;
	char leaf_host[HOST_NAME_SIZE];
	time_t leaf_time;
};

/*
 * Takes over `key`, or makes one if that is NULL. Whoever trusts one authority with a key trusts
 * the next too. Free `ca` whatever the result.
 */
int ca_create(struct ca *ca, EVP_PKEY *key, const struct pattern *hosts, size_t count);
void ca_free(struct ca *ca);

int ca_write_pem(const struct ca *ca, struct buf *out);

/* A server's certificate for a name or an address, on `leaf_key`, until the next call. Or NULL. */
X509 *ca_issue(struct ca *ca, const char *host);
