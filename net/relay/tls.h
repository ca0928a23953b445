/* The two ends of TLS for a secret's host: as a server to the guest, and as a client to the host.
 */
#pragma once

#include "net/pattern.h"
#include "platform/buf.h"

#include <openssl/ssl.h>

/* Also trusts these certificates, in PEM, to vouch for servers. -EINVAL if one is damaged. */
int tls_trust(const char *pem);

/* Has the authority use this private key, in PEM. Returns NULL, or a fault as signer_new() has it.
 */
const char *tls_use_key(const char *pem);

/*
 * Makes the sandbox's authority for `hosts`, and adds its certificate to `pem`. Servers are checked
 * against `roots`, a file, or the host's usual certificates if that is NULL.
 */
int tls_prepare(const struct pattern *hosts, size_t count, const char *roots, struct buf *pem);

/* Each is NULL on failure. `host` must outlast the result. Only HTTP/1 is agreed to. */
SSL *tls_toward_guest(int fd, const char *host);
SSL *tls_toward_server(int fd, const char *host);

/* Says why the handshake with the server has just failed. */
void tls_describe_failure(const SSL *ssl, const char *host, struct buf *why);
