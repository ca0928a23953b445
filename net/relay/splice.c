/*
 * Copying between a guest and a server.
 *
 * Bulk data goes by splice(), through one of a few shared pipes. All else is peeked at and then
 * taken, so that the marker can stay behind. Both sides are watched for edges, since the marker
 * keeps the guest's readable.
 */
#include "net/relay/greeting.h"
#include "net/relay/passage.h"
#include "net/relay/relay.h"
#include "platform/loop.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#define PIPES 16
#define PIPE_SIZE (1 << 20)
#define COPY_SIZE (128 << 10)
#define TURN_LENGTH 8
#define HTTP_PORT 80

/*
 * The last byte of a burst up to this size stays behind as the marker. The kernel frees a write
 * only as a whole, so a larger one could keep the guest's socket from ever looking writable again.
 */
#define MAX_MARKED_BURST (32 << 10)

struct pipe {
	int ends[2];
	bool made, taken;
};

struct direction {
	int from, to;
	struct pipe *pipe; /* held while it has data */
	size_t piped;
	bool readable, writable;
	bool shut; /* `from` will get no more */
	bool done;
};

struct splice {
	struct passage *passage;
	struct direction up, down;
	struct watch guest, server;
	struct timer next_turn;
	struct greeting greeting;
	/*
	 * What the server had no room for. It cannot be left in the guest's socket: after
	 * sendfile(), the guest could still change bytes there that the greeting has already seen.
	 */
	struct buf unsent;
	size_t burst;
	bool may_mark, guest_left;
	bool reported; /* the greeting was refused for a name, and the denial has that name */
};

static struct pipe pipes[PIPES];
static char scratch[COPY_SIZE];

static struct pipe *take_pipe(void)
{
	for (struct pipe *pipe = pipes; pipe < pipes + PIPES; pipe++) {
		if (pipe->taken)
			continue;
		if (!pipe->made && pipe2(pipe->ends, O_NONBLOCK | O_CLOEXEC) < 0)
			return NULL;
		if (!pipe->made)
			(void)fcntl(pipe->ends[0], F_SETPIPE_SZ, PIPE_SIZE);
		pipe->made = pipe->taken = true;
		return pipe;
	}
	return NULL;
}

static void give_back_pipe(struct direction *direction)
{
	struct pipe *pipe = take_ptr(&direction->pipe);

	if (pipe && direction->piped > 0) {
		close_fd(&pipe->ends[0]);
		close_fd(&pipe->ends[1]);
		pipe->made = false;
	}
	if (pipe)
		pipe->taken = false;
	direction->piped = 0;
}

/* The steps below return how many bytes they moved, or an error; -EAGAIN is never one. */
static ssize_t blocked_on(bool *ready, ssize_t result)
{
	if (result != -EAGAIN)
		return result;
	*ready = false;
	return 0;
}

static ssize_t empty_pipe(struct direction *direction)
{
	const ssize_t size = check_long(splice(direction->pipe->ends[0], NULL, direction->to, NULL,
					       direction->piped, SPLICE_F_NONBLOCK));

	if (size > 0)
		direction->piped -= size;
	if (direction->piped == 0)
		give_back_pipe(direction);
	return blocked_on(&direction->writable, size);
}

/* Returns false if it moved nothing, and leaves the reason for a recv() to find. */
static bool fill_pipe(struct direction *direction, size_t size)
{
	direction->pipe = take_pipe();
	if (!direction->pipe)
		return false;

	const ssize_t moved = splice(direction->from, NULL, direction->pipe->ends[1], NULL, size,
				     SPLICE_F_NONBLOCK);

	if (moved > 0)
		direction->piped = moved;
	else
		give_back_pipe(direction);
	return moved > 0;
}

static size_t unread(int fd)
{
	int size;

	return ioctl(fd, FIONREAD, &size) < 0 ? 0 : size;
}

static ssize_t send_on(struct direction *direction, const char *data, size_t size)
{
	return blocked_on(&direction->writable,
			  check_long(send(direction->to, data, size, MSG_NOSIGNAL)));
}

static void finish_direction(struct direction *direction)
{
	give_back_pipe(direction);
	direction->done = true;
}

/* EPIPE is a reset that came after the end of file, of which a reader on Linux never hears. */
static void break_server(struct splice *splice, ssize_t err)
{
	splice->passage->server_broke |= err != -EPIPE;
	splice->down.readable = true;
	finish_direction(&splice->up);
}

static ssize_t copy_down(struct splice *splice)
{
	struct direction *down = &splice->down;
	const ssize_t size = check_long(recv(down->from, scratch, sizeof(scratch), MSG_PEEK));

	if (size == -EAGAIN)
		return blocked_on(&down->readable, size);
	if (size < 0)
		break_server(splice, size);
	if (size <= 0) {
		finish_direction(down);
		if (!splice->passage->server_broke)
			shutdown(down->to, SHUT_WR);
		return 0;
	}

	const ssize_t sent = send_on(down, scratch, size);

	if (sent > 0)
		(void)recv(down->from, scratch, sent, MSG_TRUNC);
	return sent;
}

static void step_down(struct splice *splice)
{
	struct direction *down = &splice->down;
	const size_t waiting = down->pipe ? 0 : unread(down->from);
	const bool piped = down->pipe || (waiting > 0 && fill_pipe(down, waiting));
	const ssize_t moved = piped ? empty_pipe(down) : copy_down(splice);

	/* The guest has closed, or shut down its reading. */
	if (moved < 0)
		finish_direction(down);
	else
		splice->passage->journey.received += moved;
}

static bool needs_looking(const struct splice *splice)
{
	return splice->passage->checked && splice->greeting.state != GREETING_OTHER;
}

/* Takes the `size` bytes that have been peeked at, and leaves the last as the marker if it may. */
static void take_peeked(struct splice *splice, size_t size)
{
	struct passage *passage = splice->passage;
	const bool marks = splice->may_mark && splice->burst + size <= MAX_MARKED_BURST;
	const size_t taken = passage->marked + size - marks;

	if (taken > 0)
		(void)recv(passage->guest, scratch, taken, 0);
	passage->marked = marks;
	splice->burst += size;
}

static ssize_t send_up(struct splice *splice, const char *data, size_t size)
{
	const ssize_t sent = send_on(&splice->up, data, size);
	struct buf rest = { 0 };

	if (sent >= 0 && (size_t)sent < size)
		buf_append(&rest, data + sent, size - sent);
	buf_free(&splice->unsent);
	splice->unsent = rest;
	return sent;
}

/* -EACCES if the greeting is refused. */
static ssize_t copy_up(struct splice *splice)
{
	struct direction *up = &splice->up;
	const bool marked = splice->passage->marked;
	const ssize_t size = recv(up->from, scratch, MAX_MARKED_BURST + marked, MSG_PEEK) - marked;

	/* A peek stops short of urgent data. */
	if (size <= 0 && marked) {
		passage_unmark(splice->passage);
		return 0;
	}
	if (size <= 0)
		return blocked_on(&up->readable, -EAGAIN);
	if (needs_looking(splice) && !greeting_feed(&splice->greeting, scratch + marked, size))
		return -EACCES;

	const ssize_t sent = send_up(splice, scratch + marked, size);

	take_peeked(splice, size);
	return sent;
}

static void rest_up(struct splice *splice)
{
	splice->up.readable = false;
	splice->burst = 0;
	if (splice->up.shut && greeting_end(&splice->greeting)) {
		finish_direction(&splice->up);
		shutdown(splice->up.to, SHUT_WR);
	}
}

static ssize_t move_up(struct splice *splice)
{
	struct direction *up = &splice->up;

	if (up->pipe)
		return empty_pipe(up);
	if (splice->unsent.length > 0)
		return send_up(splice, splice->unsent.data, splice->unsent.length);

	const size_t waiting = unread(up->from);

	if (waiting == 0 || (waiting == 1 && splice->passage->marked)) {
		rest_up(splice);
		return 0;
	}
	if (waiting <= MAX_MARKED_BURST || needs_looking(splice))
		return copy_up(splice);
	passage_unmark(splice->passage);
	splice->burst += waiting;
	return fill_pipe(up, PIPE_SIZE) ? empty_pipe(up) : copy_up(splice);
}

/* Returns false if the greeting is refused. */
static bool step_up(struct splice *splice)
{
	const ssize_t moved = move_up(splice);

	if (splice->greeting.state == GREETING_REFUSED) {
		if (!splice->reported)
			relay_report_denial(&splice->passage->journey, &splice->passage->to);
		return false;
	}
	if (moved < 0)
		break_server(splice, moved);
	else
		splice->passage->journey.sent += moved;
	return true;
}

static bool can_step(const struct direction *direction)
{
	return !direction->done && direction->writable && (direction->readable || direction->pipe);
}

static void end(struct splice *splice, bool reset)
{
	struct passage *passage = splice->passage;

	watch_stop(&splice->guest);
	watch_stop(&splice->server);
	timer_stop(&splice->next_turn);
	give_back_pipe(&splice->up);
	give_back_pipe(&splice->down);
	greeting_free(&splice->greeting);
	buf_free(&splice->unsent);
	free(splice);
	if (reset)
		passage_reset(passage);
	else
		passage_close(passage);
}

static void take_turn(struct splice *splice)
{
	struct direction *up = &splice->up, *down = &splice->down;

	for (int left = TURN_LENGTH; left > 0 && (can_step(up) || can_step(down)); left--) {
		if (can_step(up) && !step_up(splice)) {
			end(splice, true);
			return;
		}
		if (can_step(down))
			step_down(splice);
	}
	if (up->done && (down->done || splice->guest_left))
		end(splice, splice->passage->server_broke);
	else if (can_step(up) || can_step(down))
		timer_start(&splice->next_turn, 0);
}

static void on_next_turn(struct timer *timer)
{
	take_turn(container_of(timer, struct splice, next_turn));
}

static void note_events(struct direction *from, struct direction *to, uint32_t events)
{
	from->readable |= (events & ~EPOLLOUT) != 0;
	from->shut |= (events & (EPOLLRDHUP | EPOLLHUP)) != 0;
	to->writable |= (events & (EPOLLOUT | EPOLLHUP | EPOLLERR)) != 0;
}

static void on_guest(struct watch *watch, uint32_t events)
{
	struct splice *splice = container_of(watch, struct splice, guest);

	note_events(&splice->up, &splice->down, events);
	splice->guest_left |= (events & EPOLLHUP) != 0;
	take_turn(splice);
}

static void on_server(struct watch *watch, uint32_t events)
{
	struct splice *splice = container_of(watch, struct splice, server);

	note_events(&splice->down, &splice->up, events);
	/* A reset that follows the server's end of file leaves nothing more to read. */
	if (events & EPOLLERR && splice->down.done)
		break_server(splice, -EPIPE);
	take_turn(splice);
}

static bool admits(struct greeting *greeting, const char *host, size_t length)
{
	struct splice *splice = container_of(greeting, struct splice, greeting);

	splice->reported = !passage_admits(splice->passage, host, length);
	return !splice->reported;
}

void passage_splice(struct passage *passage)
{
	const uint32_t events = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET;
	struct splice *splice = xcalloc(1, sizeof(*splice));

	*splice = (struct splice){
		.passage = passage,
		.up = { .from = passage->guest, .to = passage->server },
		.down = { .from = passage->server, .to = passage->guest },
		.guest = { .fd = passage->guest, .ready = on_guest },
		.server = { .fd = passage->server, .ready = on_server },
		.next_turn.fire = on_next_turn,
		.greeting = { .admits = admits,
			      .refuses_http2 = passage->bound && passage->to.at.port == HTTP_PORT },
		.may_mark = passage->marked,
	};
	if (passage->server_broke)
		break_server(splice, -ECONNRESET);
	(void)setsockopt(passage->guest, SOL_SOCKET, SO_OOBINLINE, &(int){ 1 }, sizeof(int));
	if (watch_start(&splice->guest, events) < 0 || watch_start(&splice->server, events) < 0)
		end(splice, true);
}
