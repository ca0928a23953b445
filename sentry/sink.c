#include "sentry/sink.h"

#include "platform/loop.h"

#include <fcntl.h>

struct sink {
	struct watch watch;
	struct list link;
};

/* Otherwise only the host's epoll would know of them, and a leak check would take them for lost. */
static struct list sinks;

static void sink_free(struct sink *sink)
{
	watch_stop(&sink->watch);
	close_fd(&sink->watch.fd);
	list_remove(&sink->link);
	free(sink);
}

static void on_output(struct watch *watch, uint32_t events)
{
	char discarded[16 << 10];
	const ssize_t got = check_long(read(watch->fd, discarded, sizeof(discarded)));

	if (got <= 0 && got != -EAGAIN)
		sink_free(container_of(watch, struct sink, watch));
}

void sink_start(int fd)
{
	struct sink *sink = xcalloc(1, sizeof(*sink));

	sink->watch = (struct watch){ .fd = fd, .ready = on_output };
	list_append(&sinks, &sink->link);
	if (fcntl(fd, F_SETFL, O_NONBLOCK) < 0 || watch_start(&sink->watch, EPOLLIN) < 0)
		sink_free(sink);
}
