/* What all sockets share: creation, options, bad arguments, and what stays out of reach. */
#include "test/guest/socket.h"

#include <linux/filter.h>
#include <netinet/tcp.h>
#include <sys/resource.h>

/* Since Linux 6.5. */
#define PASSPIDFD 76
#define PEERPIDFD 77

GUEST_TEST(socket, kinds)
{
	static const int kinds[][3] = {
		{ AF_UNIX, SOCK_STREAM, 0 },           { AF_UNIX, SOCK_DGRAM, 0 },
		{ AF_UNIX, SOCK_SEQPACKET, 0 },        { AF_INET, SOCK_STREAM, IPPROTO_TCP },
		{ AF_INET, SOCK_DGRAM, IPPROTO_UDP },  { AF_INET6, SOCK_STREAM, IPPROTO_TCP },
		{ AF_INET6, SOCK_DGRAM, IPPROTO_UDP }, { AF_NETLINK, SOCK_RAW, 0 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		int fd = new_socket(kinds[i][0], kinds[i][1] | SOCK_NONBLOCK | SOCK_CLOEXEC);

		EXPECT_EQ(get_option(fd, SOL_SOCKET, SO_DOMAIN), kinds[i][0]);
		EXPECT_EQ(get_option(fd, SOL_SOCKET, SO_TYPE), kinds[i][1]);
		EXPECT_EQ(get_option(fd, SOL_SOCKET, SO_PROTOCOL), kinds[i][2]);
		EXPECT_EQ(local_name(fd).any.sa_family, kinds[i][0]);
		EXPECT_EQ(fcntl(fd, F_GETFL), O_RDWR | O_NONBLOCK);
		EXPECT_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
		EXPECT_EQ(FSTAT(fd).st_mode, S_IFSOCK | 0777);
		EXPECT_EQ(FSTAT(fd).st_uid, geteuid());
	}
}

GUEST_TEST(socket, bad_arguments)
{
	struct name name = ip_name("127.0.0.1", 0);
	int fd = new_socket(AF_INET, SOCK_STREAM);
	int ends[2];

	EXPECT_ERRNO(socket(AF_UNSPEC, SOCK_STREAM, 0), EAFNOSUPPORT);
	EXPECT_ERRNO(socket(AF_INET, SOCK_STREAM, IPPROTO_UDP), EPROTONOSUPPORT);
	EXPECT_ERRNO(socket(AF_UNIX, SOCK_STREAM | 0x100, 0), EINVAL);
	EXPECT_ERRNO(socketpair(AF_INET, SOCK_STREAM, 0, ends), EOPNOTSUPP);
	EXPECT_ERRNO(SYS(socketpair, AF_UNIX, SOCK_STREAM, 0, bad_address()), EFAULT);
	EXPECT_ERRNO(listen(CLOSED_FD, 1), EBADF);
	EXPECT_ERRNO(listen(OPEN("file", O_RDONLY), 1), ENOTSOCK);
	EXPECT_ERRNO(bind(fd, bad_address(), name.length), EFAULT);
	EXPECT_ERRNO(bind(fd, &name.any, 4), EINVAL);
	EXPECT_ERRNO(bind(fd, &name.any, 4096), EINVAL);
	EXPECT_ERRNO(getsockname(fd, &name.any, bad_address()), EFAULT);
	EXPECT_ERRNO(sendmsg(fd, bad_address(), 0), EFAULT);
	EXPECT_ERRNO(shutdown(fd, 7), EINVAL);
	EXPECT_OK(bind(fd, before_bad_address(&name.in, name.length), name.length));
}

GUEST_TEST(socket, short_address_buffer)
{
	int fd = bound_socket(SOCK_STREAM, ip_name("127.0.0.1", 0));
	struct name name = { .length = 4, .storage = { 0 } };

	EXPECT_OK(getsockname(fd, &name.any, &name.length));
	EXPECT_EQ(name.length, sizeof(name.in));
	EXPECT_EQ(port_of(name), port_of(local_name(fd)));
	EXPECT_EQ(name.in.sin_addr.s_addr, 0);
}

GUEST_TEST(socket, pair_needs_two_free_numbers)
{
	int last = EXPECT_OK(dup(0));
	struct rlimit limit = { last + 1, last + 1 };
	int ends[2];

	EXPECT_OK(close(last));
	EXPECT_OK(setrlimit(RLIMIT_NOFILE, &limit));
	EXPECT_ERRNO(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), EMFILE);
	EXPECT_EQ(socket(AF_UNIX, SOCK_STREAM, 0), last);
}

GUEST_TEST(socket, options_read_back)
{
	int fd = new_socket(AF_INET, SOCK_STREAM);
	struct linger linger = { 5, 7 };
	socklen_t length = sizeof(linger);
	int zero = 0;

	set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 9);
	EXPECT_EQ(get_option(fd, SOL_SOCKET, SO_KEEPALIVE), 1);
	set_option(fd, SOL_TCP, TCP_KEEPIDLE, 30);
	EXPECT_EQ(get_option(fd, SOL_TCP, TCP_KEEPIDLE), 30);
	set_option(fd, SOL_SOCKET, SO_RCVBUF, 16384);
	EXPECT_EQ(get_option(fd, SOL_SOCKET, SO_RCVBUF), 32768);
	EXPECT_OK(setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, length));
	EXPECT_OK(getsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, &length));
	EXPECT(linger.l_onoff == 1 && linger.l_linger == 7);

	EXPECT_ERRNO(setsockopt(fd, SOL_TCP, TCP_KEEPCNT, &zero, sizeof(zero)), EINVAL);
	EXPECT_ERRNO(setsockopt(fd, SOL_TCP, TCP_NODELAY, &zero, 1), EINVAL);
	EXPECT_ERRNO(setsockopt(fd, SOL_SOCKET, 9999, &zero, sizeof(zero)), ENOPROTOOPT);
	fd = new_socket(AF_UNIX, SOCK_STREAM);
	EXPECT_ERRNO(setsockopt(fd, SOL_TCP, TCP_NODELAY, &zero, sizeof(zero)), EOPNOTSUPP);
}

/* Enough sockets come and go meanwhile for the sandbox to look for ones that nobody holds. */
GUEST_TEST(socket, keeps_its_name_in_flight)
{
	int listener = listener_on(ip_name("127.0.0.1", 0), 1);
	int client = connected_socket(SOCK_STREAM, local_name(listener));
	int ends[2], others[2];

	EXPECT_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	send_descriptor(ends[0], NULL, client);
	EXPECT_OK(close(client));
	for (int i = 0; i < 6000; i++) {
		EXPECT_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, others));
		EXPECT_OK(close(others[0]) | close(others[1]));
	}
	EXPECT_NAME(peer_name(receive_descriptor(ends[1])), local_name(listener));
}

GUEST_TEST(socket, options_that_reach_out_are_refused, .sandbox_only = true)
{
	struct sock_filter accept_all = BPF_STMT(BPF_RET | BPF_K, UINT32_MAX);
	struct sock_fprog program = { 1, &accept_all };
	int ends[2], value = 1;
	socklen_t length = sizeof(value);

	EXPECT_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	EXPECT_ERRNO(getsockopt(ends[0], SOL_SOCKET, PEERPIDFD, &value, &length), ENOPROTOOPT);
	EXPECT_ERRNO(setsockopt(ends[0], SOL_SOCKET, PASSPIDFD, &value, length), ENOPROTOOPT);
	EXPECT_ERRNO(setsockopt(ends[0], SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program)),
		     ENOPROTOOPT);
	EXPECT_ERRNO(socket(AF_PACKET, SOCK_RAW, 0), EPERM);
	EXPECT_ERRNO(socket(AF_INET, SOCK_RAW, IPPROTO_ICMP), EPERM);
	EXPECT_ERRNO(socket(AF_VSOCK, SOCK_STREAM, 0), EAFNOSUPPORT);
}

GUEST_TEST(socket, early_write_never_arrives)
{
	int listener = listener_on(ip_name("127.0.0.1", 0), 1);
	int client = new_socket(AF_INET, SOCK_STREAM);

	(void)send(client, "early", 5, MSG_NOSIGNAL);
	EXPECT_OK(connect_to(client, local_name(listener)));
	put_text(client, "late");
	EXPECT_STREQ(receive_text(EXPECT_OK(accept(listener, NULL, NULL)), NULL), "late");
}

/* The line of a table in /proc/net that holds `key`, or "". */
static const char *listed(const char *table, const char *key)
{
	FILE *file = fopen(xasprintf("/proc/net/%s", table), "re");
	char line[512];

	EXPECT(file);
	while (fgets(line, sizeof(line), file))
		if (strstr(line, key))
			return xstrdup(line);
	return "";
}

static const char *inode_key(int fd)
{
	return xasprintf(" %lu ", FSTAT(fd).st_ino);
}

GUEST_TEST(socket, listed_in_proc)
{
	int listener = listener_on(ip_name("127.0.0.1", 0), 1);
	int client = connected_socket(SOCK_STREAM, local_name(listener));
	int port = port_of(local_name(listener));
	const char *client_key = inode_key(client);

	EXPECT(strstr(listed("tcp", inode_key(listener)),
		      xasprintf(": 0100007F:%04X 00000000:0000 0A ", port)));
	EXPECT(strstr(listed("tcp", client_key), xasprintf(" 0100007F:%04X 01 ", port)));
	EXPECT_OK(close(client));
	EXPECT_STREQ(listed("tcp", client_key), "");
	EXPECT(strstr(listed("udp", inode_key(bound_socket(SOCK_DGRAM, ip_name("127.0.0.2", 0)))),
		      ": 0200007F:"));
	EXPECT(strstr(listed("unix", inode_key(listener_on(path_name("named"), 1))), " named\n"));
}
