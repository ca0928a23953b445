/*
 * Copying between a guest and a server.
 *
 * Bulk data goes by splice(), through one of a few shared pipes. All else is peeked at, and taken
 * from its socket only once it has been sent on, so a passage needs no buffer of its own. Both
 * sides are watched for edges, since the marker keeps the guest's readable.
 */
#include "net/relay/greeting.h"
#include "net/relay/passage.h"
#include "platform/loop.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#define PIPES 16
#define PIPE_SIZE (1 << 20)
#define COPY_SIZE (128 << 10)
#define TURN_LENGTH 8
#define HTTP_PORT 80

/*
 * The last byte of a burst up to this size stays behind as the marker. The kernel frees a write only
 * as a whole, so a larger one could keep the guest's socket from ever looking writable again.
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
	size_t accepted; /* bytes that the greeting has seen and the server has not */
	size_t burst;
	bool may_mark, guest_left;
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

static void break_server(struct splice *splice)
{
	splice->passage->server_broke = true;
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
		break_server(splice);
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

	/* The guest has closed, or shut down its reading. */
	if ((piped ? empty_pipe(down) : copy_down(splice)) < 0)
		finish_direction(down);
}

static bool needs_looking(const struct splice *splice)
{
	return splice->passage->checked && splice->greeting.state != GREETING_OTHER;
}

/* Takes `sent` bytes from the guest's socket, which `rest` more follow. */
static void take_sent(struct splice *splice, size_t sent, size_t rest)
{
	struct passage *passage = splice->passage;
	const bool marks = splice->may_mark && rest == 0 && splice->burst + sent <= MAX_MARKED_BURST;
	const size_t size = passage->marked + sent - marks;

	if (size > 0)
		(void)recv(passage->guest, scratch, size, 0);
	passage->marked = marks;
	splice->burst += sent;
	splice->accepted -= MIN(sent, splice->accepted);
}

/* -EACCES if the greeting is refused. */
static ssize_t copy_up(struct splice *splice)
{
	struct direction *up = &splice->up;
	const bool marked = splice->passage->marked;
	const char *data = scratch + marked;
	const ssize_t size = recv(up->from, scratch, sizeof(scratch), MSG_PEEK) - marked;

	/* A peek stops short of urgent data. */
	if (size <= 0 && marked) {
		passage_unmark(splice->passage);
		return 0;
	}
	if (size <= 0) {
		(void)recv(up->from, scratch, 1, MSG_OOB);
		return blocked_on(&up->readable, -EAGAIN);
	}
	if (needs_looking(splice) && (size_t)size > splice->accepted) {
		if (!greeting_feed(&splice->greeting, data + splice->accepted,
				   size - splice->accepted))
			return -EACCES;
		splice->accepted = size;
	}

	const ssize_t sent = send_on(up, data, size);

	if (sent > 0)
		take_sent(splice, sent, size - sent);
	return sent;
}

static void rest_up(struct splice *splice)
{
	splice->up.readable = false;
	splice->burst = 0;
	if (splice->up.shut) {
		finish_direction(&splice->up);
		shutdown(splice->up.to, SHUT_WR);
	}
}

/* Returns false if the greeting is refused. */
static bool step_up(struct splice *splice)
{
	struct direction *up = &splice->up;
	const size_t waiting = up->pipe ? 0 : unread(up->from);

	if (!up->pipe && waiting <= splice->passage->marked) {
		rest_up(splice);
		return true;
	}
	if (waiting > MAX_MARKED_BURST && !needs_looking(splice)) {
		passage_unmark(splice->passage);
		splice->burst += waiting;
		fill_pipe(up, PIPE_SIZE);
	}
	if ((up->pipe ? empty_pipe(up) : copy_up(splice)) >= 0)
		return true;
	if (splice->greeting.state == GREETING_REFUSED)
		return false;
	break_server(splice);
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
		break_server(splice);
	take_turn(splice);
}

static bool admits(struct greeting *greeting, const char *host, size_t length)
{
	struct splice *splice = container_of(greeting, struct splice, greeting);

	return passage_admits(splice->passage, host, length);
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
		break_server(splice);
	if (watch_start(&splice->guest, events) < 0 || watch_start(&splice->server, events) < 0)
		end(splice, true);
}
