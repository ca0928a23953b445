#include "tools/runsbx/streams.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "tools/runsbx/audit_io.h"
#include "tools/runsbx/detach.h"
#include "tools/runsbx/message.h"

static const char *const stream_names[STANDARD_STREAMS] = {
	"standard input",
	"standard output",
	"standard error",
};

/* One of the caller's standard streams. */
struct source {
	bool open, readable, writable;
	struct stat stat;
	unsigned int terminal; /* the device behind it, also if opened as /dev/tty; or 0 */
};

static bool is_null_device(const struct stat *stat)
{
	return S_ISCHR(stat->st_mode) && stat->st_rdev == makedev(1, 3);
}

static void inspect(int fd, struct source *source)
{
	int flags = fcntl(fd, F_GETFL);

	*source = (struct source){ .open = flags >= 0 };
	if (!source->open || fstat(fd, &source->stat) < 0 || (flags & O_PATH))
		return;
	source->readable = (flags & O_ACCMODE) == O_RDONLY || (flags & O_ACCMODE) == O_RDWR;
	source->writable = (flags & O_ACCMODE) == O_WRONLY || (flags & O_ACCMODE) == O_RDWR;
	if (S_ISCHR(source->stat.st_mode) && !is_null_device(&source->stat) && isatty(fd))
		(void)ioctl(fd, TIOCGDEV, &source->terminal);
}

static void give(struct streams *streams, int number, int fd)
{
	streams->fds[streams->count] = fd;
	streams->numbers[streams->count++] = number;
}

static int give_passed(struct streams *streams, int fd, struct buf *why)
{
	struct stat stat;

	if (fstat(fd, &stat) < 0)
		return explain(why, -EBADF,
			       "--pass-fd %d: that descriptor is not open; open a pipe on it", fd);
	if (!S_ISFIFO(stat.st_mode) || (fcntl(fd, F_GETFL) & O_PATH))
		return explain(why, -EINVAL,
			       "--pass-fd %d: only pipes can be passed; copy the data through one",
			       fd);
	give(streams, fd, fd);
	return 0;
}

/* Plugs closed standard descriptors too, or what runsbx opens next would be taken for them. */
static int open_null(struct streams *streams)
{
	for (;;) {
		int fd = check(open("/dev/null", O_RDWR | O_CLOEXEC));

		if (fd < 0)
			return fd;
		if (fd >= STANDARD_STREAMS) {
			streams->null_fd = fd;
			return 0;
		}
		(void)fcntl(fd, F_SETFD, 0);
	}
}

static int give_pipe(struct streams *streams, int number, const struct source *source)
{
	struct piped_stream *piped = &streams->piped[number];
	const bool input = number == STDIN_FILENO;
	const mode_t mode = source->stat.st_mode;
	struct port theirs = { number, PORT_BLOCKING };
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return last_error();
	piped->our_end = ends[input ? 1 : 0];
	piped->guest_end = ends[input ? 0 : 1];
	if (fcntl(piped->our_end, F_SETFL, O_NONBLOCK) < 0)
		return last_error();
	if (S_ISREG(mode) || S_ISSOCK(mode))
		theirs.kind = S_ISREG(mode) ? PORT_PROMPT : PORT_SOCKET;

	const struct port ours = { piped->our_end, PORT_PROMPT };
	piped->pump =
		input ? pump_between(theirs, ours, number) : pump_between(ours, theirs, number);
	give(streams, number, piped->guest_end);
	return 0;
}

static int reopen_input(void)
{
	autoclose int fd = check(open("/proc/self/fd/0", O_RDONLY | O_CLOEXEC));

	if (fd < 0)
		return fd;
	if (lseek(fd, lseek(STDIN_FILENO, 0, SEEK_CUR), SEEK_SET) < 0)
		return last_error();
	return take_fd(&fd);
}

static int give_input(struct streams *streams, const struct source *source)
{
	if (!S_ISREG(source->stat.st_mode) || audit_io_is_on())
		return give_pipe(streams, STDIN_FILENO, source);
	if (!source->writable) {
		give(streams, STDIN_FILENO, STDIN_FILENO);
		return 0;
	}
	/* Unlike a pipe, this can seek, and takes no more than the command reads. */
	streams->reopened_input = reopen_input();
	if (streams->reopened_input < 0)
		return give_pipe(streams, STDIN_FILENO, source);
	give(streams, STDIN_FILENO, streams->reopened_input);
	return 0;
}

static int give_output(struct streams *streams, int number, const struct source *sources)
{
	const struct stat *out = &sources[STDOUT_FILENO].stat, *own = &sources[number].stat;
	const int shared = streams->piped[STDOUT_FILENO].guest_end;

	/* Two pipes into one file would lose the order of the writes. */
	if (shared >= 0 && out->st_dev == own->st_dev && out->st_ino == own->st_ino) {
		give(streams, number, shared);
		return 0;
	}
	return give_pipe(streams, number, &sources[number]);
}

static bool is_usable(int number, const struct source *source)
{
	return number == STDIN_FILENO ? source->readable : source->writable;
}

/* Opens a pty for the first terminal among the streams, and returns that device in `*device`. */
static int open_terminal(struct streams *streams, const struct source *sources,
			 const bool *detached, unsigned int *device)
{
	struct terminal_use use = { .keyboard = -1,
				    .screen = -1,
				    .allowance = &streams->allowance };

	for (int number = 0; number < STANDARD_STREAMS; number++) {
		const struct source *source = &sources[number];

		if (detached[number] || !source->terminal || !is_usable(number, source))
			continue;
		if (!*device) {
			*device = source->terminal;
			streams->terminal_number = number;
		}
		if (source->terminal != *device)
			continue;
		if (use.keyboard < 0 && source->readable && !detached[STDIN_FILENO])
			use.keyboard = number;
		if (use.screen < 0 && source->writable)
			use.screen = number;
		use.is_stdin |= number == STDIN_FILENO;
		use.is_stdout |= number == STDOUT_FILENO;
	}
	return *device ? terminal_open(&use, &streams->terminal) : 0;
}

static int give_standard(struct streams *streams, int number, const struct source *sources,
			 unsigned int terminal)
{
	const struct source *source = &sources[number];
	/* A process in the background would keep the caller waiting for the end of its pipe. */
	const bool relayed =
		audit_io_is_on() ||
		(number != STDIN_FILENO &&
		 (streams->counted || (streams->entering && S_ISFIFO(source->stat.st_mode))));

	/* What is closed, or open the wrong way round, gives the guest EBADF, as it would outside.
	 */
	if (!source->open || !(source->readable || source->writable))
		return 0;
	if (!relayed && (S_ISFIFO(source->stat.st_mode) || is_null_device(&source->stat)))
		give(streams, number, number);
	else if (!is_usable(number, source))
		return 0;
	else if (terminal && source->terminal == terminal)
		give(streams, number, terminal_guest_fd(streams->terminal));
	else if (number == STDIN_FILENO)
		return give_input(streams, source);
	else
		return give_output(streams, number, sources);
	return 0;
}

static int give_all_standard(struct streams *streams, const struct source *sources,
			     const bool *detached, struct buf *why)
{
	unsigned int terminal = 0;
	int err = open_terminal(streams, sources, detached, &terminal);

	if (err < 0)
		return explain(
			why, err,
			"cannot open a private terminal: %s; mount /dev/pts, or redirect the "
			"standard streams",
			strerror(-err));
	for (int number = 0; number < STANDARD_STREAMS; number++) {
		if (detached[number])
			give(streams, number, streams->null_fd);
		else if (S_ISDIR(sources[number].stat.st_mode))
			return explain(why, -EISDIR,
				       "%s is a folder; redirect it to a file or a pipe",
				       stream_names[number]);
		else
			err = give_standard(streams, number, sources, terminal);
		if (err < 0)
			return explain(why, err, "cannot make a pipe for %s: %s; raise ulimit -n",
				       stream_names[number], strerror(-err));
	}
	return 0;
}

int streams_open(struct streams *streams, const struct options *options, enum streams_use use,
		 struct buf *why)
{
	struct source sources[STANDARD_STREAMS];
	bool detached[STANDARD_STREAMS];
	int err = 0;

	*streams = (struct streams){ .terminal_number = -1, .null_fd = -1, .reopened_input = -1 };
	streams->entering = use == STREAMS_ENTERING;
	streams->counted = options->max_output > 0;
	streams->allowance.left = streams->counted ? options->max_output : UINT64_MAX;
	for (int number = 0; number < STANDARD_STREAMS; number++) {
		streams->piped[number] = (struct piped_stream){
			.our_end = -1, .guest_end = -1, .kept_end = -1, .left = SIZE_MAX
		};
		inspect(number, &sources[number]);
		detached[number] = options->detached[number] || use == STREAMS_UNUSED ||
				   (options->detach && !detach_keeps(number));
	}
	for (size_t i = 0; i < options->passed_fd_count && err == 0; i++)
		err = give_passed(streams, options->passed_fds[i], why);
	if (err < 0)
		return err;
	err = open_null(streams);
	if (err < 0)
		return explain(why, err, "cannot open /dev/null: %s; runsbx needs that device",
			       strerror(-err));
	return give_all_standard(streams, sources, detached, why);
}

/* Standard error stays, for runsbx's own words. */
static void let_go(const struct streams *streams, int fd)
{
	if (fd > STDERR_FILENO)
		close(fd);
	else if (fd < STDERR_FILENO)
		(void)dup2(streams->null_fd, fd);
}

void streams_handed_over(struct streams *streams)
{
	for (uint32_t i = 0; i < streams->count; i++) {
		/* Only the caller's own descriptors have one number here and there. */
		if (streams->fds[i] == streams->numbers[i])
			let_go(streams, streams->fds[i]);
	}
	streams->count = 0;
	for (int number = 0; number < STANDARD_STREAMS; number++)
		close_fd(&streams->piped[number].guest_end);
}

/* Closing our end is how the guest learns of it: as the end of its input, or as EPIPE. */
static void stop(struct streams *streams, int number, int err)
{
	struct piped_stream *piped = &streams->piped[number];

	if (err != -EPIPE && err != -ECONNRESET)
		piped->error = err;
	close_fd(&piped->our_end);
	let_go(streams, number);
}

/* Moves one buffer at most. Returns false if there was nothing to read. */
static bool move_some(struct streams *streams, int number)
{
	struct piped_stream *piped = &streams->piped[number];
	struct pump *pump = &piped->pump;

	if (pump_is_empty(pump) && piped->left == 0) {
		piped->kept_end = take_fd(&piped->our_end);
		return true;
	}
	if (pump_is_empty(pump)) {
		ssize_t got = pump_fill(pump, MIN(piped->left, PUMP_CAPACITY));

		if (got == -EAGAIN)
			return false;
		if (got <= 0) {
			stop(streams, number, (int)got);
			return true;
		}
		piped->left -= (size_t)got;
		if (number != STDIN_FILENO)
			pump_charge(pump, &streams->allowance);
	}

	int err = pump_flush(pump);
	if (err < 0)
		stop(streams, number, err);
	return true;
}

int64_t streams_watch(const struct streams *streams, struct pollfd slots[STREAMS_SLOTS])
{
	for (int i = 0; i < STREAMS_SLOTS; i++)
		slots[i] = (struct pollfd){ .fd = -1 };
	for (int number = 0; number < STANDARD_STREAMS; number++, slots += PUMP_SLOTS) {
		if (streams->piped[number].our_end >= 0)
			pump_watch(&streams->piped[number].pump, slots);
	}
	return streams->terminal ? terminal_watch(streams->terminal, slots) : -1;
}

void streams_step(struct streams *streams, const struct pollfd slots[STREAMS_SLOTS])
{
	for (int number = 0; number < STANDARD_STREAMS; number++, slots += PUMP_SLOTS) {
		if (slots[PUMP_TO].revents & (POLLHUP | POLLERR))
			stop(streams, number, -EPIPE);
		else if (slots[PUMP_FROM].revents || slots[PUMP_TO].revents)
			move_some(streams, number);
	}
	if (streams->terminal)
		terminal_step(streams->terminal, slots);
}

/* What is written from now on is not the command's, and may never end. */
static void bound_output(struct streams *streams)
{
	for (int number = STDOUT_FILENO; number < STANDARD_STREAMS; number++) {
		struct piped_stream *piped = &streams->piped[number];
		int held;

		if (piped->our_end >= 0 && ioctl(piped->our_end, FIONREAD, &held) == 0)
			piped->left = (size_t)held;
	}
	if (streams->terminal)
		(void)tcflow(terminal_guest_fd(streams->terminal), TCOOFF);
}

uint32_t streams_still_written(const struct streams *streams, int pipes[STANDARD_STREAMS])
{
	uint32_t count = 0;

	for (int number = STDOUT_FILENO; number < STANDARD_STREAMS; number++) {
		struct pollfd slot = { .fd = streams->piped[number].kept_end };

		/* The one event that needs no asking for is the last writer's leaving. */
		if (slot.fd >= 0 && poll(&slot, 1, 0) == 0)
			pipes[count++] = slot.fd;
	}
	return count;
}

bool streams_drain(struct streams *streams)
{
	if (streams->entering && !streams->draining)
		bound_output(streams);
	streams->draining = true;

	bool remains = streams->terminal && terminal_drain(streams->terminal);

	close_fd(&streams->piped[STDIN_FILENO].our_end);
	for (int number = STDOUT_FILENO; number < STANDARD_STREAMS; number++) {
		const struct piped_stream *piped = &streams->piped[number];

		/* With no writer left alive, an empty pipe is at its end. */
		while (piped->our_end >= 0 && pump_is_empty(&piped->pump)) {
			if (!move_some(streams, number))
				stop(streams, number, 0);
		}
		remains |= piped->our_end >= 0;
	}
	return remains;
}

int streams_check(const struct streams *streams, struct buf *why)
{
	for (int number = 0; number < STANDARD_STREAMS; number++) {
		int err = streams->piped[number].error;

		if (err < 0 && number == STDIN_FILENO)
			return explain(why, err,
				       "cannot read standard input: %s; the command got only part "
				       "of it, so check its source",
				       strerror(-err));
		if (err < 0)
			return explain(
				why, err,
				"cannot write %s: %s; it is incomplete, so make room or send "
				"it elsewhere",
				stream_names[number], strerror(-err));
	}
	return 0;
}

void streams_close(struct streams *streams)
{
	if (streams->terminal)
		terminal_close(take_ptr(&streams->terminal));
	/* The caller's next command reads on from where this one stopped. */
	if (streams->reopened_input >= 0)
		(void)lseek(STDIN_FILENO, lseek(streams->reopened_input, 0, SEEK_CUR), SEEK_SET);
	close_fd(&streams->reopened_input);
	close_fd(&streams->null_fd);
	for (int number = 0; number < STANDARD_STREAMS; number++) {
		close_fd(&streams->piped[number].our_end);
		close_fd(&streams->piped[number].guest_end);
		close_fd(&streams->piped[number].kept_end);
		pump_free(&streams->piped[number].pump);
	}
}
