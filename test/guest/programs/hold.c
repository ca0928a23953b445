/*
 * hold: opens all that might give a guest too much, prints its pid, and waits for the end of its
 * input, so that a test can look at its descriptors from outside.
 */
#include "platform/util.h"

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>

static int must_open(const char *path, int flags)
{
	int fd = open(path, flags, 0644);

	if (fd < 0)
		err(1, "%s", path);
	return fd;
}

static void hold_files(void)
{
	must_open("/", O_RDONLY);
	must_open(".", O_RDONLY | O_DIRECTORY);
	must_open(".", O_PATH);
	must_open("/proc/self/cwd", O_RDONLY);
	must_open("/proc/self", O_RDONLY);
	must_open("read", O_PATH);
	must_open("read", O_RDONLY);
	must_open("written", O_RDWR);
	must_open("appended", O_WRONLY | O_APPEND);
	must_open("new", O_WRONLY | O_CREAT);
	must_open(".", O_RDWR | O_TMPFILE);
	must_open("fifo", O_RDWR);
	must_open(xasprintf("/proc/self/fd/%d", must_open("reopened", O_RDONLY)), O_RDWR);
}

/* Some of these are refused, which is as good. */
static void hold_sockets(void)
{
	static const int families[] = { AF_UNIX, AF_INET, AF_INET6, AF_NETLINK, AF_PACKET };
	static const int types[] = { SOCK_STREAM, SOCK_DGRAM, SOCK_SEQPACKET, SOCK_RAW };
	int ends[2];

	for (size_t t = 0; t < ARRAY_SIZE(types); t++) {
		for (size_t f = 0; f < ARRAY_SIZE(families); f++)
			(void)socket(families[f], types[t], 0);
		(void)socketpair(AF_UNIX, types[t], 0, ends);
	}
}

int main(void)
{
	hold_files();
	hold_sockets();
	dprintf(STDOUT_FILENO, "%d ready\n", getpid());
	return getchar() != EOF;
}
