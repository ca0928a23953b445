/* UDP on loopback. */
#include "test/guest/socket.h"

static int udp_on(const char *ip)
{
	return bound_socket(SOCK_DGRAM, ip_name(ip, 0));
}

static void exchange(const char *ip)
{
	int server = udp_on(ip);
	int client = new_socket(local_name(server).any.sa_family, SOCK_DGRAM);
	struct name from;

	send_text(client, "ping", local_name(server));
	EXPECT_STREQ(receive_text(server, &from), "ping");
	EXPECT_NAME(from, ip_name(ip, port_of(local_name(client))));
	send_text(server, "", from);
	EXPECT_STREQ(receive_text(client, &from), "");
	EXPECT_NAME(from, local_name(server));
}

GUEST_TEST(udp, ipv4)
{
	exchange("127.0.0.1");
}

GUEST_TEST(udp, ipv6)
{
	exchange("::1");
}

GUEST_TEST(udp, sources_stay_right_after_plain_reads)
{
	int server = udp_on("127.0.0.1");
	int clients[] = { udp_on("127.0.0.2"), udp_on("127.0.0.3"), udp_on("127.0.0.4") };
	struct name to = local_name(server), from;

	for (int round = 0; round < 4; round++) {
		for (int i = 0; i < 100; i++)
			send_text(clients[i % 3], xasprintf("%d", i), to);
		for (int i = 0; i < 100; i++) {
			bool plain = i % 7 < 4;

			EXPECT_STREQ(receive_text(server, plain ? NULL : &from),
				     xasprintf("%d", i));
			if (!plain)
				EXPECT_NAME(from, local_name(clients[i % 3]));
		}
	}
}

GUEST_TEST(udp, connected_hears_only_its_peer)
{
	int server = udp_on("127.0.0.1"), stranger = udp_on("127.0.0.1");
	int client = connected_socket(SOCK_DGRAM, local_name(server));
	struct name from, nobody = { .length = sizeof(sa_family_t), .any.sa_family = AF_UNSPEC };

	put_text(client, "first");
	send_text(client, "second", local_name(server));
	EXPECT_STREQ(receive_text(server, &from), "first");
	EXPECT_STREQ(receive_text(server, NULL), "second");
	EXPECT_NAME(from, local_name(client));
	send_text(stranger, "noise", from);
	send_text(server, "answer", from);
	EXPECT_STREQ(receive_text(client, NULL), "answer");

	EXPECT_OK(connect_to(client, nobody));
	EXPECT_STREQ(name_text(local_name(client)), "0.0.0.0 0");
	EXPECT_ERRNO(getpeername(client, &from.any, &from.length), ENOTCONN);
}

GUEST_TEST(udp, refused)
{
	/* Being connected to itself, it holds its port and yet takes nothing from others. */
	int deaf = udp_on("127.0.0.1");
	EXPECT_OK(connect_to(deaf, local_name(deaf)));
	int client = connected_socket(SOCK_DGRAM | SOCK_NONBLOCK, local_name(deaf));
	struct name from;

	put_text(client, "anyone?");
	EXPECT(ready(client, POLLIN, -1));
	EXPECT_STREQ(receive_text(client, &from), "ECONNREFUSED");
	EXPECT_STREQ(receive_text(client, &from), "EAGAIN");

	put_text(client, "anyone?");
	EXPECT(ready(client, POLLIN, -1));
	EXPECT_EQ(get_option(client, SOL_SOCKET, SO_ERROR), ECONNREFUSED);
	EXPECT_STREQ(receive_text(client, &from), "EAGAIN");
}

GUEST_TEST(udp, sizes)
{
	int fd = udp_on("127.0.0.1");
	struct name self = local_name(fd);
	char *data = repeated('x', 65508);
	struct iovec iov = { data, 2 };
	struct msghdr message = { .msg_iov = &iov, .msg_iovlen = 1 };

	EXPECT_ERRNO(sendmsg(fd, &message, 0), EDESTADDRREQ);
	EXPECT_ERRNO(sendto(fd, data, 65508, 0, &self.any, self.length), EMSGSIZE);
	EXPECT_ERRNO(sendto(fd, bad_address(), 1, 0, &self.any, self.length), EFAULT);
	EXPECT_EQ(sendto(fd, data, 65507, 0, &self.any, self.length), 65507);
	EXPECT_EQ(recvmsg(fd, &message, MSG_PEEK | MSG_TRUNC), 65507);
	EXPECT_EQ(recvmsg(fd, &message, 0), 2);
	EXPECT_EQ(message.msg_flags, MSG_TRUNC);
	EXPECT_ERRNO(recvmsg(fd, &message, MSG_DONTWAIT), EAGAIN);
}

GUEST_TEST(udp, overflow_drops_and_never_blocks)
{
	int server = udp_on("127.0.0.1");
	int client = connected_socket(SOCK_DGRAM, local_name(server));
	char data[1024] = "";
	int count = 0;

	set_option(server, SOL_SOCKET, SO_RCVBUF, 65536);
	for (int i = 0; i < 2000; i++)
		EXPECT_OK(write(client, data, sizeof(data)));
	while (recv(server, data, sizeof(data), MSG_DONTWAIT) > 0)
		count++;
	EXPECT(count > 0 && count < 2000);
}

GUEST_TEST(udp, control_messages)
{
	int fd = udp_on("127.0.0.9");
	struct name self = local_name(fd);
	struct in_pktinfo info;
	struct timeval stamp;
	int ttl = 7;

	set_option(fd, SOL_IP, IP_PKTINFO, 1);
	set_option(fd, SOL_IP, IP_RECVTTL, 1);
	set_option(fd, SOL_SOCKET, SO_TIMESTAMP, 1);
	for (int i = 0; i < 3; i++)
		EXPECT_OK(send_control(fd, &self, SOL_IP, IP_TTL, &ttl, sizeof(ttl)));
	receive_control(fd, SOL_IP, IP_PKTINFO, &info, sizeof(info));
	EXPECT_EQ(info.ipi_addr.s_addr, self.in.sin_addr.s_addr);
	ttl = 0;
	receive_control(fd, SOL_IP, IP_TTL, &ttl, sizeof(ttl));
	EXPECT_EQ(ttl, 7);
	receive_control(fd, SOL_SOCKET, SCM_TIMESTAMP, &stamp, sizeof(stamp));
	EXPECT(labs(time(NULL) - stamp.tv_sec) < 60);
}

GUEST_TEST(udp, batches)
{
	int server = udp_on("127.0.0.1"), client = udp_on("127.0.0.1");
	struct name names[4];
	char texts[4][4] = { "a", "bb", "ccc" };
	struct iovec iov[4];
	struct mmsghdr batch[4];

	for (int i = 0; i < 4; i++) {
		names[i] = local_name(server);
		iov[i] = (struct iovec){ texts[i], strlen(texts[i]) };
		batch[i] = (struct mmsghdr){ .msg_hdr = { &names[i].any, names[i].length, &iov[i],
							  1 } };
	}
	EXPECT_EQ(sendmmsg(client, batch, 3, 0), 3);
	EXPECT_EQ(batch[2].msg_len, 3);

	memset(texts, 0, sizeof(texts));
	EXPECT_EQ(recvmmsg(server, batch, 4, MSG_WAITFORONE, NULL), 3);
	EXPECT_STREQ(texts[1], "bb");
	EXPECT_EQ(batch[1].msg_len, 2);
	EXPECT_NAME(names[2], local_name(client));
}

GUEST_TEST(udp, receive_waits_as_told)
{
	int fd = udp_on("127.0.0.1");
	struct name from;

	start_ticks(5000, 0);
	EXPECT_STREQ(receive_text(fd, &from), "EINTR");
	stop_ticks();
	set_timeout(fd, SO_RCVTIMEO, 10);
	EXPECT_STREQ(receive_text(fd, &from), "EAGAIN");
	EXPECT_ERRNO(shutdown(fd, SHUT_RDWR), ENOTCONN);
	EXPECT_STREQ(receive_text(fd, &from), "");
}
