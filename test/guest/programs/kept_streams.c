/* kept_streams [CASE...]: listeners and connections across a checkpoint. See kept.h. */
#include "test/guest/programs/kept_socket.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#define LONG_QUEUE 300
#define PATTERN_PERIOD 251
#define PATTERN_SIZE (PATTERN_PERIOD * 4096)

static void tcp_pair(int ends[2])
{
	const int listener = listening(SOCK_STREAM, loopback(0), 1);

	ends[0] = MUST_FD(dial(SOCK_STREAM, name_of(listener)));
	ends[1] = MUST_FD(accept(listener, NULL, NULL));
	close(listener);
}

static void idle_and_bound(void)
{
	const struct name any6 = { sizeof(struct sockaddr_in6), .in6 = { AF_INET6 } };
	const int idle = MUST_FD(socket(AF_INET, SOCK_STREAM, 0)),
		  server = bound(SOCK_STREAM, any6);
	const struct name name = loopback(ntohs(name_of(server).in6.sin6_port));

	rest();
	FAILS(bind(idle, &name.any, name.size), EADDRINUSE);
	MUST(listen(server, 1));
	MUST(connect(idle, &name.any, name.size));
	SAY(idle, "hello");
	HEAR(MUST_FD(accept(server, NULL, NULL)), "hello");
}

static void options(void)
{
	const struct timeval timeout = { 7, 0 };
	struct timeval got;
	struct linger linger = { 1, 9 };
	int ends[2];
	char byte;

	tcp_pair(ends);
	set_option(ends[0], SOL_SOCKET, SO_SNDBUF, 30000);
	set_option(ends[0], SOL_SOCKET, SO_RCVBUF, 40000);
	set_option(ends[0], SOL_SOCKET, SO_PEEK_OFF, 0);
	set_option(ends[0], SOL_TCP, TCP_KEEPIDLE, 33);
	set_option(ends[0], SOL_TCP, TCP_QUICKACK, 0);
	MUST(setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)));
	MUST(setsockopt(ends[0], SOL_SOCKET, SO_LINGER, &linger, sizeof(linger)));
	SAY(ends[1], "abc");
	SAME(recv(ends[0], &byte, 1, MSG_PEEK), 1);

	const int default_buffer = option(ends[1], SOL_SOCKET, SO_SNDBUF);

	rest();
	SAME(option(ends[0], SOL_SOCKET, SO_SNDBUF), 60000);
	SAME(option(ends[0], SOL_SOCKET, SO_RCVBUF), 80000);
	SAME(option(ends[1], SOL_SOCKET, SO_SNDBUF), default_buffer);
	SAME(option(ends[1], SOL_SOCKET, SO_PEEK_OFF), -1);
	SAME(option(ends[0], SOL_TCP, TCP_KEEPIDLE), 33);
	SAME(option(ends[0], SOL_TCP, TCP_QUICKACK), 0);
	SAME(fcntl(ends[0], F_GETFL), O_RDWR);
	MUST(getsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &got, &(socklen_t){ sizeof(got) }));
	SAME(got.tv_sec, 7);
	linger.l_linger = 0;
	MUST(getsockopt(ends[0], SOL_SOCKET, SO_LINGER, &linger, &(socklen_t){ sizeof(linger) }));
	SAME(linger.l_linger, 9);
	SAME(recv(ends[0], &byte, 1, MSG_PEEK), 1);
	SAME(byte, 'b');
}

static void half_closed(void)
{
	int ends[2];

	tcp_pair(ends);
	SAY(ends[0], "question");
	MUST(shutdown(ends[0], SHUT_WR));
	SAY(ends[1], "early");

	const struct name client = name_of(ends[0]), server = name_of(ends[1]);

	rest();
	SAME(names_equal(peer_of(ends[1]), client) && names_equal(peer_of(ends[0]), server), true);
	HEAR(ends[1], "question");
	HEAR(ends[1], "");
	FAILS(send(ends[0], "x", 1, MSG_NOSIGNAL), EPIPE);
	HEAR(ends[0], "early");
	HEAR_NOTHING(ends[0]);
	SAY(ends[1], "late");
	HEAR(ends[0], "late");
}

static void peer_closed(void)
{
	int clean[2], reset[2];

	tcp_pair(clean);
	tcp_pair(reset);
	SAY(clean[1], "bye");
	SAY(reset[1], "bye");
	SAY(reset[0], "unread");
	close(clean[1]);
	close(reset[1]);
	rest();
	HEAR(clean[0], "bye");
	HEAR(clean[0], "");
	HEAR(reset[0], "bye");
	FAILS(read(reset[0], &(char){ 0 }, 1), ECONNRESET);
}

static void expect_pattern(int fd, size_t size)
{
	static unsigned char got[PATTERN_SIZE];

	for (size_t done = 0; done < size;) {
		const long length = MUST(recv(fd, got, sizeof(got), MSG_DONTWAIT));

		for (long i = 0; i < length; i++)
			SAME(got[i], done++ % PATTERN_PERIOD);
	}
	HEAR_NOTHING(fd);
}

/* Each direction holds all that the host allows, one of them by the tightest way to pack it. */
static void full_buffers(void)
{
	static unsigned char pattern[PATTERN_SIZE];
	const int file = MUST_FD(memfd_create("pattern", 0));
	size_t written = 0, sent = 0;
	ssize_t size;
	int ends[2];

	for (size_t i = 0; i < sizeof(pattern); i++)
		pattern[i] = i % PATTERN_PERIOD;
	MUST(write_all(file, pattern, sizeof(pattern)));
	MUST(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
	set_option(ends[0], SOL_SOCKET, SO_SNDBUF, 4 << 20);
	set_option(ends[1], SOL_SOCKET, SO_SNDBUF, 4 << 20);
	while ((size = write(ends[0], pattern + written % PATTERN_PERIOD, PATTERN_SIZE / 2)) > 0)
		written += size;
	while ((size = sendfile(ends[1], file, &(off_t){ sent % PATTERN_SIZE }, PATTERN_SIZE)) > 0)
		sent += size;
	rest();
	SAME(events_of(ends[0], POLLOUT, 0) | events_of(ends[1], POLLOUT, 0), 0);
	expect_pattern(ends[1], written);
	expect_pattern(ends[0], sent);
}

static void packets(void)
{
	static const char *const texts[] = { "", "one", "", "", "two", "" };
	int ends[2], reset[2];

	MUST(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));
	MUST(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, reset));
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		SAY(ends[0], texts[i]);
	SAY(reset[0], "unread");
	close(reset[1]);
	rest();
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		SAME(events_of(ends[1], POLLIN, 0), POLLIN);
		HEAR(ends[1], texts[i]);
	}
	HEAR_NOTHING(ends[1]);
	FAILS(read(reset[0], &(char){ 0 }, 1), ECONNRESET);
}

/* Two are queued, one of which has closed; the third waits for room, and so does a blocked one. */
static void tcp_backlog(void)
{
	const int listener = listening(SOCK_STREAM, loopback(0), 1);
	const struct name name = name_of(listener);
	const int first = MUST_FD(dial(SOCK_STREAM, name)), gone = MUST_FD(dial(SOCK_STREAM, name));
	const int third = MUST_FD(dial(SOCK_STREAM | SOCK_NONBLOCK, name));

	SAY(first, "first");
	SAY(gone, "gone");
	close(gone);

	const pid_t blocked = fork_sleeper();
	if (blocked == 0) {
		const int fd = MUST_FD(dial(SOCK_STREAM, name));

		SAY(fd, "fourth");
		_exit(0);
	}
	rest();
	SAME(events_of(third, POLLOUT, 0), 0);
	FAILS(connect(third, &name.any, name.size), EALREADY);

	const int server = MUST_FD(accept(listener, NULL, NULL));

	SAME(names_equal(peer_of(server), name_of(first)), true);
	HEAR(server, "first");
	SAY(server, "answer");
	HEAR(first, "answer");
	HEAR(MUST_FD(accept(listener, NULL, NULL)), "gone");
	SAME(events_of(third, POLLOUT, -1), POLLOUT);
	SAME(option(third, SOL_SOCKET, SO_ERROR), 0);
	SAY(third, "third");
	HEAR(MUST_FD(accept(listener, NULL, NULL)), "third");
	HEAR(MUST_FD(accept(listener, NULL, NULL)), "fourth");
	reap(blocked);
	HEAR_NOTHING(listener);
}

/* Enough to need several turns of each loop that takes them in batches. */
static void long_queue(void)
{
	const int listener = listening(SOCK_STREAM, loopback(0), LONG_QUEUE);
	int got;

	for (int i = 0; i < LONG_QUEUE; i++) {
		const int client = MUST_FD(dial(SOCK_STREAM, name_of(listener)));

		SAME(write(client, &i, sizeof(i)), sizeof(i));
	}
	rest();
	for (int i = 0; i < LONG_QUEUE; i++) {
		SAME(read(MUST_FD(accept(listener, NULL, NULL)), &got, sizeof(got)), sizeof(got));
		SAME(got, i);
	}
}

static void expect_reached(int listener, int type, const char *name)
{
	const int client = MUST_FD(dial(type, unix_name(name)));

	SAY(client, name);
	HEAR(MUST_FD(accept(listener, NULL, NULL)), name);
}

static void unix_names(void)
{
	const int by_path = listening(SOCK_STREAM, unix_name("path"), 1);
	const int abstract = listening(SOCK_SEQPACKET, unix_name("@abstract"), 1);
	const int moved = listening(SOCK_STREAM, unix_name("old"), 1);
	const int linked = listening(SOCK_STREAM, unix_name("temporary"), 1);
	const int unlinked = listening(SOCK_STREAM, unix_name("removed"), 1);
	const int early = MUST_FD(dial(SOCK_STREAM, unix_name("removed")));
	const int packet = MUST_FD(dial(SOCK_SEQPACKET, unix_name("@abstract")));

	SAY(early, "early");
	SAY(packet, "packet");
	MUST(rename("old", "new"));
	MUST(link("temporary", "lasting"));
	MUST(unlink("temporary"));
	MUST(unlink("removed"));
	close(bound(SOCK_STREAM, unix_name("stale")));
	rest();
	HEAR(MUST_FD(accept(unlinked, NULL, NULL)), "early");
	HEAR(MUST_FD(accept(abstract, NULL, NULL)), "packet");
	expect_reached(by_path, SOCK_STREAM, "path");
	expect_reached(abstract, SOCK_SEQPACKET, "@abstract");
	expect_reached(moved, SOCK_STREAM, "new");
	expect_reached(linked, SOCK_STREAM, "lasting");
	SAME(streq(name_of(moved).un.sun_path, "old"), true);
	FAILS(dial(SOCK_STREAM, unix_name("removed")), ENOENT);
	FAILS(dial(SOCK_STREAM, unix_name("stale")), ECONNREFUSED);
}

static void credentials(void)
{
	const int listener = listening(SOCK_STREAM, unix_name("@credentials"), 1);
	const pid_t child = fork_sleeper();
	struct ucred cred;

	if (child == 0) {
		const int fd = MUST_FD(dial(SOCK_STREAM, unix_name("@credentials")));

		HEAR(fd, "speak");
		SAY(fd, "mine");
		HEAR(fd, "");
		_exit(0);
	}

	const int server = MUST_FD(accept(listener, NULL, NULL));

	set_option(server, SOL_SOCKET, SO_PASSCRED, 1);
	SAY(server, "speak");
	SAME(events_of(server, POLLIN, -1), POLLIN);
	rest();
	MUST(getsockopt(server, SOL_SOCKET, SO_PEERCRED, &cred, &(socklen_t){ sizeof(cred) }));
	SAME(cred.pid, child);
	SAME(cred.uid, geteuid());
	SAME(hear_with_cred(server, "mine").pid, child);
	close(server);
	reap(child);
}

static void spent(void)
{
	const int closed = bound(SOCK_STREAM, loopback(0));
	const struct name name = name_of(closed);
	const int refused = MUST_FD(dial(SOCK_STREAM | SOCK_NONBLOCK, name));
	const int shut = listening(SOCK_STREAM, loopback(0), 1);

	MUST(shutdown(shut, SHUT_RDWR));
	rest();
	SAME(events_of(refused, 0, 0), POLLERR | POLLHUP);
	FAILS(connect(refused, &name.any, name.size), ECONNREFUSED);
	FAILS(accept(shut, NULL, NULL), EINVAL);
	MUST(listen(closed, 1));
	FAILS(connect(refused, &name.any, name.size), EINPROGRESS);
	SAY(refused, "again");
	HEAR(MUST_FD(accept(closed, NULL, NULL)), "again");
}

/* With a timeout, a signal would fail these calls with EINTR. */
static void sleep_in_calls(const struct timeval *timeout)
{
	const int listener = listening(SOCK_STREAM, loopback(0), 1);
	const int busy = listening(SOCK_STREAM, unix_name(""), 0);
	const struct name full = name_of(busy);
	pid_t sleepers[3];
	int ends[2];

	MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	MUST(setsockopt(listener, SOL_SOCKET, SO_RCVTIMEO, timeout, sizeof(*timeout)));
	MUST(setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, timeout, sizeof(*timeout)));
	MUST(dial(SOCK_STREAM, full));
	for (size_t i = 0; i < ARRAY_SIZE(sleepers); i++) {
		sleepers[i] = fork_sleeper();
		if (sleepers[i] > 0)
			continue;
		if (i == 0)
			HEAR(MUST_FD(accept(listener, NULL, NULL)), "knock");
		else if (i == 1)
			HEAR(ends[0], "wake");
		else
			MUST(dial(SOCK_STREAM, full));
		_exit(0);
	}
	rest();

	const int client = MUST_FD(dial(SOCK_STREAM, name_of(listener)));

	SAY(client, "knock");
	SAY(ends[1], "wake");
	MUST(accept(busy, NULL, NULL));
	for (size_t i = 0; i < ARRAY_SIZE(sleepers); i++)
		reap(sleepers[i]);
}

static void sleepers(void)
{
	sleep_in_calls(&(struct timeval){ 0 });
}

static void sleepers_with_timeouts(void)
{
	sleep_in_calls(&(struct timeval){ .tv_sec = 600 });
}

/* A checkpoint refuses the rest. */

static void descriptor_in_flight(void)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = { 0 };
	struct msghdr message = { .msg_iov = &(struct iovec){ &(char){ 0 }, 1 },
				  .msg_iovlen = 1,
				  .msg_control = control,
				  .msg_controllen = sizeof(control) };
	int ends[2], sent[2], received;

	MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	MUST(pipe(sent));
	*CMSG_FIRSTHDR(&message) =
		(struct cmsghdr){ CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS };
	memcpy(control + CMSG_LEN(0), &sent[0], sizeof(int));
	SAME(sendmsg(ends[0], &message, 0), 1);
	close(sent[0]);
	rest();
	SAME(recvmsg(ends[1], &message, 0), 1);
	memcpy(&received, control + CMSG_LEN(0), sizeof(int));
	SAY(sent[1], "through");
	HEAR(received, "through");
}

static void packets_behind_an_error(void)
{
	int ends[2];

	MUST(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));
	SAY(ends[0], "unread");
	SAY(ends[1], "last");
	close(ends[1]);
	rest();
	FAILS(read(ends[0], &(char){ 0 }, 1), ECONNRESET);
	HEAR(ends[0], "last");
}

static void several_writers(void)
{
	int ends[2];

	MUST(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
	set_option(ends[1], SOL_SOCKET, SO_PASSCRED, 1);
	SAY(ends[0], "parent");

	const pid_t child = fork_sleeper();
	if (child == 0) {
		SAY(ends[0], "child");
		_exit(0);
	}
	reap(child);
	rest();
	SAME(hear_with_cred(ends[1], "parent").pid, getpid());
	SAME(hear_with_cred(ends[1], "child").pid, child);
}

int main(int argc, char **argv)
{
	static const struct kept_case cases[] = {
		CASE(idle_and_bound),
		CASE(options),
		CASE(half_closed),
		CASE(peer_closed),
		CASE(full_buffers),
		CASE(packets),
		CASE(tcp_backlog),
		CASE(long_queue),
		CASE(unix_names),
		CASE(credentials),
		CASE(spent),
		CASE(sleepers),
		CASE(sleepers_with_timeouts),
		CASE_ON_REQUEST(descriptor_in_flight),
		CASE_ON_REQUEST(packets_behind_an_error),
		CASE_ON_REQUEST(several_writers),
	};

	return run_cases(cases, ARRAY_SIZE(cases), argv + 1);
}
