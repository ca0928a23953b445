#include "net/relay/tls.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>

#include "net/relay/ca.h"
#include "net/relay/relay.h"
#include "net/relay/token.h"

#define MAX_ROOTS_SIZE (16u << 20)

static const unsigned char protocols[] = "\x08http/1.1\x08http/1.0";

static struct ca authority;
static EVP_PKEY *given_key;
static struct buf roots_text;
static SSL_CTX *toward_guests, *toward_servers;

static SSL_CTX *context_new(const SSL_METHOD *method)
{
	SSL_CTX *context = SSL_CTX_new(method);

	if (!context)
		fatal("cannot set up TLS; check the host's OpenSSL");
	SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
	SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
	SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_RELEASE_BUFFERS |
					  SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
	SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_read_ahead(context, 1);
	return context;
}

static SSL_CTX *server_context(void)
{
	if (!toward_servers) {
		toward_servers = context_new(TLS_client_method());
		SSL_CTX_set_verify(toward_servers, SSL_VERIFY_PEER, NULL);
		/* As for curl, a trusted certificate need not be a root. */
		X509_STORE_set_flags(SSL_CTX_get_cert_store(toward_servers),
				     X509_V_FLAG_PARTIAL_CHAIN);
	}
	return toward_servers;
}

int tls_trust(const char *pem)
{
	X509_STORE *store = SSL_CTX_get_cert_store(server_context());
	BIO *memory = BIO_new_mem_buf(pem, -1);

	ERR_clear_error();
	for (X509 *one; memory && (one = PEM_read_bio_X509_AUX(memory, NULL, NULL, NULL));
	     X509_free(one))
		X509_STORE_add_cert(store, one);
	BIO_free(memory);
	return ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE ? 0 : -EINVAL;
}

static void parse_roots(struct timer *timer)
{
	(void)tls_trust(roots_text.data);
	buf_free(&roots_text);
}

/*
 * Parsing them takes longer than all the rest of a start, so it is done while the guest starts.
 * Without them, every server that --ca-file does not cover fails its check.
 */
static void read_roots(const char *path)
{
	static struct timer timer = { .fire = parse_roots };
	autoclose int fd = open(path, O_RDONLY | O_CLOEXEC);

	buf_append(&roots_text, "", 0);
	if (fd >= 0)
		(void)buf_read_all(&roots_text, fd, MAX_ROOTS_SIZE);
	timer_start(&timer, 0);
}

static int check_server_name(SSL *ssl, int *alert, void *unused)
{
	const char *asked = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
	const char *host = SSL_get_app_data(ssl);
	char name[HOST_NAME_SIZE];
	struct destination other;

	if (!asked || streq(asked, host) ||
	    (host_name_set(name, asked, strlen(asked)) == 0 && streq(name, host)))
		return SSL_TLSEXT_ERR_OK;
	if (destination_parse(asked, &other) == 0)
		relay_report_denial(NULL, &other);
	*alert = SSL_AD_UNRECOGNIZED_NAME;
	return SSL_TLSEXT_ERR_ALERT_FATAL;
}

static int choose_protocol(SSL *ssl, const unsigned char **chosen, unsigned char *length,
			   const unsigned char *offers, unsigned int size, void *unused)
{
	const int result = SSL_select_next_proto((unsigned char **)chosen, length, protocols,
						 sizeof(protocols) - 1, offers, size);

	return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

const char *tls_use_key(const char *pem)
{
	const char *fault = NULL;
	struct signer *signer = signer_new(pem, &fault);

	EVP_PKEY_free(given_key);
	given_key = signer ? signer_into_key(signer) : NULL;
	return fault;
}

int tls_prepare(const struct pattern *hosts, size_t count, const char *roots, struct buf *pem)
{
	int err = ca_create(&authority, take_ptr(&given_key), hosts, count);

	if (err < 0)
		return err;
	read_roots(roots ?: X509_get_default_cert_file());
	toward_guests = context_new(TLS_server_method());
	SSL_CTX_set_num_tickets(toward_guests, 0);
	SSL_CTX_set_tlsext_servername_callback(toward_guests, check_server_name);
	SSL_CTX_set_alpn_select_cb(toward_guests, choose_protocol, NULL);
	return ca_write_pem(&authority, pem);
}

SSL *tls_toward_guest(int fd, const char *host)
{
	X509 *certificate = ca_issue(&authority, host);
	SSL *ssl = SSL_new(toward_guests);

	if (!ssl || !certificate || !SSL_set_fd(ssl, fd) || !SSL_set_app_data(ssl, (char *)host) ||
	    SSL_use_cert_and_key(ssl, certificate, authority.leaf_key, NULL, 1) != 1) {
		SSL_free(ssl);
		return NULL;
	}
	SSL_set_accept_state(ssl);
	return ssl;
}

static bool expect_host(SSL *ssl, const char *host)
{
	struct in6_addr ip;

	if (ip_parse(host, &ip) == 0)
		return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host);
	SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
	return SSL_set1_host(ssl, host) && SSL_set_tlsext_host_name(ssl, host);
}

SSL *tls_toward_server(int fd, const char *host)
{
	SSL *ssl = SSL_new(server_context());

	/* Of these, SSL_set_alpn_protos() alone returns 0 for success. */
	if (!ssl || !SSL_set_fd(ssl, fd) || !expect_host(ssl, host) ||
	    SSL_set_alpn_protos(ssl, protocols, 1 + protocols[0]) != 0) {
		SSL_free(ssl);
		return NULL;
	}
	SSL_set_connect_state(ssl);
	return ssl;
}

void tls_describe_failure(const SSL *ssl, const char *host, struct buf *why)
{
	const long verdict = SSL_get_verify_result(ssl);
	const char *reason = ERR_reason_error_string(ERR_peek_error());

	if (verdict == X509_V_OK)
		buf_printf(why, "TLS with %s failed: %s", host, reason ?: "the connection ended");
	else
		buf_printf(why,
			   "the certificate of %s is not trusted: %s; if a private CA issued it, "
			   "name that with --ca-file",
			   host, X509_verify_cert_error_string(verdict));
}
