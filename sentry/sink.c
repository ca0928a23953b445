#include "sentry/sink.h"

#include "platform/loop.h"

#include <fcntl.h>

static void sink_free(struct watch *watch)
{
	watch_stop(watch);
	close_fd(&watch->fd);
	free(watch);
}

static void on_output(struct watch *watch, uint32_t events)
{
	char discarded[16 << 10];
	const ssize_t got = check_long(read(watch->fd, discarded, sizeof(discarded)));

	if (got <= 0 && got != -EAGAIN)
		sink_free(watch);
}

void sink_start(int fd)
{
	struct watch *watch = xcalloc(1, sizeof(*watch));

	*watch = (struct watch){ .fd = fd, .ready = on_output };
	if (fcntl(fd, F_SETFL, O_NONBLOCK) < 0 || watch_start(watch, EPOLLIN) < 0)
		sink_free(watch);
}
