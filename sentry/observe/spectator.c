/* The way to a reader, who may be slow. */
#include "sentry/observe/spectator.h"

#include "platform/packet.h"

#include <sys/socket.h>

/* Trace lines go out at this size, or after this time. */
#define BATCH_SIZE (16 << 10)
#define BATCH_NS (2 * NS_PER_MS)

/* A call that takes longer is shown as unfinished, so that a hang can be seen. */
#define PATIENCE_NS (200 * NS_PER_MS)

#define MAX_QUEUED_FDS CAPTURE_MAX_REGIONS

/* The host doubles both. The second, which most hosts allow, leaves room for the last words. */
#define SEND_BUFFER (64 << 10)
#define LAST_SEND_BUFFER (208 << 10)

struct queued {
	struct list link;
	struct observation observation;
};

static struct list spectators;

const struct list *spectator_list(void)
{
	return &spectators;
}

bool spectator_wants(const struct spectator *spectator, const struct task *task,
		     unsigned int observed)
{
	return spectator->observed & observed && !spectator->ending &&
	       (!task || spectator->job == ALL_JOBS || spectator->job == task->process->job);
}

bool spectator_is_laden(const struct spectator *spectator)
{
	return spectator->queued_fds > MAX_QUEUED_FDS;
}

void observation_free(struct observation *observation)
{
	buf_free(&observation->bytes);
	while (observation->fd_count > 0)
		close(observation->fds[--observation->fd_count]);
}

static void dequeue(struct spectator *spectator, struct queued *queued)
{
	spectator->queued_fds -= queued->observation.fd_count;
	observation_free(&queued->observation);
	list_remove(&queued->link);
	free(queued);
}

static int send_one(const struct spectator *spectator, const struct observation *observation)
{
	const struct iovec data = { observation->bytes.data, observation->bytes.length };
	const int err =
		packet_send(spectator->socket.fd, data, observation->fds, observation->fd_count);

	/* Without its files, a backtrace is only shorter. */
	return err == -ETOOMANYREFS ? packet_send(spectator->socket.fd, data, NULL, 0) : err;
}

static void drain(struct spectator *spectator)
{
	list_for_each(queued, &spectator->queue, struct queued, link) {
		const int err = send_one(spectator, &queued->observation);

		if (err == -EAGAIN && watch_start(&spectator->socket, EPOLLOUT) == 0)
			return;
		/* The reader has left, and the guests go on without it. */
		if (err == -EPIPE)
			spectator->observed = 0;
		dequeue(spectator, queued);
	}
	watch_stop(&spectator->socket);
}

static struct observation *enqueue(struct spectator *spectator)
{
	struct queued *queued = xcalloc(1, sizeof(*queued));

	list_append(&spectator->queue, &queued->link);
	return &queued->observation;
}

static void send_lines(struct spectator *spectator)
{
	const size_t most = OBSERVATION_MAX_SIZE - sizeof(uint32_t);
	struct buf *lines = &spectator->lines;

	for (size_t at = 0; at < lines->length; at += most) {
		struct buf *bytes = &enqueue(spectator)->bytes;

		buf_put_u32(bytes, OBSERVATION_TRACE);
		buf_append(bytes, lines->data + at, MIN(most, lines->length - at));
	}
	buf_truncate(lines, 0);
	drain(spectator);
}

void spectator_post(struct spectator *spectator, const struct observation *observation)
{
	send_lines(spectator);

	struct observation *copy = enqueue(spectator);
	buf_append(&copy->bytes, observation->bytes.data, observation->bytes.length);
	while (copy->fd_count < observation->fd_count) {
		const int fd = fcntl(observation->fds[copy->fd_count], F_DUPFD_CLOEXEC, 0);

		if (fd < 0)
			break;
		copy->fds[copy->fd_count++] = fd;
	}
	spectator->queued_fds += copy->fd_count;
	drain(spectator);
}

static void leave_unfinished(struct spectator *spectator)
{
	if (spectator->open_tid)
		buf_printf(&spectator->lines, "%s <unfinished ...>\n", spectator->open_line.data);
	spectator->open_tid = 0;
}

static void schedule(struct spectator *spectator)
{
	struct timer *timer = &spectator->timer;
	const int64_t soon = monotonic_ns() + BATCH_NS;

	if (spectator->lines.length >= BATCH_SIZE)
		send_lines(spectator);
	if (spectator->lines.length && (!timer_pending(timer) || timer->deadline > soon))
		timer_start(timer, soon);
	else if (spectator->open_tid && !timer_pending(timer))
		timer_start(timer, spectator->opened_at + PATIENCE_NS);
}

static void on_timer(struct timer *timer)
{
	struct spectator *spectator = container_of(timer, struct spectator, timer);

	if (monotonic_ns() >= spectator->opened_at + PATIENCE_NS)
		leave_unfinished(spectator);
	send_lines(spectator);
	schedule(spectator);
	witness_wake();
}

void spectator_print(struct spectator *spectator, const char *lines)
{
	leave_unfinished(spectator);
	buf_append(&spectator->lines, lines, strlen(lines));
	schedule(spectator);
}

void spectator_open_line(struct spectator *spectator, pid_t tid, const char *start)
{
	leave_unfinished(spectator);
	buf_truncate(&spectator->open_line, 0);
	buf_append(&spectator->open_line, start, strlen(start));
	spectator->open_tid = tid;
	spectator->opened_at = monotonic_ns();
	schedule(spectator);
}

bool spectator_take_line(struct spectator *spectator, pid_t tid, struct buf *line)
{
	if (spectator->open_tid != tid)
		return false;
	buf_append(line, spectator->open_line.data, spectator->open_line.length);
	spectator->open_tid = 0;
	return true;
}

static void spectator_free(struct spectator *spectator)
{
	list_for_each(queued, &spectator->queue, struct queued, link)
		dequeue(spectator, queued);
	watch_stop(&spectator->socket);
	/* The zygote may have a copy of the descriptor. */
	(void)shutdown(spectator->socket.fd, SHUT_RDWR);
	close(spectator->socket.fd);
	timer_stop(&spectator->timer);
	buf_free(&spectator->lines);
	buf_free(&spectator->open_line);
	buf_free(&spectator->seen);
	list_remove(&spectator->link);
	free(spectator);
}

static void on_room(struct watch *watch, uint32_t events)
{
	struct spectator *spectator = container_of(watch, struct spectator, socket);

	drain(spectator);
	if (spectator->ending && list_empty(&spectator->queue))
		spectator_free(spectator);
	witness_wake();
}

static void set_send_buffer(int socket, int size)
{
	(void)setsockopt(socket, SOL_SOCKET, SO_SNDBUF, &size, sizeof(size));
}

struct spectator *spectator_new(int socket, uint64_t job, unsigned int observed)
{
	static uint64_t last_id;
	struct spectator *spectator = xcalloc(1, sizeof(*spectator));

	set_send_buffer(socket, SEND_BUFFER);
	spectator->id = ++last_id;
	spectator->job = job;
	spectator->observed = observed;
	spectator->socket = (struct watch){ .fd = socket, .ready = on_room };
	spectator->timer.fire = on_timer;
	list_append(&spectators, &spectator->link);
	return spectator;
}

void spectator_end(struct spectator *spectator, bool last_chance)
{
	spectator->ending = true;
	if (last_chance)
		set_send_buffer(spectator->socket.fd, LAST_SEND_BUFFER);
	leave_unfinished(spectator);
	send_lines(spectator);
	if (last_chance || list_empty(&spectator->queue))
		spectator_free(spectator);
}
