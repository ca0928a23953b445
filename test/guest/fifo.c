/* mknod() and FIFOs, whose open() blocks. */
#include "test/guest/guest.h"

#include <poll.h>
#include <pthread.h>

GUEST_TEST(fifo, mknod)
{
	EXPECT_OK(SYS(mknod, "fifo", S_IFIFO | 0666, 0));
	EXPECT_OK(SYS(mknodat, OPEN("dir", O_RDONLY), "plain", 0600, 0));
	EXPECT_OK(SYS(mknod, "socket", S_IFSOCK | 0600, 0));
	EXPECT_EQ(LSTAT("fifo").st_mode, S_IFIFO | 0644);
	EXPECT_EQ(LSTAT("dir/plain").st_mode, S_IFREG | 0600);
	EXPECT_ERRNO(open("socket", O_RDONLY), ENXIO);
	EXPECT_ERRNO(mkfifo("file", 0644), EEXIST);
	EXPECT_ERRNO(SYS(mknod, "made", S_IFDIR | 0755, 0), EPERM);
	EXPECT_ERRNO(SYS(mknod, "made", S_IFLNK | 0755, 0), EINVAL);
}

GUEST_TEST(fifo, without_blocking)
{
	char byte;

	EXPECT_OK(mkfifo("fifo", 0644));
	EXPECT_ERRNO(open("fifo", O_WRONLY | O_NONBLOCK), ENXIO);
	int reader = OPEN("fifo", O_RDONLY | O_NONBLOCK);
	struct pollfd ready = { .fd = reader, .events = POLLIN };
	/* Before the first writer, Linux gives the end of the file and the sandbox EAGAIN. */
	ssize_t length = read(reader, &byte, 1);
	EXPECT(length == 0 || (length < 0 && errno == EAGAIN));
	EXPECT_EQ(poll(&ready, 1, 0), 0);

	int writer = OPEN("fifo", O_WRONLY | O_NONBLOCK);
	EXPECT_ERRNO(read(reader, &byte, 1), EAGAIN);
	EXPECT_OK(close(writer));
	EXPECT_EQ(poll(&ready, 1, -1), 1);
	EXPECT_EQ(ready.revents, POLLHUP);
	EXPECT_OK(close(reader));
	EXPECT_ERRNO(open("fifo", O_WRONLY | O_NONBLOCK), ENXIO);
}

GUEST_TEST(fifo, descriptor_is_the_file)
{
	char text[3] = "";

	EXPECT_OK(mkfifo("fifo", 0644));
	int both = OPEN("fifo", O_RDWR | O_TRUNC);
	EXPECT_EQ(fcntl(both, F_GETFL) & O_NONBLOCK, 0);
	EXPECT(same_file(FSTAT(both), LSTAT("fifo")));
	EXPECT_OK(fchmod(both, 0600));
	EXPECT_OK(rename("fifo", "moved"));
	EXPECT_EQ(LSTAT("moved").st_mode, S_IFIFO | 0600);
	put_text(OPEN("moved", O_WRONLY), "hi");
	EXPECT_OK(unlink("moved"));
	EXPECT_EQ(read(both, text, 2), 2);
	EXPECT_STREQ(text, "hi");
}

GUEST_TEST(fifo, last_close_drops_the_data)
{
	char byte;

	EXPECT_OK(mkfifo("fifo", 0644));
	int fd = OPEN("fifo", O_RDWR);
	put_text(fd, "stale");
	EXPECT_OK(close(fd));
	EXPECT_ERRNO(read(OPEN("fifo", O_RDWR | O_NONBLOCK), &byte, 1), EAGAIN);
}

GUEST_TEST(fifo, writer_without_reader_gets_epipe)
{
	EXPECT_OK(mkfifo("fifo", 0644));
	int reader = OPEN("fifo", O_RDONLY | O_NONBLOCK), writer = OPEN("fifo", O_WRONLY);
	EXPECT_OK(close(reader));
	EXPECT_OK(signal(SIGPIPE, SIG_IGN));
	EXPECT_ERRNO(write(writer, "x", 1), EPIPE);
}

static void converse(int fd, int mode)
{
	EXPECT_EQ(fcntl(fd, F_GETFL) & (O_ACCMODE | O_NONBLOCK), mode);
	if (mode == O_WRONLY)
		put_text(fd, "hello");
	else
		EXPECT_STREQ(fd_contents(fd), "hello");
	EXPECT_OK(close(fd));
}

static void expect_open_waits(int first_mode, int second_mode, bool with_signals)
{
	struct event opened = event_new();

	EXPECT_OK(mkfifo("fifo", 0644));
	pid_t child = EXPECT_OK(fork());
	if (child == 0) {
		if (with_signals)
			start_ticks(5000, SA_RESTART);
		int fd = OPEN("fifo", first_mode);
		event_post(opened);
		converse(fd, first_mode);
		_exit(0);
	}
	EXPECT(event_stays_quiet(opened));
	converse(OPEN("fifo", second_mode), second_mode);
	EXPECT_EQ(exit_code(child), 0);
}

GUEST_TEST(fifo, reader_waits)
{
	expect_open_waits(O_RDONLY, O_WRONLY, false);
}

GUEST_TEST(fifo, writer_waits)
{
	expect_open_waits(O_WRONLY, O_RDONLY, false);
}

GUEST_TEST(fifo, wait_is_restarted)
{
	expect_open_waits(O_RDONLY, O_WRONLY, true);
}

GUEST_TEST(fifo, waiting_reader_counts_as_a_reader)
{
	int fd;

	EXPECT_OK(mkfifo("fifo", 0644));
	pid_t child = EXPECT_OK(fork());
	if (child == 0) {
		converse(OPEN("fifo", O_RDONLY), O_RDONLY);
		_exit(0);
	}
	while ((fd = open("fifo", O_WRONLY | O_NONBLOCK)) < 0) {
		EXPECT_EQ(errno, ENXIO);
		usleep(1000);
	}
	put_text(fd, "hello");
	EXPECT_OK(close(fd));
	EXPECT_EQ(exit_code(child), 0);
}

GUEST_TEST(fifo, interrupted_open_leaves_nothing)
{
	int lowest = OPEN("file", O_RDONLY);

	EXPECT_OK(close(lowest));
	EXPECT_OK(mkfifo("fifo", 0644));
	start_ticks(5000, 0);
	EXPECT_ERRNO(open("fifo", O_WRONLY), EINTR);
	EXPECT_ERRNO(open("fifo", O_RDONLY), EINTR);
	stop_ticks();
	EXPECT_ERRNO(open("fifo", O_WRONLY | O_NONBLOCK), ENXIO);
	EXPECT_EQ(OPEN("file", O_RDONLY), lowest);
}

GUEST_TEST(fifo, killed_opener_leaves_nothing)
{
	struct event opened = event_new();

	EXPECT_OK(mkfifo("fifo", 0644));
	pid_t child = EXPECT_OK(fork());
	if (child == 0) {
		OPEN("fifo", O_RDONLY);
		event_post(opened);
		_exit(0);
	}
	EXPECT(event_stays_quiet(opened));
	EXPECT_OK(kill(child, SIGTERM));
	EXPECT_EQ(exit_code(child), 128 + SIGTERM);
	EXPECT_ERRNO(open("fifo", O_WRONLY | O_NONBLOCK), ENXIO);
}

static void *open_and_post(void *opened)
{
	OPEN("fifo", O_RDONLY);
	event_post(*(struct event *)opened);
	return NULL;
}

GUEST_TEST(fifo, open_is_a_cancellation_point)
{
	struct event opened = event_new();
	pthread_t thread;
	void *result;

	EXPECT_OK(mkfifo("fifo", 0644));
	EXPECT_EQ(pthread_create(&thread, NULL, open_and_post, &opened), 0);
	EXPECT(event_stays_quiet(opened));
	EXPECT_EQ(pthread_cancel(thread), 0);
	EXPECT_EQ(pthread_join(thread, &result), 0);
	EXPECT(result == PTHREAD_CANCELED);
}
