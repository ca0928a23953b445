#include "tools/inside/keeper.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "tools/inside/reply.h"
#include "tools/inside/socket.h"

#define NEVER INT64_MAX
/* More wait in the listener's queue. */
#define MAX_CLIENTS 256
#define BACKLOG_BYTES (1u << 20)
/* How long the command's children get to close its output, as those of `cmd > >(tee log)` do. */
#define GRACE_NS (250 * NS_PER_MS)
/* Enough to empty the largest pipe. */
#define LAST_READS 32

struct client {
	int fd;
	bool attached, is_caller;
	struct wire_inbox inbox;
	struct reader input; /* what the command has yet to take of a WIRE_INPUT */
	struct buf out;
	size_t sent;
};

enum stage {
	RUNNING,
	DRAINING,
	REPORTED
};

static struct {
	struct command command;
	enum stage stage;
	int wait_status;
	bool timed_out;
	int listener, from_caller;
	struct client clients[MAX_CLIENTS];
	size_t count;
	struct buf backlog; /* frames that nobody was there for */
} keeper;

#define for_each_client(client)                                                              \
	for (struct client *client = keeper.clients; client < keeper.clients + keeper.count; \
	     client++)

static void trim_backlog(void)
{
	struct wire_inbox frames = { keeper.backlog, 0 };
	struct buf *backlog = &keeper.backlog;
	struct wire_frame frame;

	if (backlog->length < 2 * BACKLOG_BYTES)
		return;
	while (backlog->length - frames.taken > BACKLOG_BYTES + WIRE_CHUNK &&
	       wire_take(&frames, &frame) == 0)
		continue;
	memmove(backlog->data, backlog->data + frames.taken, backlog->length - frames.taken);
	buf_truncate(backlog, backlog->length - frames.taken);
}

static void broadcast(enum wire_type type, const void *data, size_t size)
{
	bool heard = false;

	if (keeper.stage == REPORTED)
		return;
	for_each_client(client) {
		if (client->attached && client->fd >= 0) {
			wire_put(&client->out, type, data, size);
			heard = true;
		}
	}
	if (heard)
		return;
	wire_put(&keeper.backlog, type, data, size);
	trim_backlog();
}

/* Returns whether there may be more at once. */
static bool read_output(size_t index)
{
	static char chunk[WIRE_CHUNK];
	int *fd = &keeper.command.outputs[index];
	const ssize_t got = *fd < 0 ? 0 : check_long(read(*fd, chunk, sizeof(chunk)));
	const enum wire_type type = keeper.command.terminal ? WIRE_TERMINAL
				    : index == 0            ? WIRE_STDOUT
							    : WIRE_STDERR;

	if (got > 0)
		broadcast(type, chunk, (size_t)got);
	else if (got != -EAGAIN)
		close_fd(fd);
	return got > 0;
}

/* From here on no request finds the command, whose id may go to another. */
static void reap(int options)
{
	if (keeper.stage != RUNNING ||
	    waitpid(keeper.command.pid, &keeper.wait_status, options) <= 0)
		return;
	keeper.stage = DRAINING;
	keeper.command.deadline = monotonic_ns() + GRACE_NS;
	close_fd(&keeper.listener);
}

/* Pipes stay, so that background processes may go on writing. A terminal is hung up. */
static void report_end(void)
{
	struct command *command = &keeper.command;
	const uint32_t fields[] = { (uint32_t)keeper.wait_status, keeper.timed_out };

	for (size_t i = 0; i < ARRAY_SIZE(command->outputs); i++) {
		for (int reads = 0; reads < LAST_READS && read_output(i);)
			reads++;
	}
	broadcast(WIRE_EXITED, fields, sizeof(fields));
	keeper.stage = REPORTED;
	buf_free(&keeper.backlog);
	command->deadline = NEVER;
	close_fd(&command->input);
	if (command->terminal)
		close_fd(&command->outputs[0]);
}

static bool has_outputs(void)
{
	return keeper.command.outputs[0] >= 0 || keeper.command.outputs[1] >= 0;
}

static void follow_command(void)
{
	reap(WNOHANG);

	const bool is_late = monotonic_ns() >= keeper.command.deadline;
	if (keeper.stage == RUNNING && is_late) {
		keeper.timed_out = true;
		keeper.command.deadline = NEVER;
		kill(-keeper.command.pid, SIGKILL);
	} else if (keeper.stage == DRAINING && (is_late || !has_outputs())) {
		report_end();
	}
}

static void answer(struct client *client, int err, const char *cause)
{
	if (err < 0)
		put_failure(&client->out, err, cause);
	else
		wire_put(&client->out, WIRE_DONE, NULL, 0);
}

static void attach(struct client *client)
{
	const uint32_t pid = (uint32_t)keeper.command.pid;

	client->attached = true;
	wire_put(&client->out, WIRE_STARTED, &pid, sizeof(pid));
	buf_append(&client->out, keeper.backlog.data, keeper.backlog.length);
	buf_free(&keeper.backlog);
}

static void feed_input(struct client *client)
{
	struct reader *input = &client->input;
	const int fd = keeper.command.input;
	const ssize_t written = fd < 0 ? -EPIPE : check_long(write(fd, input->next, input->left));

	if (written == -EAGAIN)
		return;
	(void)reader_bytes(input, written < 0 ? input->left : (size_t)written);
	if (input->left == 0)
		answer(client, written < 0 ? -EPIPE : 0,
		       "the command's input is closed, or it was started without one");
}

static void close_input(struct client *client)
{
	if (keeper.command.terminal) {
		answer(client, -EINVAL, "a terminal's input cannot be closed; send it Ctrl-D");
		return;
	}
	close_fd(&keeper.command.input);
	answer(client, 0, NULL);
}

static void send_signal(struct client *client, int signal)
{
	const int err = check(kill(-keeper.command.pid, signal));

	/* Whoever hears that it was killed must not find it in the next list. */
	if (err == 0 && signal == SIGKILL)
		reap(0);
	answer(client, err, "the command cannot be sent that signal");
}

static void resize(struct client *client, struct reader *body)
{
	struct winsize size = { 0 };

	size.ws_col = (uint16_t)reader_u32(body);
	size.ws_row = (uint16_t)reader_u32(body);
	answer(client,
	       keeper.command.terminal ? check(ioctl(keeper.command.input, TIOCSWINSZ, &size))
				       : -ENOTTY,
	       "the command has no terminal");
}

static void serve_request(struct client *client, struct wire_frame *frame)
{
	const struct buf *description = &keeper.command.description;

	switch (frame->type) {
	case WIRE_ATTACH:
		attach(client);
		break;
	case WIRE_DESCRIBE:
		buf_append(&client->out, description->data, description->length);
		break;
	case WIRE_INPUT:
		client->input = frame->body;
		feed_input(client);
		break;
	case WIRE_CLOSE_INPUT:
		close_input(client);
		break;
	case WIRE_SIGNAL:
		send_signal(client, (int)reader_u32(&frame->body));
		break;
	case WIRE_RESIZE:
		resize(client, &frame->body);
		break;
	default:
		answer(client, -ENOSYS, "the command was started by an older release of runsbx");
	}
}

/* One request at a time, so that nothing piles up. */
static bool may_ask(const struct client *client)
{
	return !client->attached && client->input.left == 0 && client->out.length == 0;
}

static bool flush(struct client *client)
{
	if (client->out.length == 0)
		return true;

	const ssize_t written = check_long(write(client->fd, client->out.data + client->sent,
						 client->out.length - client->sent));
	client->sent += (size_t)MAX(written, 0);
	if (client->sent == client->out.length)
		buf_truncate(&client->out, client->sent = 0);
	return written >= 0 || written == -EAGAIN;
}

/* Returns false once the client is done with. */
static bool attend(struct client *client, short events)
{
	struct wire_frame frame;
	int err = 0;

	if ((events & (POLLERR | POLLHUP)) || (client->is_caller && keeper.from_caller < 0))
		return false;
	if (events & POLLIN) {
		const ssize_t got = wire_fill(&client->inbox, client->fd);

		if (got <= 0 && got != -EAGAIN)
			return false;
	}
	if (client->input.left > 0)
		feed_input(client);
	while (flush(client)) {
		if (!may_ask(client) || keeper.stage != RUNNING ||
		    (err = wire_take(&client->inbox, &frame)) < 0)
			return err != -EBADMSG;
		serve_request(client, &frame);
	}
	return false;
}

/* After the end, a client stays only for what it is owed. */
static void drop_finished(void)
{
	for (size_t i = keeper.count; i-- > 0;) {
		struct client *client = &keeper.clients[i];

		if (client->fd >= 0 && (keeper.stage != REPORTED || client->out.length > 0))
			continue;
		close_fd(&client->fd);
		buf_free(&client->inbox.data);
		buf_free(&client->out);
		*client = keeper.clients[--keeper.count];
	}
}

enum {
	SLOT_OUTPUTS,
	SLOT_INPUT = 2,
	SLOT_LISTENER,
	SLOT_CALLER,
	SLOT_CLIENTS
};

static void wait_for_work(struct pollfd *slots)
{
	const int64_t left = MAX(keeper.command.deadline - monotonic_ns(), 0);
	const struct timespec timeout = { left / NS_PER_SEC, left % NS_PER_SEC };
	bool is_behind = false, has_input = false;
	sigset_t none;

	for_each_client(client) {
		slots[SLOT_CLIENTS + (client - keeper.clients)] = (struct pollfd){
			.fd = client->fd,
			.events = (short)(client->out.length ? POLLOUT
					  : may_ask(client)  ? POLLIN
							     : 0),
		};
		is_behind |= client->attached && client->out.length > 0;
		has_input |= client->input.left > 0;
	}
	for (size_t i = 0; i < ARRAY_SIZE(keeper.command.outputs); i++)
		slots[SLOT_OUTPUTS + i] =
			(struct pollfd){ is_behind ? -1 : keeper.command.outputs[i], POLLIN, 0 };
	slots[SLOT_INPUT] = (struct pollfd){ has_input ? keeper.command.input : -1, POLLOUT, 0 };
	slots[SLOT_LISTENER] =
		(struct pollfd){ keeper.count < MAX_CLIENTS ? keeper.listener : -1, POLLIN, 0 };
	slots[SLOT_CALLER] = (struct pollfd){ keeper.from_caller, POLLIN, 0 };
	sigemptyset(&none);
	(void)ppoll(slots, SLOT_CLIENTS + keeper.count,
		    keeper.command.deadline == NEVER ? NULL : &timeout, &none);
}

static void step(void)
{
	struct pollfd slots[SLOT_CLIENTS + MAX_CLIENTS];

	wait_for_work(slots);
	if (slots[SLOT_CALLER].revents)
		close_fd(&keeper.from_caller);
	/* First, so that output goes to the backlog rather than to one who has left. */
	for_each_client(client) {
		if (!attend(client, slots[SLOT_CLIENTS + (client - keeper.clients)].revents))
			close_fd(&client->fd);
	}
	for (size_t i = 0; i < ARRAY_SIZE(keeper.command.outputs); i++) {
		if (slots[SLOT_OUTPUTS + i].revents)
			(void)read_output(i);
	}
	follow_command();
	if (slots[SLOT_LISTENER].revents && keeper.listener >= 0)
		keeper.clients[keeper.count++] =
			(struct client){ .fd = keeper_accept(keeper.listener, SOCK_NONBLOCK) };
	drop_finished();
}

/* It is only to end the wait. */
static void on_child(int signal)
{
}

void keep(const struct command *command, int listener, int from_caller, int to_caller)
{
	keeper.command = *command;
	keeper.listener = listener;
	keeper.from_caller = from_caller;
	(void)signal(SIGCHLD, on_child);
	(void)fcntl(to_caller, F_SETFL, O_NONBLOCK);
	keeper.clients[keeper.count] = (struct client){ .fd = to_caller, .is_caller = true };
	attach(&keeper.clients[keeper.count++]);
	while (keeper.stage != REPORTED || keeper.count > 0 || has_outputs())
		step();
}
