/* Unix sockets: names, descriptors and credentials. */
#include "test/guest/socket.h"

static const int types[] = { SOCK_STREAM, SOCK_SEQPACKET, SOCK_DGRAM };

static struct ucred peer_cred(int fd)
{
	struct ucred cred;
	socklen_t length = sizeof(cred);

	EXPECT_OK(getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &cred, &length));
	return cred;
}

static void expect_cred(struct ucred cred, pid_t pid, uid_t uid, gid_t gid)
{
	EXPECT_EQ(cred.pid, pid);
	EXPECT_EQ(cred.uid, uid);
	EXPECT_EQ(cred.gid, gid);
}

/* Two connected sockets that did not start out as a pair. */
static void connect_by_name(int type, int ends[2])
{
	int named = bound_socket(type, abstract_name(xasprintf("%d", type)));

	if (type != SOCK_DGRAM)
		EXPECT_OK(listen(named, 1));
	ends[0] = connected_socket(type, local_name(named));
	ends[1] = type == SOCK_DGRAM ? named : EXPECT_OK(accept(named, NULL, NULL));
}

FILE_TEST(unix, path)
{
	int listener = listener_on(path_name("dir/sock"), 1);
	int client = new_socket(AF_UNIX, SOCK_STREAM);
	struct name from;

	EXPECT_EQ(LSTAT("dir/sock").st_mode, S_IFSOCK | 0755);
	EXPECT_ERRNO(bind_to(client, path_name("dir/sock")), EADDRINUSE);
	EXPECT_ERRNO(connect_to(client, path_name("missing")), ENOENT);
	EXPECT_ERRNO(connect_to(client, path_name("file")), ECONNREFUSED);
	EXPECT_ERRNO(connect_to(new_socket(AF_UNIX, SOCK_DGRAM), path_name("dir/sock")),
		     EPROTOTYPE);

	EXPECT_OK(rename("dir/sock", "moved"));
	EXPECT_OK(symlink("moved", "alias"));
	EXPECT_OK(connect_to(client, path_name("alias")));
	EXPECT_STREQ(name_text(peer_name(client)), "dir/sock");
	int server = EXPECT_OK(accept(listener, NULL, NULL));
	EXPECT_EQ(peer_name(server).length, sizeof(sa_family_t));
	put_text(server, "hello");
	EXPECT_STREQ(receive_text(client, &from), "hello");
	EXPECT_STREQ(name_text(from), "dir/sock");

	EXPECT_OK(close(listener));
	EXPECT_ERRNO(connect_to(new_socket(AF_UNIX, SOCK_STREAM), path_name("moved")),
		     ECONNREFUSED);
}

GUEST_TEST(unix, connect_needs_write_permission, .unprivileged = true)
{
	listener_on(path_name("sock"), 1);
	EXPECT_OK(chmod("sock", 0555));
	EXPECT_ERRNO(connect_to(new_socket(AF_UNIX, SOCK_STREAM), path_name("sock")), EACCES);
}

GUEST_TEST(unix, abstract_names)
{
	struct name name = abstract_name("taken");
	int first = bound_socket(SOCK_STREAM, name);
	int second = new_socket(AF_UNIX, SOCK_STREAM);

	EXPECT_ERRNO(bind_to(second, name), EADDRINUSE);
	bound_socket(SOCK_DGRAM, name);
	EXPECT_OK(close(first));
	EXPECT_OK(bind_to(second, name));
	EXPECT_NAME(local_name(second), name);

	name.length = sizeof(sa_family_t);
	EXPECT_EQ(local_name(bound_socket(SOCK_DGRAM, name)).length, sizeof(sa_family_t) + 6);
}

GUEST_TEST(unix, full_backlog)
{
	struct name name = abstract_name("busy");
	int listener = listener_on(name, 0);
	struct event connected = event_new();

	connected_socket(SOCK_STREAM, name);
	EXPECT_ERRNO(connect_to(new_socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK), name), EAGAIN);

	pid_t child = EXPECT_OK(fork());
	if (child == 0) {
		connected_socket(SOCK_STREAM, name);
		event_post(connected);
		_exit(0);
	}
	EXPECT(event_stays_quiet(connected));
	EXPECT_OK(accept(listener, NULL, NULL));
	EXPECT_EQ(exit_code(child), 0);
	expect_cred(peer_cred(EXPECT_OK(accept(listener, NULL, NULL))), child, geteuid(),
		    getegid());
}

GUEST_TEST(unix, message_boundaries)
{
	int ends[2];

	for (int i = 0; i < 4; i++) {
		if (i < 2)
			EXPECT_OK(socketpair(AF_UNIX, types[1 + i], 0, ends));
		else
			connect_by_name(types[i - 1], ends);
		put_text(ends[0], "one");
		EXPECT_EQ(send(ends[0], "", 0, 0), 0);
		put_text(ends[0], "two");
		EXPECT_STREQ(receive_text(ends[1], NULL), "one");
		EXPECT_STREQ(receive_text(ends[1], NULL), "");
		EXPECT_STREQ(receive_text(ends[1], NULL), "two");
	}
}

GUEST_TEST(unix, descriptors_share_their_offset)
{
	int file = OPEN("file", O_RDONLY);
	int ends[2], many[253], received[253];

	for (size_t i = 0; i < ARRAY_SIZE(many); i++)
		many[i] = file;
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		connect_by_name(types[i], ends);
		send_descriptor(ends[0], NULL, file);
		EXPECT_OK(lseek(receive_descriptor(ends[1]), 10 + i, SEEK_SET));
		EXPECT_EQ(lseek(file, 0, SEEK_CUR), 10 + i);

		EXPECT_OK(send_control(ends[0], NULL, SOL_SOCKET, SCM_RIGHTS, many, sizeof(many)));
		receive_control(ends[1], SOL_SOCKET, SCM_RIGHTS, received, sizeof(received));
		EXPECT(same_file(FSTAT(received[252]), FSTAT(file)));
		EXPECT_OK(close_range(received[0], received[252], 0));

		const int closed = CLOSED_FD;
		EXPECT_ERRNO(send_control(ends[0], NULL, SOL_SOCKET, SCM_RIGHTS, &closed,
					  sizeof(closed)),
			     EBADF);
	}
}

/* The listener is in no table of descriptors meanwhile, like one that is being handed out. */
GUEST_TEST(unix, listing_sockets_spares_those_in_flight)
{
	struct name name = abstract_name("nested");
	int listener = listener_on(name, 1);
	int inner[2], outer[2];

	EXPECT_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, inner));
	EXPECT_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, outer));
	send_descriptor(inner[0], NULL, listener);
	send_descriptor(outer[0], NULL, inner[1]);
	EXPECT_OK(close(listener) | close(inner[1]));
	for (int i = 0; i < 8; i++)
		EXPECT_OK(close(OPEN("/proc/net/tcp", O_RDONLY)));

	listener = receive_descriptor(receive_descriptor(outer[1]));
	connected_socket(SOCK_STREAM, name);
	EXPECT_OK(accept(listener, NULL, NULL));
}

GUEST_TEST(unix, credentials, .unprivileged = true)
{
	struct ucred own = { getpid(), getuid(), getgid() }, cred;
	int ends[2];

	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		connect_by_name(types[i], ends);
		set_option(ends[1], SOL_SOCKET, SO_PASSCRED, 1);
		put_text(ends[0], "x");
		receive_control(ends[1], SOL_SOCKET, SCM_CREDENTIALS, &cred, sizeof(cred));
		expect_cred(cred, own.pid, own.uid, own.gid);

		EXPECT_OK(send_control(ends[0], NULL, SOL_SOCKET, SCM_CREDENTIALS, &own,
				       sizeof(own)));
		receive_control(ends[1], SOL_SOCKET, SCM_CREDENTIALS, &cred, sizeof(cred));
		expect_cred(cred, own.pid, own.uid, own.gid);

		cred.uid = 0;
		EXPECT_ERRNO(send_control(ends[0], NULL, SOL_SOCKET, SCM_CREDENTIALS, &cred,
					  sizeof(cred)),
			     EPERM);
	}
}

GUEST_TEST(unix, credentials_of_another_user, .needs_root = true)
{
	struct name name = abstract_name("users");
	int listener = listener_on(name, 1);
	struct ucred cred;
	pid_t parent = getpid();
	gid_t group = getegid();

	set_option(listener, SOL_SOCKET, SO_PASSCRED, 1);
	pid_t child = EXPECT_OK(fork());
	if (child == 0) {
		become(ALICE, STAFF);
		int client = connected_socket(SOCK_STREAM, name);
		expect_cred(peer_cred(client), parent, 0, group);
		put_text(client, "x");
		_exit(0);
	}
	EXPECT_EQ(exit_code(child), 0);

	int server = EXPECT_OK(accept(listener, NULL, NULL));
	expect_cred(peer_cred(server), child, ALICE, STAFF);
	receive_control(server, SOL_SOCKET, SCM_CREDENTIALS, &cred, sizeof(cred));
	expect_cred(cred, child, ALICE, STAFF);
}

GUEST_TEST(unix, datagram_sources)
{
	int server = bound_socket(SOCK_DGRAM, path_name("server"));
	int client = bound_socket(SOCK_DGRAM, path_name("client"));
	struct name to = path_name("server"), from;

	send_text(new_socket(AF_UNIX, SOCK_DGRAM), "nameless", to);
	send_text(client, "named", to);
	send_descriptor(client, &to, server);
	EXPECT_STREQ(receive_text(server, &from), "nameless");
	EXPECT_EQ(from.length, 0);
	EXPECT_STREQ(receive_text(server, &from), "named");
	EXPECT_STREQ(name_text(from), "client");
	EXPECT_NAME(local_name(receive_descriptor(server)), to);

	EXPECT_OK(connect_to(server, from));
	EXPECT_ERRNO(connect_to(new_socket(AF_UNIX, SOCK_DGRAM), to), EPERM);
}

/* The writer is gone long before the reader has made room for the last of them. */
GUEST_TEST(unix, datagrams_are_never_lost)
{
	struct name name = abstract_name("slow");
	int server = bound_socket(SOCK_DGRAM, name);
	pid_t child = EXPECT_OK(fork());
	int number;

	if (child == 0) {
		int client = connected_socket(SOCK_DGRAM, name);

		for (int i = 0; i < 2000; i++) {
			if (i % 700 == 699)
				EXPECT_OK(sendto(client, &i, sizeof(i), 0, &name.any, name.length));
			else
				EXPECT_OK(write(client, &i, sizeof(i)));
		}
		_exit(0);
	}
	for (int i = 0; i < 2000; i++) {
		if (i % 400 == 0)
			usleep(20000);
		EXPECT_EQ(read(server, &number, sizeof(number)), sizeof(number));
		EXPECT_EQ(number, i);
	}
	EXPECT_EQ(exit_code(child), 0);
}

GUEST_TEST(unix, datagram_peer_restarts)
{
	struct name name = abstract_name("log");
	int server = bound_socket(SOCK_DGRAM, name);
	int client = connected_socket(SOCK_DGRAM, name);

	EXPECT_OK(close(server));
	server = bound_socket(SOCK_DGRAM, name);
	EXPECT_EQ(send(client, "lost", 4, 0), -1);
	EXPECT_OK(connect_to(client, name));
	put_text(client, "found");
	EXPECT_STREQ(receive_text(server, NULL), "found");
}
