/* TCP on loopback. */
#include "test/guest/socket.h"

#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/resource.h>

static int accept_from(int listener, struct name *from)
{
	from->length = sizeof(from->storage);
	return EXPECT_OK(accept(listener, &from->any, &from->length));
}

static void converse(const char *ip)
{
	int listener = listener_on(ip_name(ip, 0), 1);
	int client = connected_socket(SOCK_STREAM, local_name(listener));
	struct name from;

	put_text(client, "before accept");
	int server = accept_from(listener, &from);
	EXPECT_NAME(from, local_name(client));
	EXPECT_NAME(peer_name(server), local_name(client));
	EXPECT_NAME(local_name(server), local_name(listener));
	EXPECT_NAME(peer_name(client), local_name(listener));
	EXPECT_STREQ(receive_text(server, &from), "before accept");
	EXPECT_EQ(from.length, 0);

	EXPECT_OK(shutdown(client, SHUT_WR));
	EXPECT_STREQ(receive_text(server, NULL), "");
	send_text(server, "the address is ignored", local_name(listener));
	EXPECT_STREQ(receive_text(client, NULL), "the address is ignored");
	EXPECT_ERRNO(connect_to(client, local_name(listener)), EISCONN);
}

GUEST_TEST(tcp, ipv4)
{
	converse("127.0.0.1");
	converse("127.45.6.7");
}

GUEST_TEST(tcp, ipv6)
{
	converse("::1");
}

GUEST_TEST(tcp, dual_stack)
{
	int listener = new_socket(AF_INET6, SOCK_STREAM);
	struct name from;

	set_option(listener, SOL_IPV6, IPV6_V6ONLY, 0);
	EXPECT_OK(bind_to(listener, ip_name("::ffff:127.0.0.1", 0)));
	EXPECT_OK(listen(listener, 1));
	int port = port_of(local_name(listener));
	int client = connected_socket(SOCK_STREAM, ip_name("127.0.0.1", port));
	accept_from(listener, &from);
	EXPECT_NAME(from, ip_name("::ffff:127.0.0.1", port_of(local_name(client))));
}

GUEST_TEST(tcp, v6_only_leaves_ipv4_free)
{
	int four = bound_socket(SOCK_STREAM, ip_name("127.0.0.1", 0));
	struct name any = ip_name("::", port_of(local_name(four)));
	int six = new_socket(AF_INET6, SOCK_STREAM);
	int zero = 0;

	set_option(six, SOL_IPV6, IPV6_V6ONLY, 0);
	EXPECT_ERRNO(bind_to(six, any), EADDRINUSE);
	set_option(six, SOL_IPV6, IPV6_V6ONLY, 1);
	EXPECT_OK(bind_to(six, any));
	EXPECT_ERRNO(setsockopt(six, SOL_IPV6, IPV6_V6ONLY, &zero, sizeof(zero)), EINVAL);
}

GUEST_TEST(tcp, port_is_free_right_after_close)
{
	int fd = listener_on(ip_name("127.0.0.1", 0), 1);
	struct name name = local_name(fd);

	for (int i = 0; i < 200; i++) {
		int next = new_socket(AF_INET, SOCK_STREAM);
		int copy = EXPECT_OK(dup(fd));

		EXPECT_OK(close(fd));
		EXPECT_ERRNO(bind_to(next, name), EADDRINUSE);
		EXPECT_OK(close(copy));
		EXPECT_OK(bind_to(next, name));
		fd = next;
	}
	EXPECT_ERRNO(bind_to(fd, ip_name("127.0.0.1", 0)), EINVAL);
}

static int sharing_socket(int option, struct name name)
{
	int fd = new_socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK);

	set_option(fd, SOL_SOCKET, option, 1);
	EXPECT_OK(bind_to(fd, name));
	return fd;
}

GUEST_TEST(tcp, reuseaddr_allows_one_listener)
{
	int first = sharing_socket(SO_REUSEADDR, ip_name("127.0.0.1", 0));
	int second = sharing_socket(SO_REUSEADDR, local_name(first));

	EXPECT_OK(listen(first, 1));
	EXPECT_ERRNO(listen(second, 1), EADDRINUSE);
}

GUEST_TEST(tcp, reuseport_spreads_connections)
{
	int first = sharing_socket(SO_REUSEPORT, ip_name("127.0.0.1", 0));
	int second = sharing_socket(SO_REUSEPORT, local_name(first));

	EXPECT_OK(listen(first, 64) | listen(second, 64));
	for (int i = 0; i < 60; i++)
		connected_socket(SOCK_STREAM, local_name(first));
	EXPECT_OK(accept(first, NULL, NULL));
	EXPECT_OK(accept(second, NULL, NULL));
}

GUEST_TEST(tcp, unconnected)
{
	int fd = new_socket(AF_INET, SOCK_STREAM);
	struct name name = { .length = sizeof(name.storage) };
	char byte;

	EXPECT_STREQ(name_text(local_name(fd)), "0.0.0.0 0");
	EXPECT_ERRNO(getpeername(fd, &name.any, &name.length), ENOTCONN);
	EXPECT_ERRNO(recv(fd, &byte, 1, 0), ENOTCONN);
	EXPECT_ERRNO(accept(fd, NULL, NULL), EINVAL);
	EXPECT_ERRNO(shutdown(fd, SHUT_RDWR), ENOTCONN);
}

GUEST_TEST(tcp, epoll_outlasts_a_refusal)
{
	int server = bound_socket(SOCK_STREAM, ip_name("127.0.0.1", 0));
	int client = new_socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK);
	const int epolls[] = { epoll_create1(0), epoll_create1(0) };
	struct epoll_event event = { EPOLLIN, { .u64 = 0xfedcba9876543210 } };

	for (size_t i = 0; i < ARRAY_SIZE(epolls); i++)
		EXPECT_OK(epoll_ctl(epolls[i], EPOLL_CTL_ADD, client, &event));
	EXPECT_ERRNO(connect_to(client, local_name(server)), EINPROGRESS);
	EXPECT_EQ(epoll_wait(epolls[0], &event, 1, -1), 1);
	EXPECT_ERRNO(connect_to(client, local_name(server)), ECONNREFUSED);

	EXPECT_OK(listen(server, 1));
	EXPECT_ERRNO(connect_to(client, local_name(server)), EINPROGRESS);
	EXPECT_EQ(write(accept(server, NULL, NULL), "x", 1), 1);
	EXPECT_EQ(ready(client, POLLIN, -1), POLLIN);
	for (size_t i = 0; i < ARRAY_SIZE(epolls); i++) {
		event = (struct epoll_event){ 0 };
		EXPECT_EQ(epoll_wait(epolls[i], &event, 1, 0), 1);
		EXPECT_EQ(event.events == EPOLLIN && event.data.u64 == 0xfedcba9876543210, true);
	}
}

GUEST_TEST(tcp, refused_then_connected)
{
	int server = bound_socket(SOCK_STREAM, ip_name("127.0.0.1", 0));
	int client = new_socket(AF_INET, SOCK_STREAM);

	EXPECT_ERRNO(connect_to(client, local_name(server)), ECONNREFUSED);
	EXPECT_OK(listen(server, 1));
	EXPECT_OK(connect_to(client, local_name(server)));
}

GUEST_TEST(tcp, refused_without_blocking)
{
	int server = bound_socket(SOCK_STREAM, ip_name("127.0.0.1", 0));
	int client = new_socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK);

	EXPECT_ERRNO(connect_to(client, local_name(server)), EINPROGRESS);
	EXPECT_EQ(ready(client, POLLOUT, -1), POLLOUT | POLLERR | POLLHUP);
	EXPECT_EQ(get_option(client, SOL_SOCKET, SO_ERROR), ECONNREFUSED);
	EXPECT_EQ(get_option(client, SOL_SOCKET, SO_ERROR), 0);

	EXPECT_OK(listen(server, 1));
	EXPECT_ERRNO(connect_to(client, local_name(server)), ECONNABORTED);
	EXPECT_ERRNO(connect_to(client, local_name(server)), EINPROGRESS);
	EXPECT_EQ(ready(client, POLLOUT, -1), POLLOUT);
	put_text(client, "again");
	EXPECT_STREQ(receive_text(EXPECT_OK(accept(server, NULL, NULL)), NULL), "again");
}

GUEST_TEST(tcp, epoll_registration_survives_connect)
{
	int listener = listener_on(ip_name("127.0.0.1", 0), 1);
	int client = new_socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK);
	int epoll = EXPECT_OK(epoll_create1(0));
	struct epoll_event event = { .events = EPOLLIN };

	EXPECT_OK(epoll_ctl(epoll, EPOLL_CTL_ADD, client, &event));
	EXPECT_ERRNO(connect_to(client, local_name(listener)), EINPROGRESS);
	put_text(EXPECT_OK(accept(listener, NULL, NULL)), "hello");
	EXPECT_EQ(epoll_wait(epoll, &event, 1, -1), 1);
	EXPECT_EQ(event.events, EPOLLIN);
	EXPECT_OK(connect_to(client, local_name(listener)));
	EXPECT_ERRNO(connect_to(client, local_name(listener)), EISCONN);
}

GUEST_TEST(tcp, full_backlog_delays_connect)
{
	int listener = listener_on(ip_name("127.0.0.1", 0), 0);
	int late = new_socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK);
	int impatient = new_socket(AF_INET, SOCK_STREAM);

	connected_socket(SOCK_STREAM, local_name(listener));
	EXPECT_EQ(ready(listener, POLLIN, -1), POLLIN);
	set_timeout(impatient, SO_SNDTIMEO, 20);
	EXPECT_ERRNO(connect_to(impatient, local_name(listener)), EINPROGRESS);
	EXPECT_OK(close(impatient));
	EXPECT_ERRNO(connect_to(late, local_name(listener)), EINPROGRESS);
	EXPECT_EQ(ready(late, POLLOUT, 20), 0);
	EXPECT_ERRNO(connect_to(late, local_name(listener)), EALREADY);

	EXPECT_OK(accept(listener, NULL, NULL));
	EXPECT_EQ(ready(late, POLLOUT, -1), POLLOUT);
	put_text(late, "in the end");
	EXPECT_STREQ(receive_text(EXPECT_OK(accept(listener, NULL, NULL)), NULL), "in the end");
}

GUEST_TEST(tcp, burst_of_connections)
{
	int listener = listener_on(ip_name("127.0.0.1", 0), 128);
	struct name name = local_name(listener);

	for (int round = 0; round < 8; round++) {
		for (int i = 0; i < 100; i++) {
			autoclose int client = connected_socket(SOCK_STREAM, name);

			put_text(client, "hi");
		}
		for (int i = 0; i < 100; i++) {
			autoclose int server = EXPECT_OK(accept(listener, NULL, NULL));

			EXPECT_STREQ(receive_text(server, NULL), "hi");
		}
	}
}

GUEST_TEST(tcp, accept_sets_flags_and_inherits_options)
{
	static const int flags[] = { SOCK_NONBLOCK, SOCK_NONBLOCK | SOCK_CLOEXEC, 0, SOCK_CLOEXEC };
	int listener = listener_on(ip_name("127.0.0.1", 0), 1);

	set_option(listener, SOL_TCP, TCP_NODELAY, 1);
	for (size_t i = 0; i < ARRAY_SIZE(flags); i++) {
		connected_socket(SOCK_STREAM, local_name(listener));
		int fd = EXPECT_OK(accept4(listener, NULL, NULL, flags[i]));

		EXPECT_EQ(fcntl(fd, F_GETFL), O_RDWR | (flags[i] & SOCK_NONBLOCK));
		EXPECT_EQ(fcntl(fd, F_GETFD), flags[i] & SOCK_CLOEXEC ? FD_CLOEXEC : 0);
		EXPECT_EQ(get_option(fd, SOL_TCP, TCP_NODELAY), 1);
		EXPECT_EQ(get_option(fd, SOL_SOCKET, SO_ACCEPTCONN), 0);
	}
}

GUEST_TEST(tcp, accept_waits_as_told)
{
	int listener = listener_on(ip_name("127.0.0.1", 0), 1);

	start_ticks(5000, 0);
	EXPECT_ERRNO(accept(listener, NULL, NULL), EINTR);
	stop_ticks();
	set_timeout(listener, SO_RCVTIMEO, 10);
	EXPECT_ERRNO(accept(listener, NULL, NULL), EAGAIN);
	set_timeout(listener, SO_RCVTIMEO, 0);
	EXPECT_OK(fcntl(listener, F_SETFL, O_NONBLOCK));
	EXPECT_ERRNO(accept(listener, NULL, NULL), EAGAIN);
}

GUEST_TEST(tcp, accept_without_a_free_descriptor_keeps_the_connection)
{
	const struct rlimit few = { 32, 32 };
	int spare = OPEN("file", O_RDONLY);
	int listener = listener_on(ip_name("127.0.0.1", 0), 1);

	put_text(connected_socket(SOCK_STREAM, local_name(listener)), "still here");
	EXPECT_OK(setrlimit(RLIMIT_NOFILE, &few));
	while (dup(spare) >= 0)
		continue;
	EXPECT_ERRNO(accept(listener, NULL, NULL), EMFILE);
	EXPECT_OK(close(spare));
	EXPECT_EQ(ready(listener, POLLIN, 0), POLLIN);
	EXPECT_EQ(accept(listener, NULL, NULL), spare);
	EXPECT_STREQ(receive_text(spare, NULL), "still here");
}

GUEST_TEST(tcp, shutdown_ends_accept)
{
	int listener = listener_on(ip_name("127.0.0.1", 0), 1);
	struct event returned = event_new();
	pid_t child = EXPECT_OK(fork());

	if (child == 0) {
		EXPECT_ERRNO(accept(listener, NULL, NULL), EINVAL);
		event_post(returned);
		_exit(0);
	}
	EXPECT(event_stays_quiet(returned));
	EXPECT_OK(shutdown(listener, SHUT_RDWR));
	EXPECT_EQ(exit_code(child), 0);
	EXPECT_EQ(get_option(listener, SOL_SOCKET, SO_ACCEPTCONN), 0);
}

GUEST_TEST(tcp, close_with_unread_data_resets)
{
	int listener = listener_on(ip_name("127.0.0.1", 0), 1);
	int client = connected_socket(SOCK_STREAM, local_name(listener));
	int server = EXPECT_OK(accept(listener, NULL, NULL));

	put_text(client, "unread");
	EXPECT_EQ(ready(server, POLLIN, -1), POLLIN);
	EXPECT_OK(close(server));
	EXPECT_STREQ(receive_text(client, NULL), "ECONNRESET");
}

GUEST_TEST(tcp, one_write_succeeds_after_the_peer_closes)
{
	int listener = listener_on(ip_name("127.0.0.1", 0), 1);
	int client = connected_socket(SOCK_STREAM, local_name(listener));

	EXPECT_OK(close(EXPECT_OK(accept(listener, NULL, NULL))));
	EXPECT_STREQ(receive_text(client, NULL), "");
	put_text(client, "too late");
	EXPECT(ready(client, 0, -1) & POLLHUP);

	pid_t child = EXPECT_OK(fork());
	if (child == 0) {
		put_text(client, "fatal");
		_exit(0);
	}
	EXPECT_EQ(exit_code(child), 128 + SIGPIPE);
}

GUEST_TEST(tcp, no_write_succeeds_after_shutdown)
{
	int listener = listener_on(ip_name("127.0.0.1", 0), 1);
	int client = connected_socket(SOCK_STREAM, local_name(listener));

	EXPECT(signal(SIGPIPE, SIG_IGN) != SIG_ERR);
	EXPECT_OK(shutdown(client, SHUT_WR));
	EXPECT_ERRNO(write(client, "x", 1), EPIPE);
}
