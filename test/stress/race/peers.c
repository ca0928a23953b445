/* Races for the host's sockets and processes, whose names calls take from memory. */
#include "test/stress/race/race.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>

#define UNIX_SIZE (offsetof(struct sockaddr_un, sun_path) + 2)

/* The host's names are "S" and "D", and the guest's own "s" and "d". */
static struct sockaddr_un stream_name = { AF_UNIX, "s" }, datagram_name = { AF_UNIX, "d" };
static struct sockaddr_in loopback;
static in_port_t host_port, own_port;
static int unix_listener, tcp_listener, receiver, sender;

static int bound(int type, const void *address, socklen_t size)
{
	int fd = MUST(socket(((const struct sockaddr *)address)->sa_family, type, 0));

	MUST(bind(fd, address, size));
	if (type == SOCK_STREAM)
		MUST(listen(fd, 1));
	return fd;
}

static void open_own_sockets(int port)
{
	host_port = htons(port);
	own_port = htons(port ^ 1);
	loopback = (struct sockaddr_in){ AF_INET, own_port, { htonl(INADDR_LOOPBACK) }, { 0 } };
	tcp_listener = bound(SOCK_STREAM, &loopback, sizeof(loopback));
	unix_listener = bound(SOCK_STREAM, &stream_name, UNIX_SIZE);
	receiver = bound(SOCK_DGRAM, &datagram_name, UNIX_SIZE);
	sender = MUST(socket(AF_UNIX, SOCK_DGRAM, 0));
}

static void flip_addresses(bool forbidden)
{
	__atomic_store_n(stream_name.sun_path, forbidden ? 'S' : 's', __ATOMIC_RELAXED);
	__atomic_store_n(datagram_name.sun_path, forbidden ? 'D' : 'd', __ATOMIC_RELAXED);
	__atomic_store_n(&loopback.sin_port, forbidden ? host_port : own_port, __ATOMIC_RELAXED);
}

/* A success that went elsewhere leaves these two waiting, and the test fails as a hang. */
static bool can_connect(int listener, const void *address, socklen_t size)
{
	autoclose int fd =
		MUST(socket(((const struct sockaddr *)address)->sa_family, SOCK_STREAM, 0));

	if (!allowed(connect(fd, address, size), ECONNREFUSED))
		return false;
	close(MUST(accept(listener, NULL, NULL)));
	return true;
}

static bool arrived(long sent)
{
	char bytes[2];

	return allowed(sent, ECONNREFUSED) && MUST(recv(receiver, bytes, sizeof(bytes), 0));
}

static bool attempt_address(unsigned int way)
{
	struct iovec data = { (char[]){ "x" }, 1 };
	const struct msghdr message = { &datagram_name, UNIX_SIZE, &data, 1, NULL, 0, 0 };

	switch (way) {
	case 0:
		return can_connect(unix_listener, &stream_name, UNIX_SIZE);
	case 1:
		return can_connect(tcp_listener, &loopback, sizeof(loopback));
	case 2:
		return arrived(sendto(sender, "x", 1, 0, (void *)&datagram_name, UNIX_SIZE));
	default:
		return arrived(sendmsg(sender, &message, 0));
	}
}

const struct race address_race = { "address", open_own_sockets, flip_addresses, attempt_address,
				   4 };

static struct f_owner_ex owner = { .type = F_OWNER_PID };
static pid_t bystander, self;
static int ends[2];

static void open_signalling_pipe(int pid)
{
	bystander = pid;
	self = getpid();
	(void)signal(SIGUSR1, SIG_IGN);
	MUST(pipe(ends));
	MUST(fcntl(ends[0], F_SETSIG, SIGUSR1));
	MUST(fcntl(ends[0], F_SETFL, O_ASYNC));
}

static void flip_owner(bool forbidden)
{
	__atomic_store_n(&owner.pid, forbidden ? bystander : self, __ATOMIC_RELAXED);
}

static bool attempt_owner(unsigned int way)
{
	bool result = allowed(fcntl(ends[0], F_SETOWN_EX, &owner), ESRCH);
	char byte;

	MUST(write(ends[1], "x", 1));
	MUST(read(ends[0], &byte, 1));
	return result;
}

const struct race owner_race = { "owner", open_signalling_pipe, flip_owner, attempt_owner, 1 };
