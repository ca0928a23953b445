/*
 * traffic serve: prints a loopback port and serves it, until its input ends.
 * traffic HOST PORT up|down MEBIBYTES, or many COUNT: does that, and prints the seconds it took.
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define MAX_CONNECTIONS 4096

/* A client's first bytes. A count of 0 asks for one byte, and for the connection to be kept. */
struct order {
	char zero, direction;
	int mebibytes;
};

static char chunk[128 << 10];

static void transfer(int fd, int sending, int mebibytes)
{
	for (long left = (long)mebibytes << 20; left > 0;) {
		const size_t size = left < (long)sizeof(chunk) ? (size_t)left : sizeof(chunk);
		const ssize_t moved = sending ? write(fd, chunk, size) : read(fd, chunk, size);

		if (moved <= 0)
			errx(1, "the stream ended %ld bytes early", left);
		left -= moved;
	}
}

/* Returns 0 once the client has gone. */
static int attend(int fd)
{
	struct order order;

	if (recv(fd, &order, sizeof(order), MSG_WAITALL) != sizeof(order))
		return 0;
	transfer(fd, order.direction == 'd', order.mebibytes);
	return write(fd, "", 1) == 1;
}

static int serve(void)
{
	static struct pollfd slots[MAX_CONNECTIONS];
	struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) }, { 0 } };
	const int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
	socklen_t size = sizeof(address);
	nfds_t count = 2;

	if (listener < 0 || bind(listener, (struct sockaddr *)&address, size) < 0 ||
	    listen(listener, MAX_CONNECTIONS) < 0 ||
	    getsockname(listener, (struct sockaddr *)&address, &size) < 0)
		err(1, "cannot listen");
	dprintf(STDOUT_FILENO, "%d\n", ntohs(address.sin_port));
	slots[0] = (struct pollfd){ STDIN_FILENO, POLLIN, 0 };
	slots[1] = (struct pollfd){ listener, POLLIN, 0 };
	while (poll(slots, count, -1) > 0 && !slots[0].revents) {
		for (nfds_t i = count - 1; i >= 2; i--) {
			if (slots[i].revents && !attend(slots[i].fd)) {
				close(slots[i].fd);
				slots[i] = slots[--count];
			}
		}
		for (int fd; count < MAX_CONNECTIONS && (fd = accept(listener, NULL, NULL)) >= 0;)
			slots[count++] = (struct pollfd){ fd, POLLIN, 0 };
	}
	return 0;
}

static void await(int fd, short events)
{
	if (poll(&(struct pollfd){ fd, events, 0 }, 1, -1) < 0)
		err(1, "poll");
}

/* Every connection is begun before the first is used, and is open until the last has been. */
static void run(const struct addrinfo *server, int count, struct order order)
{
	static int fds[MAX_CONNECTIONS];

	for (int i = 0; i < count; i++) {
		fds[i] = socket(AF_INET, SOCK_STREAM | (count > 1 ? SOCK_NONBLOCK : 0), 0);
		if (fds[i] < 0 || (connect(fds[i], server->ai_addr, server->ai_addrlen) < 0 &&
				   errno != EINPROGRESS))
			err(1, "cannot connect");
	}
	for (int i = 0; i < count; i++) {
		await(fds[i], POLLOUT);
		if (write(fds[i], &order, sizeof(order)) != sizeof(order))
			err(1, "cannot write");
		transfer(fds[i], order.direction == 'u', order.mebibytes);
	}
	for (int i = 0; i < count; i++) {
		await(fds[i], POLLIN);
		if (read(fds[i], chunk, 1) != 1)
			errx(1, "connection %d got no answer", i);
	}
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
	const struct addrinfo hints = { .ai_family = AF_INET, .ai_socktype = SOCK_STREAM };
	struct addrinfo *server;
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
	if (argc == 2 && strcmp(argv[1], "serve") == 0)
		return serve();
	if (argc != 5 || getaddrinfo(argv[1], argv[2], &hints, &server) != 0)
		errx(2, "give it serve, or HOST PORT up|down|many AMOUNT");

	const int amount = (int)strtol(argv[4], NULL, 10), many = argv[3][0] == 'm';
	const double start = now();

	if (many && amount > MAX_CONNECTIONS - 2)
		errx(2, "that is too many");
	run(server, many ? amount : 1, (struct order){ 0, argv[3][0], many ? 0 : amount });
	printf("%f\n", now() - start);
	return 0;
}
