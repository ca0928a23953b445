#include "net/relay/publish.h"

#include "net/relay/dial.h"
#include "net/settings.h"

#define MAX_PUBLISHED 128
#define TURN_LENGTH 64
#define PAUSE_NS (100 * NS_PER_MS)

static struct listener {
	struct watch watch;
	struct timer pause;
	uint16_t port;
} listeners[MAX_PUBLISHED];
static size_t listener_count;

static void resume(struct timer *timer)
{
	watch_start(&container_of(timer, struct listener, pause)->watch, EPOLLIN);
}

static void accept_some(struct watch *watch, uint32_t events)
{
	struct listener *listener = container_of(watch, struct listener, watch);
	int fd = 0;

	for (int left = TURN_LENGTH; left > 0 && fd >= 0; left--) {
		/* cppcheck-suppress nullPointer */
		fd = check(accept4(watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
		if (fd >= 0)
			dial_incoming(fd, listener->port);
	}
	/* The host is short of something, and the listener stays readable. */
	if (fd < 0 && fd != -EAGAIN && fd != -ECONNABORTED) {
		watch_stop(watch);
		timer_start(&listener->pause, monotonic_ns() + PAUSE_NS);
	}
}

static int listen_on(const struct endpoint *at)
{
	const struct address address = address_of(ip_is_v4(&at->ip) ? AF_INET : AF_INET6, at);
	autoclose int fd = socket(address.family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	const int on = 1;

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0)
		return last_error();
	if (address.family == AF_INET6 &&
	    setsockopt(fd, SOL_IPV6, IPV6_V6ONLY, &on, sizeof(on)) < 0)
		return last_error();
	if (bind(fd, (const struct sockaddr *)address.bytes, address.length) < 0 ||
	    listen(fd, SOMAXCONN) < 0)
		return last_error();
	return take_fd(&fd);
}

int publish_add(const char *text, struct buf *why)
{
	struct publication publication;
	char where[DESTINATION_TEXT_SIZE];

	if (publication_parse(text, &publication) < 0)
		return -EINVAL;
	if (listener_count == MAX_PUBLISHED)
		return -E2BIG;

	const int fd = listen_on(&publication.host);

	if (fd < 0) {
		destination_format(&(struct destination){ .at = publication.host }, where);
		buf_printf(why, "cannot publish on %s: %s; give -p another %s", where,
			   strerror(-fd),
			   fd == -EADDRINUSE || fd == -EACCES ? "host port" : "address");
		return fd;
	}

	struct listener *listener = &listeners[listener_count++];

	*listener = (struct listener){
		.watch = { .fd = fd, .ready = accept_some },
		.pause.fire = resume,
		.port = publication.port,
	};
	return watch_start(&listener->watch, EPOLLIN);
}

void publish_stop(void)
{
	while (listener_count > 0) {
		struct listener *listener = &listeners[--listener_count];

		timer_stop(&listener->pause);
		watch_stop(&listener->watch);
		close_fd(&listener->watch.fd);
	}
}
