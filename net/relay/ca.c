#include "net/relay/ca.h"

#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

#define CA_DAYS 3650
/* Browsers refuse more than 398. */
#define LEAF_DAYS 30
#define LEAF_REUSE_SECONDS 3600

struct extension {
	int nid;
	const char *value;
};

static void free_certificate(X509 **certificate)
{
	X509_free(*certificate);
}
#define autocertificate __attribute__((cleanup(free_certificate)))

static bool add_to_subject(X509 *certificate, const char *field, const char *text)
{
	return X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), field, MBSTRING_ASC,
					  (const unsigned char *)text, -1, -1, 0);
}

/* The subject follows from the key, so that two authorities share a name only if they share that.
 */
static bool set_identity(X509 *certificate, const char *role)
{
	unsigned char digest[EVP_MAX_MD_SIZE];
	unsigned long long print;
	uint64_t serial;

	if (RAND_bytes((unsigned char *)&serial, sizeof(serial)) != 1 ||
	    !X509_pubkey_digest(certificate, EVP_sha256(), digest, NULL))
		return false;
	memcpy(&print, digest, sizeof(print));

	autofree char *name = xasprintf("%s %016llx", role, print);
	return ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial) &&
	       add_to_subject(certificate, "O", "runsbx") &&
	       add_to_subject(certificate, "OU", name);
}

static bool add_extensions(X509 *certificate, X509 *issuer, const struct extension *extensions)
{
	X509V3_CTX context;
	bool added = true;

	X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
	for (; added && extensions->value; extensions++) {
		X509_EXTENSION *made =
			X509V3_EXT_nconf_nid(NULL, &context, extensions->nid, extensions->value);

		added = made && X509_add_ext(certificate, made, -1);
		X509_EXTENSION_free(made);
	}
	return added;
}

/* The first certificate is the authority's own, and the rest are leaves. */
static X509 *sign(const struct ca *ca, const struct extension *extensions)
{
	autocertificate X509 *made = X509_new();
	const bool is_leaf = ca->certificate;
	const EVP_MD *digest = EVP_PKEY_is_a(ca->key, "ED25519") ? NULL : EVP_sha256();
	X509 *issuer = is_leaf ? ca->certificate : made;

	if (made && X509_set_version(made, X509_VERSION_3) &&
	    X509_set_pubkey(made, is_leaf ? ca->leaf_key : ca->key) &&
	    set_identity(made, is_leaf ? "relay" : "sandbox CA") &&
	    X509_set_issuer_name(made, X509_get_subject_name(issuer)) &&
	    X509_time_adj_ex(X509_getm_notBefore(made), -1, 0, NULL) &&
	    X509_time_adj_ex(X509_getm_notAfter(made), is_leaf ? LEAF_DAYS : CA_DAYS, 0, NULL) &&
	    add_extensions(made, issuer, extensions) && X509_sign(made, ca->key, digest))
		return take_ptr(&made);
	return NULL;
}

/* A kind of name that no constraint mentions is unconstrained, so both kinds always are. */
static void describe_constraints(const struct pattern *hosts, size_t count, struct buf *text)
{
	char ip[INET6_ADDRSTRLEN];
	size_t addresses = 0;

	buf_printf(text, "critical");
	for (const struct pattern *host = hosts; host < hosts + count; host++) {
		if (host->kind != PATTERN_BLOCK) {
			buf_printf(text, ",permitted;DNS:%s", host->name);
			continue;
		}
		buf_printf(text, ",permitted;IP:%s/%s", ip_format(&host->ip, ip),
			   ip_is_v4(&host->ip) ? "255.255.255.255"
					       : "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff");
		addresses++;
	}
	if (addresses == 0)
		buf_printf(text, ",excluded;IP:0.0.0.0/0.0.0.0,excluded;IP:::/::");
	if (addresses == count)
		buf_printf(text, ",permitted;DNS:invalid");
}

int ca_create(struct ca *ca, EVP_PKEY *key, const struct pattern *hosts, size_t count)
{
	autobuf struct buf constraints = { 0 };

	*ca = (struct ca){ .key = key ?: EVP_EC_gen("P-256"), .leaf_key = EVP_EC_gen("P-256") };
	if (!ca->key || !ca->leaf_key)
		return -EIO;
	describe_constraints(hosts, count, &constraints);

	const struct extension extensions[] = {
		{ NID_basic_constraints, "critical,CA:TRUE,pathlen:0" },
		{ NID_key_usage, "critical,keyCertSign,cRLSign" },
		{ NID_subject_key_identifier, "hash" },
		{ NID_name_constraints, constraints.data },
		{ 0 },
	};
	ca->certificate = sign(ca, extensions);
	return ca->certificate ? 0 : -EIO;
}

void ca_free(struct ca *ca)
{
	EVP_PKEY_free(ca->key);
	EVP_PKEY_free(ca->leaf_key);
	X509_free(ca->certificate);
	X509_free(ca->leaf);
	*ca = (struct ca){ 0 };
}

int ca_write_pem(const struct ca *ca, struct buf *out)
{
	BIO *memory = BIO_new(BIO_s_mem());
	const bool written = memory && PEM_write_bio_X509(memory, ca->certificate);
	char *text;

	if (written) {
		const long length = BIO_get_mem_data(memory, &text);

		buf_append(out, text, (size_t)length);
	}
	BIO_free(memory);
	return written ? 0 : -EIO;
}

X509 *ca_issue(struct ca *ca, const char *host)
{
	const time_t now = time(NULL);
	struct in6_addr ip;

	if (ca->leaf && streq(ca->leaf_host, host) &&
	    labs(now - ca->leaf_time) < LEAF_REUSE_SECONDS)
		return ca->leaf;

	autofree char *name = xasprintf("%s:%s", ip_parse(host, &ip) == 0 ? "IP" : "DNS", host);
	const struct extension extensions[] = {
		{ NID_basic_constraints, "critical,CA:FALSE" },
		{ NID_key_usage, "critical,digitalSignature" },
		{ NID_ext_key_usage, "serverAuth" },
		{ NID_subject_key_identifier, "hash" },
		{ NID_authority_key_identifier, "keyid" },
		{ NID_subject_alt_name, name },
		{ 0 },
	};

	X509_free(ca->leaf);
	ca->leaf = sign(ca, extensions);
	ca->leaf_time = now;
	format_into(ca->leaf_host, sizeof(ca->leaf_host), "%s", host);
	return ca->leaf;
}
