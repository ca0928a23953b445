/* Pseudo-terminals. */
#include "test/guest/proc.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>
#include <termios.h>

struct pty {
	int master;
	const char *path;
};

static struct pty new_pty(void)
{
	int master = EXPECT_OK(posix_openpt(O_RDWR | O_NOCTTY));

	EXPECT_OK(grantpt(master));
	EXPECT_OK(unlockpt(master));
	EXPECT(ptsname(master));
	return (struct pty){ master, xstrdup(ptsname(master)) };
}

static int open_slave(struct pty pty)
{
	return OPEN(pty.path, O_RDWR | O_NOCTTY);
}

static const char *next_read(int fd)
{
	char text[64];
	ssize_t length = read(fd, text, sizeof(text));

	return length < 0 ? errno_name(errno) : xasprintf("%.*s", (int)length, text);
}

/* Runs `body` as the leader of a new session, which has no terminal yet. */
static pid_t start_session(void (*body)(struct pty pty), struct pty pty)
{
	pid_t child = EXPECT_OK(fork());

	if (child == 0) {
		close(pty.master);
		EXPECT_OK(setsid());
		body(pty);
		_exit(0);
	}
	return child;
}

GUEST_TEST(pty, carries_lines)
{
	struct pty pty = new_pty();
	int slave = open_slave(pty);

	put_text(slave, "out");
	EXPECT_STREQ(next_read(pty.master), "out");
	put_text(pty.master, "in\r");
	EXPECT_STREQ(next_read(slave), "in\n");
}

GUEST_TEST(pty, has_a_name)
{
	struct pty pty = new_pty();
	int slave = open_slave(pty), number = parse_index(strrchr(pty.path, '/') + 1);

	EXPECT_STREQ(ttyname(slave), pty.path);
	EXPECT_STREQ(link_target(fd_path(slave)), pty.path);
	EXPECT(same_file(FSTAT(slave), LSTAT(pty.path)));
	EXPECT_EQ(FSTAT(slave).st_rdev, makedev(136, number));
	EXPECT_EQ(FSTAT(slave).st_uid, geteuid());
	EXPECT_EQ(FSTAT(pty.master).st_rdev, makedev(5, 2));
	EXPECT(strstr(xasprintf(" %s ", listing("/dev/pts")), xasprintf(" %d ", number)));
}

GUEST_TEST(pty, is_locked_at_first)
{
	int master = OPEN("/dev/ptmx", O_RDWR | O_NOCTTY);

	EXPECT_ERRNO(open(ptsname(master), O_RDWR | O_NOCTTY), EIO);
	EXPECT_ERRNO(ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY), EIO);
}

GUEST_TEST(pty, peer)
{
	struct pty first = new_pty(), second = new_pty();
	int slave = EXPECT_OK(ioctl(first.master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC));

	EXPECT_STREQ(ttyname(slave), first.path);
	EXPECT_EQ(fcntl(slave, F_GETFD), FD_CLOEXEC);
	slave = EXPECT_OK(ioctl(second.master, TIOCGPTPEER, O_RDONLY | O_NOCTTY | O_NONBLOCK));
	EXPECT_STREQ(ttyname(slave), second.path);
	EXPECT_EQ(fcntl(slave, F_GETFD), 0);
	EXPECT_EQ(fcntl(slave, F_GETFL) & (O_ACCMODE | O_NONBLOCK), O_RDONLY | O_NONBLOCK);
	EXPECT_ERRNO(ioctl(slave, TIOCGPTPEER, O_RDWR), EIO);
	EXPECT_ERRNO(ioctl(OPEN("file", O_RDONLY), TIOCGPTPEER, O_RDWR), ENOTTY);
	EXPECT_ERRNO(ioctl(CLOSED_FD, TIOCGPTPEER, O_RDWR), EBADF);
}

GUEST_TEST(pty, closing_the_slave_hangs_up)
{
	struct pty pty = new_pty();

	close(open_slave(pty));
	EXPECT_STREQ(next_read(pty.master), "EIO");
	put_text(open_slave(pty), "again");
	EXPECT_STREQ(next_read(pty.master), "again");
}

GUEST_TEST(pty, closing_the_master_hangs_up)
{
	struct pty pty = new_pty();
	struct pollfd slave = { .fd = open_slave(pty) };

	close(pty.master);
	EXPECT_EQ(poll(&slave, 1, 5000), 1);
	EXPECT(slave.revents & POLLHUP);
	EXPECT_ERRNO(write(slave.fd, "x", 1), EIO);
	EXPECT(!exists(pty.path));
	EXPECT(S_ISCHR(FSTAT(slave.fd).st_mode));
}

GUEST_TEST(pty, an_old_name_never_reaches_a_new_pty)
{
	struct pty pty = new_pty();
	int old = OPEN(pty.path, O_PATH);

	close(pty.master);
	/* Most likely under the same number. */
	new_pty();
	EXPECT_ERRNO(open(fd_path(old), O_RDWR | O_NOCTTY), EIO);
}

GUEST_TEST(pty, owner_and_mode_bind, .needs_root = true)
{
	struct pty mine = new_pty(), others = new_pty();

	EXPECT_OK(chown(mine.path, ALICE, STAFF));
	EXPECT_OK(fchmod(open_slave(mine), 0640));
	EXPECT_EQ(LSTAT(mine.path).st_gid, STAFF);
	EXPECT_EQ(PERMISSIONS(mine.path), 0640);
	become(ALICE, ALICE);
	open_slave(mine);
	EXPECT_ERRNO(open(others.path, O_RDWR | O_NOCTTY), EACCES);
	EXPECT_EQ(LSTAT(new_pty().path).st_uid, ALICE);
}

static void acquire_by_open(struct pty pty)
{
	EXPECT_ERRNO(open("/dev/tty", O_RDWR), ENXIO);
	open_slave(pty);
	OPEN(pty.path, O_WRONLY);
	EXPECT_ERRNO(open("/dev/tty", O_RDWR), ENXIO);

	int slave = OPEN(pty.path, O_RDWR);

	EXPECT_STREQ(ttyname(slave), pty.path);
	EXPECT_EQ(tcgetsid(slave), getpid());
	EXPECT_EQ(tcgetpgrp(slave), getpid());
	/* /dev/tty does not ask for the slave's permission. */
	EXPECT_OK(chmod(pty.path, 0));
	put_text(OPEN("/dev/tty", O_WRONLY), "hello");
}

GUEST_TEST(pty, a_leader_acquires_it_by_open)
{
	struct pty pty = new_pty();

	open_slave(pty);
	EXPECT_EQ(exit_code(start_session(acquire_by_open, pty)), 0);
	EXPECT_STREQ(next_read(pty.master), "hello");
}

static void open_in_a_child(struct pty pty)
{
	pid_t child = EXPECT_OK(fork());

	if (child == 0) {
		OPEN(pty.path, O_RDWR);
		EXPECT_ERRNO(open("/dev/tty", O_RDWR), ENXIO);
		_exit(0);
	}
	EXPECT_EQ(exit_code(child), 0);
}

GUEST_TEST(pty, only_a_leader_acquires_it)
{
	EXPECT_EQ(exit_code(start_session(open_in_a_child, new_pty())), 0);
}

static void wait_in_the_foreground(struct pty pty)
{
	int slave = open_slave(pty);

	EXPECT(signal(SIGINT, SIG_DFL) != SIG_ERR && signal(SIGHUP, SIG_DFL) != SIG_ERR);
	EXPECT_OK(ioctl(slave, TIOCSCTTY, 0));
	put_text(slave, "ready");
	sleep(20);
}

GUEST_TEST(pty, signals_the_foreground)
{
	struct pty pty = new_pty();
	pid_t child = start_session(wait_in_the_foreground, pty);

	EXPECT_STREQ(next_read(pty.master), "ready");
	put_text(pty.master, "\003");
	EXPECT_EQ(exit_code(child), 128 + SIGINT);

	pty = new_pty();
	child = start_session(wait_in_the_foreground, pty);
	EXPECT_STREQ(next_read(pty.master), "ready");
	close(pty.master);
	EXPECT_EQ(exit_code(child), 128 + SIGHUP);
}

GUEST_TEST(pty, many_in_turn)
{
	for (int i = 0; i < 600; i++) {
		struct pty pty = new_pty();

		close(open_slave(pty));
		close(pty.master);
	}
}

GUEST_TEST(pty, only_its_own_are_there, .sandbox_only = true)
{
	EXPECT_STREQ(listing("/dev/pts"), "ptmx");

	int master = OPEN("/dev/pts/ptmx", O_RDWR | O_NOCTTY);

	EXPECT_STREQ(listing("/dev/pts"), xasprintf("%s ptmx", strrchr(ptsname(master), '/') + 1));
	close(master);
	EXPECT_STREQ(listing("/dev/pts"), "ptmx");
}

/* A slave without its master still holds one of the host's ptys. */
GUEST_TEST(pty, are_bounded, .sandbox_only = true)
{
	long limit = strtol(contents("/proc/sys/kernel/pty/max"), NULL, 10), held = 0;

	EXPECT(limit > 0 && limit <= 256);
	for (int master; (master = open("/dev/ptmx", O_RDWR | O_NOCTTY)) >= 0; close(master)) {
		EXPECT_OK(unlockpt(master));
		OPEN(ptsname(master), O_RDWR | O_NOCTTY);
		/* Lower numbers that the host frees meanwhile let more through. */
		EXPECT(++held < 3 * limit);
	}
	EXPECT_EQ(errno, ENOSPC);
	EXPECT(held >= limit);
}
