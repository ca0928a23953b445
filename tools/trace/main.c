/*
 * runsbx-trace SOCKET TRACE INCIDENTS: takes three descriptors, and prints what a sentry says on
 * the first (platform/observation.h). It writes at its reader's pace, and so sets the guests'.
 * Its exit status is the errno of a write that failed, or 0.
 */
#include <poll.h>
#include <signal.h>
#include <termios.h>

#include "platform/observation.h"
#include "platform/packet.h"
#include "tools/runsbx/message.h"
#include "tools/trace/unwinder.h"

struct output {
	int fd, error;
};

/* While a command has the terminal it is raw, and a newline alone would not start a line. */
static bool needs_carriage_returns(int fd)
{
	struct termios modes;

	return tcgetattr(fd, &modes) == 0 && (~modes.c_oflag & (OPOST | ONLCR));
}

static void emit(struct output *output, const struct buf *text)
{
	autobuf struct buf raw = { 0 };

	if (output->error || !text->length)
		return;
	if (needs_carriage_returns(output->fd)) {
		for (size_t i = 0; i < text->length; i++) {
			if (text->data[i] == '\n')
				buf_append(&raw, "\r", 1);
			buf_append(&raw, text->data + i, 1);
		}
		text = &raw;
	}
	output->error = MIN(write_waiting(output->fd, text), 0);
}

/* The sentry quotes what guests wrote, but is not relied on to. */
static void print_trace(struct output *output, struct reader packet)
{
	autobuf struct buf text = { 0 };

	buf_append(&text, packet.next, packet.left);
	for (size_t i = 0; i < text.length; i++) {
		if ((text.data[i] < ' ' || text.data[i] > '~') && text.data[i] != '\n')
			text.data[i] = '?';
	}
	emit(output, &text);
}

static void print_incident(struct output *output, struct reader packet, const int *fds,
			   size_t fd_count, bool is_fault)
{
	const char *heading = reader_string(&packet);
	const char *flag = reader_string(&packet);
	const char *value = reader_string(&packet);
	autobuf struct buf line = { 0 };
	autobuf struct buf frames = { 0 };
	autobuf struct buf text = { 0 };

	if (packet.failed)
		return;
	buf_printf(&line, "runsbx: %s", heading);
	if (flag[0])
		buf_printf(&line, "; %s%s", flag, value[0] ? " " : "");
	if (flag[0] && value[0])
		append_shell_word(&line, value);
	buf_printf(&line, "%s", flag[0] ? " would allow it" : "");
	append_escaped(&text, line.data);
	buf_printf(&text, "\n");

	if (packet.left)
		unwind_confined(&frames, packet, fds, fd_count, is_fault);
	for (char *rest = frames.data, *frame; (frame = strsep(&rest, "\n")) && frame[0];) {
		buf_printf(&text, "    ");
		append_escaped(&text, frame);
		buf_printf(&text, "\n");
	}
	emit(output, &text);
}

static void print_all(int socket, struct output *trace, struct output *incidents)
{
	static char bytes[OBSERVATION_MAX_SIZE];

	/* Once nobody reads, the guests need not be watched. */
	while (!trace->error || !incidents->error) {
		int fds[PACKET_MAX_FDS];
		uint32_t fd_count;
		const ssize_t size = packet_receive(socket, (struct iovec){ bytes, sizeof(bytes) },
						    fds, &fd_count);

		if (size == -EAGAIN)
			(void)poll(&(struct pollfd){ .fd = socket, .events = POLLIN }, 1, -1);
		if (size == -EAGAIN || size == -EMFILE)
			continue;
		if (size < 0)
			return;

		struct reader packet = reader_of(bytes, (size_t)size);
		const uint32_t type = reader_u32(&packet);

		if (type == OBSERVATION_TRACE)
			print_trace(trace, packet);
		else
			print_incident(incidents, packet, fds, fd_count, type == OBSERVATION_FAULT);
		while (fd_count > 0)
			close(fds[--fd_count]);
	}
}

/* An output that is given as -1 is unused. */
static struct output output_of(const char *argument)
{
	const int fd = parse_index(argument);

	return (struct output){ fd, fd < 0 ? -EPIPE : 0 };
}

int main(int argc, char **argv)
{
	/* These are for runsbx and the command, whose last calls are still to be shown. */
	static const int ignored[] = { SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
				       SIGUSR2, SIGPIPE, SIGXFSZ, SIGTTOU };

	if (argc != 4 || parse_index(argv[1]) < 0)
		fatal("this program is started by runsbx; run that instead");

	struct output trace = output_of(argv[2]), incidents = output_of(argv[3]);

	for (size_t i = 0; i < ARRAY_SIZE(ignored); i++)
		(void)signal(ignored[i], SIG_IGN);
	(void)signal(SIGCHLD, SIG_DFL);
	/* Whoever reads runsbx's streams must not wait for this process to let go of them. */
	close_range(STDIN_FILENO, STDERR_FILENO, 0);
	print_all(parse_index(argv[1]), &trace, &incidents);
	return trace.error == -EPIPE ? 0 : -trace.error;
}
