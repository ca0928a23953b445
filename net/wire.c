#include "net/wire.h"

#include "net/datagram.h"
#include "net/stream.h"
#include "platform/loop.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#define EVENT_BATCH 64
#define MAX_SETTLING_TURNS 65536

static void wires_ready(struct watch *watch, uint32_t events);

/* The wires have an epoll of their own, so that they can be looked at between turns of the loop. */
static struct watch wires = { .fd = -1, .ready = wires_ready };
static size_t wire_count, wire_limit;

void rights_close(struct rights *rights)
{
	while (rights->count > 0)
		close_fd(&rights->fds[--rights->count]);
}

int set_int_option(int fd, int name, int value)
{
	return check(setsockopt(fd, SOL_SOCKET, name, &value, sizeof(value)));
}

int pair_open(int type, int flags, int *other)
{
	/* Never a datagram pair, which could send to any of the host's named sockets. */
	int host_type = type == SOCK_STREAM ? SOCK_STREAM : SOCK_SEQPACKET;
	int ends[2];

	if (socketpair(AF_UNIX, host_type | flags | SOCK_CLOEXEC, 0, ends) < 0)
		return errno == EMFILE ? -ENFILE : last_error();
	*other = ends[1];
	return ends[0];
}

static int wires_init(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
		return last_error();
	/* Files need descriptors too. */
	wire_limit = limit.rlim_cur / 2;

	wires.fd = epoll_create1(EPOLL_CLOEXEC);
	if (wires.fd < 0 || watch_start(&wires, EPOLLIN) < 0) {
		close_fd(&wires.fd);
		return -ENFILE;
	}
	return 0;
}

int wire_make_room(void)
{
	int err = wires.fd < 0 ? wires_init() : 0;

	if (err < 0)
		return err;
	if (wire_count >= wire_limit)
		wire_catch_up();
	return wire_count >= wire_limit ? -ENFILE : 0;
}

int wire_open(int type, int flags, int *wire)
{
	const int err = wire_make_room();

	return err < 0 ? err : pair_open(type, flags, wire);
}

void wire_adopt(struct socket *socket, int wire)
{
	socket->wire = wire;
	wire_count++;
}

void wire_move(struct socket *to, struct socket *from)
{
	wire_unwatch(from);
	to->wire = take_fd(&from->wire);
}

int wire_take(struct socket *socket)
{
	wire_unwatch(socket);
	wire_count--;
	return take_fd(&socket->wire);
}

void wire_close(struct socket *socket)
{
	if (socket->wire >= 0)
		close(wire_take(socket));
}

int wire_watch(struct socket *socket, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.ptr = socket };
	int operation = socket->watched ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;

	if (socket->watched && socket->watched_events == events)
		return 0;
	if (epoll_ctl(wires.fd, operation, socket->wire, &event) < 0)
		return -ENOBUFS;
	socket->watched = true;
	socket->watched_events = events;
	return 0;
}

void wire_unwatch(struct socket *socket)
{
	if (socket->watched)
		epoll_ctl(wires.fd, EPOLL_CTL_DEL, socket->wire, NULL);
	socket->watched = false;
}

/* Returns how many wires were ready. */
static int handle_batch(void)
{
	struct epoll_event events[EVENT_BATCH];
	int count = epoll_wait(wires.fd, events, EVENT_BATCH, 0);

	/* Handling one socket can close another of the batch. */
	for (int i = 0; i < count; i++)
		socket_get(events[i].data.ptr);
	for (int i = 0; i < count; i++) {
		autosocket struct socket *socket = events[i].data.ptr;

		if (socket->watched && socket->routed)
			datagram_ready(socket, events[i].events);
		else if (socket->watched)
			stream_hung_up(socket);
	}
	return count;
}

static void wires_ready(struct watch *watch, uint32_t events)
{
	handle_batch();
}

void wire_catch_up(void)
{
	if (wire_count == 0)
		return;
	/* epoll takes turns, so this many batches reach every wire, however busy some are. */
	for (size_t left = wire_count / EVENT_BATCH + 1; left > 0; left--)
		if (handle_batch() < EVENT_BATCH)
			break;
}

void wire_settle(void)
{
	/* A turn moves at least one of the messages that a wire's buffer holds. */
	for (size_t left = (wire_count / EVENT_BATCH + 1) * MAX_SETTLING_TURNS; left > 0; left--)
		if (wire_count == 0 || handle_batch() <= 0)
			break;
}

int wire_send(const struct socket *socket, const void *data, size_t size,
	      const struct rights *rights)
{
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(rights->fds))];
	} control;
	struct iovec iov = { (void *)data, size };
	struct msghdr message = { .msg_iov = &iov, .msg_iovlen = 1 };

	if (rights && rights->count > 0) {
		size_t length = rights->count * sizeof(int);

		memset(&control, 0, CMSG_SPACE(length));
		control.header.cmsg_len = CMSG_LEN(length);
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(control.bytes + CMSG_LEN(0), rights->fds, length);
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(length);
	}
	return sendmsg(socket->wire, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? last_error() : 0;
}

void wire_discard(const struct socket *socket, size_t size)
{
	static char sink[65536];

	/* The count of reads is bounded too, since the guest may still be writing. */
	for (int reads = 0; size > 0 && reads < 1024; reads++) {
		ssize_t length = recv(socket->wire, sink, MIN(size, sizeof(sink)), MSG_DONTWAIT);

		if (length <= 0)
			break;
		size -= length;
	}
}

int get_int_option(int fd, int name, int *value)
{
	socklen_t size = sizeof(*value);

	return check(getsockopt(fd, SOL_SOCKET, name, value, &size));
}

size_t wire_unread(const struct socket *socket)
{
	int size;

	return ioctl(socket->wire, SIOCOUTQ, &size) < 0 ? 0 : size;
}
