/* kept_terminals [CASE...]: ptys across a checkpoint. See kept.h. */
#include "test/guest/programs/kept_file.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>

struct pty {
	int master, slave;
	char name[32];
};

static struct pty open_master(void)
{
	struct pty pty = { .master = MUST_FD(posix_openpt(O_RDWR | O_NOCTTY)), .slave = -1 };

	MUST(unlockpt(pty.master));
	SAME(ptsname_r(pty.master, pty.name, sizeof(pty.name)), 0);
	return pty;
}

static struct pty open_pty(void)
{
	struct pty pty = open_master();

	pty.slave = MUST_FD(open(pty.name, O_RDWR | O_NOCTTY));
	return pty;
}

static struct termios settings_of(int fd)
{
	struct termios settings = { 0 };

	MUST(tcgetattr(fd, &settings));
	return settings;
}

static void make_raw(int fd)
{
	struct termios settings = settings_of(fd);

	cfmakeraw(&settings);
	MUST(tcsetattr(fd, TCSANOW, &settings));
}

/* The host delivers it in pieces. */
static void expect_stream(int fd, const char *text)
{
	for (char byte; *text; text++) {
		SAME(read(fd, &byte, 1), 1);
		SAME(byte, *text);
	}
	SAME(readiness(fd, 0), 0);
}

static void settings_and_name(void)
{
	const struct pty pty = open_pty();
	struct winsize size = { 31, 101, 3, 4 };
	struct termios before = settings_of(pty.slave);
	char name[32];

	before.c_lflag &= ~(tcflag_t)ECHO;
	before.c_cc[VINTR] = 'q';
	MUST(tcsetattr(pty.slave, TCSANOW, &before));
	MUST(ioctl(pty.master, TIOCSWINSZ, &size));
	MUST(fchmod(pty.slave, 0600));
	before = settings_of(pty.slave);
	rest();

	const struct termios after = settings_of(pty.slave);

	SAME(after.c_lflag == before.c_lflag && after.c_iflag == before.c_iflag, true);
	SAME(memcmp(after.c_cc, before.c_cc, sizeof(after.c_cc)), 0);
	MUST(ioctl(pty.slave, TIOCGWINSZ, memset(&size, 0, sizeof(size))));
	SAME(size.ws_row * 1000 + size.ws_col, 31101);
	SAME(status_of(pty.slave).st_mode & ALLPERMS, 0600);
	SAME(ptsname_r(pty.master, name, sizeof(name)) == 0 && streq(name, pty.name), true);
	SAME(ttyname_r(pty.slave, name, sizeof(name)) == 0 && streq(name, pty.name), true);
	PUT(MUST_FD(open(pty.name, O_WRONLY | O_NOCTTY)), "by name");
	expect_stream(pty.master, "by name");
	SAME(streq(open_pty().name, pty.name), false);
	close(pty.master);
	SAME(readiness(pty.slave, PATIENCE_MS) & POLLHUP, POLLHUP);
}

static void typed_lines(void)
{
	const struct pty pty = open_pty();

	/* A line, one that ^D ends, an end of file, a quoted ^C, and a line that is being typed. */
	PUT(pty.master, "one\rtwo\004\004\026\003\rhalf");
	expect_stream(pty.master, "one\r\ntwo^\b^C\r\nhalf");
	PUT(pty.slave, "out\n");
	rest();
	expect_stream(pty.master, "out\r\n");
	GETS(pty.slave, "one\n");
	GETS(pty.slave, "two");
	GETS(pty.slave, "");
	GETS(pty.slave, "\003\n");
	SAME(readiness(pty.slave, 0), 0);
	PUT(pty.master, "\177t\r");
	GETS(pty.slave, "halt\n");
}

static void more_lines_than_fit(void)
{
	const struct pty pty = open_pty();
	struct termios settings = settings_of(pty.slave);
	const int count = 1000;

	settings.c_lflag &= ~(tcflag_t)ECHO;
	MUST(tcsetattr(pty.slave, TCSANOW, &settings));
	for (int i = 0; i < count; i++)
		PUT(pty.master, "a line\r");
	rest();
	for (int i = 0; i < count; i++)
		GETS(pty.slave, "a line\n");
	SAME(readiness(pty.slave, 0), 0);
}

/* Returns how much fitted, of bytes that count up. */
static long fill(int fd, size_t step)
{
	unsigned char data[PAGE];
	long total = 0;

	MUST(fcntl(fd, F_SETFL, O_NONBLOCK));
	for (int stalls = 0; stalls < 3;) {
		for (size_t i = 0; i < step; i++)
			data[i] = (unsigned char)((total + (long)i) % 251);

		const long put = write(fd, data, step);
		if (put < 0)
			stalls += usleep(1000) + 1;
		total += MAX(put, 0);
	}
	return total;
}

static void expect_filling(int fd, long total)
{
	unsigned char data[PAGE];

	for (long at = 0; at < total;) {
		SAME(readiness(fd, PATIENCE_MS), POLLIN);
		for (long i = 0, got = MUST(read(fd, data, sizeof(data))); i < got; i++)
			SAME(data[i], at++ % 251);
	}
	SAME(readiness(fd, 0), 0);
}

static void full_in_both_directions(void)
{
	static const size_t steps[] = { 1, 100, 1500, PAGE };
	struct pty ptys[ARRAY_SIZE(steps)];
	long in[ARRAY_SIZE(steps)], out[ARRAY_SIZE(steps)];

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		ptys[i] = open_pty();
		make_raw(ptys[i].slave);
		in[i] = fill(ptys[i].master, steps[i]);
		out[i] = fill(ptys[i].slave, steps[i]);
	}
	rest();
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		expect_filling(ptys[i].slave, in[i]);
		expect_filling(ptys[i].master, out[i]);
	}
}

static void missing_ends(void)
{
	const struct pty orphan = open_pty(), left = open_pty(), fresh = open_master();
	char byte;

	close(orphan.master);
	PUT(left.slave, "bye");
	close(left.slave);
	rest();
	SAME(read(orphan.slave, &byte, 1), 0);
	FAILS(write(orphan.slave, "x", 1), EIO);
	SAME(read(left.master, &byte, 1) == 1 && byte == 'b', true);
	SAME(readiness(left.master, 0), POLLIN | POLLHUP);
	SAME(readiness(fresh.master, 0), 0);
	PUT(MUST_FD(open(fresh.name, O_RDWR | O_NOCTTY)), "hello");
	expect_stream(fresh.master, "hello");
}

static void stopped_and_in_packets(void)
{
	const struct pty pty = open_pty(), packets = open_pty();

	MUST(ioctl(packets.master, TIOCPKT, &(int){ 1 }));
	PUT(packets.slave, "data");
	PUT(pty.slave, "early");
	PUT(pty.master, "\023");
	SAME(readiness(pty.slave, 0), 0);
	MUST(fcntl(pty.slave, F_SETFL, O_NONBLOCK));
	rest();
	GETS(packets.master, "\0data");
	expect_stream(pty.master, "early");
	FAILS(write(pty.slave, "x", 1), EAGAIN);
	PUT(pty.master, "\021");
	MUST(fcntl(pty.slave, F_SETFL, 0));
	PUT(pty.slave, "late");
	expect_stream(pty.master, "late");
}

static _Noreturn void run_in_foreground(const struct pty *pty, struct cue cue)
{
	MUST(setpgid(0, 0));
	MUST(tcsetpgrp(pty->slave, getpid()));
	rest();
	SAME(tcgetpgrp(MUST_FD(open("/dev/tty", O_RDWR))), getpid());
	cue_give(cue);
	pause();
	_exit(1);
}

static void controlling_terminal(void)
{
	const struct pty pty = open_pty();
	const struct cue cue = cue_new();
	int status;

	MUST(setsid());
	MUST(signal(SIGTTOU, SIG_IGN) != SIG_ERR && signal(SIGHUP, SIG_IGN) != SIG_ERR);
	MUST(signal(SIGINT, SIG_DFL) != SIG_ERR);

	const pid_t early = (pid_t)MUST(fork());
	if (early == 0) {
		rest();
		FAILS(open("/dev/tty", O_RDWR), ENXIO);
		_exit(0);
	}
	MUST(ioctl(pty.slave, TIOCSCTTY, 0));

	const pid_t job = (pid_t)MUST(fork());
	if (job == 0)
		run_in_foreground(&pty, cue);
	close(cue.ends[1]);
	rest();
	reap(early);
	cue_await(cue);
	SAME(tcgetsid(pty.master), getpid());
	PUT(pty.master, "\003");
	SAME(waitpid(job, &status, 0), job);
	SAME(status, SIGINT);
}

int main(int argc, char **argv)
{
	static const struct kept_case cases[] = {
		CASE(settings_and_name),       CASE(typed_lines),  CASE(more_lines_than_fit),
		CASE(full_in_both_directions), CASE(missing_ends), CASE(stopped_and_in_packets),
		CASE(controlling_terminal),
	};

	return run_cases(cases, ARRAY_SIZE(cases), argv + 1);
}
