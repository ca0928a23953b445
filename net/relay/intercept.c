/*
 * Takes over TLS and HTTP to the hosts of secrets and identities. Whatever else a guest speaks to
 * them, such as SSH, is spliced like any other connection, and so carries nothing.
 */
#include "net/relay/intercept.h"

#include <sys/socket.h>

#include "net/relay/mediation.h"
#include "net/relay/tls.h"
#include "net/relay/token.h"
#include "net/relay/vault.h"

#define TLS_HANDSHAKE "\x16\x03"
#define LONGEST_OPENING 24

enum protocol {
	PROTOCOL_UNDECIDED,
	PROTOCOL_TLS,
	PROTOCOL_HTTP,
	PROTOCOL_OTHER,
};

/* A connection on which neither side has yet said enough. */
struct newcomer {
	struct passage *passage;
	char host[HOST_NAME_SIZE];
	struct watch guest, server;
};

static char *roots;

int intercept_set(enum setting kind, const char *text, struct buf *why)
{
	const char *fault = kind == SETTING_CA_KEY ? tls_use_key(text) : NULL;

	if (fault) {
		buf_printf(why, "the file of --ca-key %s; " KEY_REMEDY, fault);
		return -EINVAL;
	}
	if (kind == SETTING_ROOTS) {
		free(roots);
		roots = xstrdup(text);
	} else if (kind == SETTING_CA && tls_trust(text) < 0) {
		buf_printf(why, "a certificate of --ca-file is damaged; export it again as PEM");
		return -EINVAL;
	}
	return vault_set(kind, text, why);
}

int intercept_prepare(struct buf *ready, struct buf *why)
{
	const struct pattern *hosts;
	const size_t count = vault_hosts(&hosts);
	int err = vault_start_fetchers();

	if (err < 0) {
		buf_printf(why, "cannot start a process for a cmd: secret: %s; raise ulimit -u",
			   strerror(-err));
		return err;
	}
	/* After the forks, so that no other process has a key that is made here. */
	err = count ? tls_prepare(hosts, count, roots, ready) : 0;
	if (err < 0)
		buf_printf(why, "cannot make the sandbox's certificate; check the host's OpenSSL");
	return err;
}

static enum protocol recognise(const char *start, size_t size)
{
#define OPENING(number, name, method) \
	{ #method " /", PROTOCOL_HTTP }, { #method " http", PROTOCOL_HTTP },
	static const struct {
		const char *text;
		enum protocol protocol;
	} openings[] = { { TLS_HANDSHAKE, PROTOCOL_TLS }, HTTP_METHOD_MAP(OPENING) };
#undef OPENING
	enum protocol protocol = PROTOCOL_OTHER;

	for (size_t i = 0; i < ARRAY_SIZE(openings); i++) {
		const size_t length = strlen(openings[i].text);

		if (memcmp(start, openings[i].text, MIN(size, length)))
			continue;
		if (size >= length)
			return openings[i].protocol;
		protocol = PROTOCOL_UNDECIDED;
	}
	return protocol;
}

static void dispatch(struct newcomer *newcomer, enum protocol protocol)
{
	watch_stop(&newcomer->guest);
	watch_stop(&newcomer->server);
	if (protocol == PROTOCOL_TLS || protocol == PROTOCOL_HTTP)
		mediate(newcomer->passage, newcomer->host, protocol == PROTOCOL_TLS);
	else
		passage_splice(newcomer->passage);
	free(newcomer);
}

static void guest_spoke(struct watch *watch, uint32_t events)
{
	struct newcomer *newcomer = container_of(watch, struct newcomer, guest);
	const ssize_t marker = newcomer->passage->marked;
	char start[LONGEST_OPENING];
	const ssize_t size = recv(watch->fd, start, sizeof(start), MSG_PEEK);
	const enum protocol protocol =
		size > marker ? recognise(start + marker, size - marker) : PROTOCOL_UNDECIDED;

	if (protocol != PROTOCOL_UNDECIDED || events & ~EPOLLIN)
		dispatch(newcomer, protocol);
}

static void server_spoke(struct watch *watch, uint32_t events)
{
	dispatch(container_of(watch, struct newcomer, server), PROTOCOL_OTHER);
}

bool intercept(struct passage *passage)
{
	char host[HOST_NAME_SIZE];

	if (passage->server_broke || !vault_covers(&passage->to, host))
		return false;

	struct newcomer *newcomer = xcalloc(1, sizeof(*newcomer));

	newcomer->passage = passage;
	memcpy(newcomer->host, host, sizeof(host));
	newcomer->guest = (struct watch){ .fd = passage->guest, .ready = guest_spoke };
	newcomer->server = (struct watch){ .fd = passage->server, .ready = server_spoke };
	if (watch_start(&newcomer->guest, EPOLLIN | EPOLLRDHUP | EPOLLET) < 0 ||
	    watch_start(&newcomer->server, EPOLLIN) < 0)
		dispatch(newcomer, PROTOCOL_OTHER);
	return true;
}
