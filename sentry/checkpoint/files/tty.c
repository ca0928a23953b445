#include "sentry/checkpoint/files/tty.h"

#include <fcntl.h>
#include <poll.h>

/* The line discipline's buffer. More waits in the driver, and is processed when there is room. */
#define DISCIPLINE_BYTES 4095

/* The driver's buffers are made for writes between these sizes, and hold twice as much. */
#define SMALLEST_STEP ((size_t)256)
#define LARGEST_STEP ((size_t)1792)

/* A kernel thread moves data from one end to the other. */
#define PATIENCE_NS (3 * NS_PER_SEC)

#define QUOTE '\026'
#define END_OF_FILE '\004'
#define DISABLED '\0'

void tty_data_free(struct tty_data *data)
{
	buf_free(&data->lines);
	buf_free(&data->rest);
	buf_free(&data->output);
}

void tty_put_termios(struct buf *fields, const struct termios2 *termios)
{
	buf_put_u32(fields, termios->c_iflag);
	buf_put_u32(fields, termios->c_oflag);
	buf_put_u32(fields, termios->c_cflag);
	buf_put_u32(fields, termios->c_lflag);
	buf_put_u32(fields, termios->c_ispeed);
	buf_put_u32(fields, termios->c_ospeed);
	buf_append(fields, termios->c_cc, sizeof(termios->c_cc));
}

struct termios2 tty_take_termios(struct reader *fields)
{
	struct termios2 termios = { .c_iflag = reader_u32(fields) };

	termios.c_oflag = reader_u32(fields);
	termios.c_cflag = reader_u32(fields);
	termios.c_lflag = reader_u32(fields);
	termios.c_ispeed = reader_u32(fields);
	termios.c_ospeed = reader_u32(fields);

	const void *characters = reader_bytes(fields, sizeof(termios.c_cc));
	if (characters)
		memcpy(termios.c_cc, characters, sizeof(termios.c_cc));
	return termios;
}

/* Finding nothing to read, the host first waits for what is on its way. */
static bool is_ready(int fd, short event)
{
	struct pollfd slot = { .fd = fd, .events = event };

	return poll(&slot, 1, 0) == 1 && slot.revents & event;
}

/* Nothing announces that thread's progress. Returns false once it is too late. */
static bool wait_briefly(int64_t deadline)
{
	return monotonic_ns() < deadline && poll(NULL, 0, 1) <= 0;
}

/* With `lines`, each read is kept apart: an empty one is an end of file. */
static void read_out(int fd, struct buf *out, bool lines)
{
	char data[DISCIPLINE_BYTES + 1];

	while (is_ready(fd, POLLIN)) {
		const ssize_t got = read(fd, data, sizeof(data));

		if (got < 0 || (got == 0 && !lines))
			return;
		if (lines)
			buf_put_u32(out, (uint32_t)got);
		buf_append(out, data, (size_t)got);
	}
}

static bool is_canonical(const struct termios2 *termios)
{
	return (termios->c_lflag & (ICANON | EXTPROC)) == ICANON;
}

static int drain(int master, int slave, const struct termios2 *termios, struct tty_data *data)
{
	struct termios2 raw = *termios;

	if (is_canonical(termios))
		read_out(slave, &data->lines, true);
	raw.c_lflag &= ~(tcflag_t)ICANON;
	raw.c_cc[VMIN] = 1;
	raw.c_cc[VTIME] = 0;
	if (ioctl(slave, TCSETS2, &raw) < 0)
		return last_error();
	read_out(slave, &data->rest, false);
	/* Last, since input that had waited for room may have been echoed. */
	read_out(master, &data->output, false);
	data->stopped = !is_ready(slave, POLLOUT);
	return 0;
}

/*
 * How much the driver holds depends on the sizes of the writes. These fill its buffers without
 * gaps, and end with the largest, which may exceed its limit. So all that it has held fits again.
 */
static size_t next_step(size_t at, size_t length)
{
	const size_t left = length - at, last_buffer = 2 * LARGEST_STEP;

	if (at < DISCIPLINE_BYTES)
		return MIN(MIN(left, SMALLEST_STEP), DISCIPLINE_BYTES - at);
	return left > last_buffer ? MIN(left - last_buffer, SMALLEST_STEP)
				  : MIN(left, LARGEST_STEP);
}

static int write_in(int fd, const struct buf *data)
{
	const int64_t deadline = monotonic_ns() + PATIENCE_NS;

	for (size_t at = 0; at < data->length;) {
		const long put =
			check_long(write(fd, data->data + at, next_step(at, data->length)));

		if (put > 0)
			at += (size_t)put;
		else if (put != -EAGAIN || !wait_briefly(deadline))
			return -ENOBUFS;
	}
	return 0;
}

static void quote(struct buf *typed, const char *text, size_t length)
{
	for (size_t i = 0; i < length; i++) {
		if (text[i] == QUOTE || text[i] == END_OF_FILE || text[i] == '\n')
			buf_append(typed, &(char){ QUOTE }, 1);
		buf_append(typed, &text[i], 1);
	}
}

/* What to type for these lines. Returns how many bytes the slave can then read. */
static size_t type_lines(struct buf *typed, const struct tty_data *data)
{
	size_t total = 0;

	for (struct reader lines = reader_of(data->lines.data, data->lines.length); lines.left;) {
		const size_t length = reader_u32(&lines);
		const char *line = reader_bytes(&lines, length);

		if (!line)
			break;

		const bool ended = length > 0 && line[length - 1] == '\n';
		const char end = ended ? '\n' : END_OF_FILE;

		quote(typed, line, length - ended);
		buf_append(typed, &end, 1);
		total += length;
	}
	quote(typed, data->rest.data, data->rest.length);
	return total;
}

/* The settings must not change back before the host has processed what was typed. */
static int await_input(int slave, size_t size)
{
	const int64_t deadline = monotonic_ns() + PATIENCE_NS;
	int arrived = 0;

	(void)is_ready(slave, POLLIN);
	while (ioctl(slave, FIONREAD, &arrived) == 0 && (size_t)arrived < size) {
		if (!wait_briefly(deadline))
			return -ETIME;
	}
	return 0;
}

static int refill(int master, int slave, const struct termios2 *termios,
		  const struct tty_data *data)
{
	const bool canonical = is_canonical(termios);
	const tcflag_t modes =
		canonical ? ICANON | IEXTEN : (termios->c_lflag & (ICANON | EXTPROC));
	struct termios2 plain = { .c_cflag = termios->c_cflag,
				  .c_ispeed = termios->c_ispeed,
				  .c_ospeed = termios->c_ospeed,
				  .c_lflag = modes,
				  .c_cc = { [VEOF] = END_OF_FILE, [VLNEXT] = QUOTE, [VMIN] = 1 } };
	autobuf struct buf typed = { 0 };
	const size_t readable = canonical ? type_lines(&typed, data) : data->rest.length;

	if (ioctl(slave, TCSETS2, &plain) < 0)
		return last_error();
	/* This starts it, however it was stopped. */
	if (data->stopped && (ioctl(slave, TCXONC, TCOOFF) < 0 || ioctl(slave, TCXONC, TCOON) < 0))
		return last_error();

	const int output_err = write_in(slave, &data->output);
	int err = write_in(master, canonical ? &typed : &data->rest);

	/* Of more lines than fit, it cannot be told how many will show. */
	if (err == 0)
		err = await_input(
			slave,
			MIN(readable, typed.length > DISCIPLINE_BYTES ? 1 : DISCIPLINE_BYTES));
	return output_err < 0 ? output_err : err;
}

/* Either way of stopping it has its own way to start it again, and ^S is the likelier. */
static void stop(int master, int slave, const struct termios2 *termios)
{
	if (termios->c_iflag & IXON && termios->c_cc[VSTOP] != DISABLED &&
	    write(master, &termios->c_cc[VSTOP], 1) == 1)
		(void)is_ready(slave, POLLIN);
	else
		(void)ioctl(slave, TCXONC, TCOOFF);
}

/* Ends that do not block for a while, and what to put back afterwards. */
struct loan {
	int master, slave;
	int master_flags, slave_flags;
	struct termios2 termios;
};

static int borrow(struct loan *loan)
{
	loan->master_flags = fcntl(loan->master, F_GETFL);
	loan->slave_flags = fcntl(loan->slave, F_GETFL);
	if (ioctl(loan->slave, TCGETS2, &loan->termios) < 0)
		return last_error();
	(void)fcntl(loan->master, F_SETFL, loan->master_flags | O_NONBLOCK);
	(void)fcntl(loan->slave, F_SETFL, loan->slave_flags | O_NONBLOCK);
	return 0;
}

static void give_back(const struct loan *loan, bool stopped)
{
	(void)ioctl(loan->slave, TCSETS2, &loan->termios);
	if (stopped)
		stop(loan->master, loan->slave, &loan->termios);
	(void)fcntl(loan->master, F_SETFL, loan->master_flags);
	(void)fcntl(loan->slave, F_SETFL, loan->slave_flags);
}

int tty_drain(int master, int slave, struct tty_data *data)
{
	struct loan loan = { .master = master, .slave = slave };
	int err = borrow(&loan);

	if (err < 0)
		return err;
	err = drain(master, slave, &loan.termios, data);
	give_back(&loan, false);
	return err;
}

int tty_refill(int master, int slave, const struct tty_data *data)
{
	struct loan loan = { .master = master, .slave = slave };

	if (!data->lines.length && !data->rest.length && !data->output.length && !data->stopped)
		return 0;

	int err = borrow(&loan);
	if (err < 0)
		return err;
	err = refill(master, slave, &loan.termios, data);
	give_back(&loan, data->stopped);
	return err;
}
