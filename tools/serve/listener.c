#include "tools/serve/listener.h"

#include <netdb.h>
#include <stdio.h>

#include "tools/runsbx/message.h"
#include "tools/serve/connection.h"
#include "tools/serve/exchange.h"
#include "tools/serve/log.h"
#include "tools/serve/settings.h"

/* This many beyond --max-connections are told so. More are closed without a word. */
#define SPARE_CONNECTIONS 64u

/* libmicrohttpd's buffer for a connection, which bounds the headers. */
#define CONNECTION_BYTES ((size_t)64 << 10)

#define TLS_PRIORITIES "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"
#define DRAIN_NS (5 * NS_PER_SEC)
#define DRAIN_STEP_NS (10 * NS_PER_MS)

static int listener = -1;
static struct MHD_Daemon *server;

static socklen_t size_of(const union listen_address *address)
{
	return address->any.sa_family == AF_INET6 ? sizeof(address->v6) : sizeof(address->v4);
}

static void describe(const union listen_address *address, struct buf *out)
{
	char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";

	(void)getnameinfo(&address->any, size_of(address), host, sizeof(host), port, sizeof(port),
			  NI_NUMERICHOST | NI_NUMERICSERV);
	buf_printf(out, address->any.sa_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
}

static bool is_loopback(const union listen_address *address)
{
	if (address->any.sa_family == AF_INET6)
		return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
	return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

int listener_open(struct buf *why)
{
	const union listen_address *address = &settings.address;

	listener = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (listener >= 0 &&
	    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) == 0 &&
	    bind(listener, &address->any, size_of(address)) == 0 &&
	    listen(listener, SOMAXCONN) == 0)
		return 0;

	const int err = last_error();
	buf_printf(why, "cannot listen on ");
	describe(address, why);
	return explain(why, err, ": %s; give --listen another address", strerror(-err));
}

int listener_start(struct buf *url, struct buf *why)
{
	const bool secure = settings.tls_cert.data;
	struct MHD_OptionItem tls[] = {
		{ MHD_OPTION_HTTPS_MEM_CERT, 0, settings.tls_cert.data },
		{ MHD_OPTION_HTTPS_MEM_KEY, 0, settings.tls_key.data },
		{ MHD_OPTION_HTTPS_PRIORITIES, 0, (void *)TLS_PRIORITIES },
		{ MHD_OPTION_END, 0, NULL },
	};
	union listen_address bound = settings.address;

	(void)getsockname(listener, &bound.any, &(socklen_t){ sizeof(bound) });
	buf_printf(url, "%s://", secure ? "https" : "http");
	describe(&bound, url);
	/* clang-format off */
	server = MHD_start_daemon(
		MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC |
			(secure ? MHD_USE_TLS : 0),
		0, NULL, NULL, exchange_step, NULL,
		MHD_OPTION_LISTEN_SOCKET, listener,
		MHD_OPTION_NOTIFY_CONNECTION, exchange_note_connection, NULL,
		MHD_OPTION_NOTIFY_COMPLETED, exchange_end, NULL,
		MHD_OPTION_UNESCAPE_CALLBACK, exchange_unescape, NULL,
		MHD_OPTION_CONNECTION_LIMIT, settings.max_connections + SPARE_CONNECTIONS,
		MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_BYTES,
		MHD_OPTION_THREAD_STACK_SIZE, (size_t)THREAD_STACK_BYTES,
		MHD_OPTION_ARRAY, secure ? tls : &tls[ARRAY_SIZE(tls) - 1],
		MHD_OPTION_END);
	/* clang-format on */
	if (server && !secure && !is_loopback(&bound))
		log_event("%s is open beyond this host without TLS; give --tls-cert, or keep it "
			  "behind a proxy that has it",
			  url->data);
	if (server)
		return 0;
	return explain(why, -EINVAL, "%s",
		       secure ? "cannot serve TLS; give --tls-cert a certificate and --tls-key its "
				"key, both in PEM and without a passphrase"
			      : "cannot start the HTTP server; raise ulimit -n and -u");
}

static bool await_none(size_t (*remaining)(void))
{
	for (int64_t waited = 0; waited < DRAIN_NS && remaining() > 0; waited += DRAIN_STEP_NS)
		nanosleep(&(struct timespec){ .tv_nsec = DRAIN_STEP_NS }, NULL);
	return remaining() == 0;
}

bool listener_stop(void)
{
	/* Its thread may still be polling the socket, which is therefore not closed. */
	(void)MHD_quiesce_daemon(server);
	(void)shutdown(listener, SHUT_RDWR);
	(void)await_none(exchange_control_requests);
	connections_cut(INT64_MAX);
	/* Else it would wait for a handler that is stuck, and all is on disk without that. */
	if (!await_none(connections_count))
		return false;
	MHD_stop_daemon(server);
	return true;
}
