#include "test/guest/socket.h"

#include <arpa/inet.h>

#define PATH_OFFSET offsetof(struct sockaddr_un, sun_path)

union control {
	struct cmsghdr header;
	char bytes[2048];
};

struct name ip_name(const char *text, int port)
{
	struct name name = { .storage = { 0 } };

	if (inet_pton(AF_INET, text, &name.in.sin_addr) == 1) {
		name.in.sin_family = AF_INET;
		name.length = sizeof(name.in);
	} else {
		EXPECT_EQ(inet_pton(AF_INET6, text, &name.in6.sin6_addr), 1);
		name.in6.sin6_family = AF_INET6;
		name.length = sizeof(name.in6);
	}
	name.in.sin_port = htons(port);
	return name;
}

struct name path_name(const char *path)
{
	struct name name = { .length = PATH_OFFSET + strlen(path) + 1, .un.sun_family = AF_UNIX };

	EXPECT_OK(format_into(name.un.sun_path, sizeof(name.un.sun_path), "%s", path));
	return name;
}

struct name abstract_name(const char *suffix)
{
	struct name name = path_name(xasprintf("@runsbx-test-%d-%s", getpid(), suffix));

	name.un.sun_path[0] = '\0';
	name.length--;
	return name;
}

struct name local_name(int fd)
{
	struct name name = { .length = sizeof(name.storage), .storage = { 0 } };

	EXPECT_OK(getsockname(fd, &name.any, &name.length));
	return name;
}

struct name peer_name(int fd)
{
	struct name name = { .length = sizeof(name.storage), .storage = { 0 } };

	EXPECT_OK(getpeername(fd, &name.any, &name.length));
	return name;
}

int port_of(struct name name)
{
	return ntohs(name.in.sin_port);
}

const char *name_text(struct name name)
{
	char text[INET6_ADDRSTRLEN];
	int size = (int)name.length - (int)PATH_OFFSET;

	if (size <= 0)
		return "";
	if (name.any.sa_family == AF_UNIX && name.un.sun_path[0])
		return xasprintf("%.*s", size, name.un.sun_path);
	if (name.any.sa_family == AF_UNIX)
		return xasprintf("@%.*s", size - 1, name.un.sun_path + 1);
	if (name.any.sa_family == AF_INET)
		inet_ntop(AF_INET, &name.in.sin_addr, text, sizeof(text));
	else
		inet_ntop(AF_INET6, &name.in6.sin6_addr, text, sizeof(text));
	return xasprintf("%s %d", text, port_of(name));
}

int bind_to(int fd, struct name name)
{
	return bind(fd, &name.any, name.length);
}

int connect_to(int fd, struct name name)
{
	return connect(fd, &name.any, name.length);
}

int new_socket(int family, int type)
{
	if (family == AF_INET6) {
		autoclose int probe = socket(AF_INET6, SOCK_DGRAM, 0);

		if (probe < 0 || bind_to(probe, ip_name("::1", 0)) < 0)
			SKIP("no IPv6");
	}
	return EXPECT_OK(socket(family, type, 0));
}

int bound_socket(int type, struct name name)
{
	int fd = new_socket(name.any.sa_family, type);

	EXPECT_OK(bind_to(fd, name));
	return fd;
}

int listener_on(struct name name, int backlog)
{
	int fd = bound_socket(SOCK_STREAM, name);

	EXPECT_OK(listen(fd, backlog));
	return fd;
}

int connected_socket(int type, struct name name)
{
	int fd = new_socket(name.any.sa_family, type);

	EXPECT_OK(connect_to(fd, name));
	return fd;
}

int get_option(int fd, int level, int option)
{
	int value = -1;
	socklen_t length = sizeof(value);

	EXPECT_OK(getsockopt(fd, level, option, &value, &length));
	EXPECT_EQ(length, sizeof(value));
	return value;
}

void set_option(int fd, int level, int option, int value)
{
	EXPECT_OK(setsockopt(fd, level, option, &value, sizeof(value)));
}

void set_timeout(int fd, int option, int milliseconds)
{
	struct timeval time = { milliseconds / 1000, milliseconds % 1000 * 1000L };

	EXPECT_OK(setsockopt(fd, SOL_SOCKET, option, &time, sizeof(time)));
}

int ready(int fd, int events, int milliseconds)
{
	struct pollfd entry = { .fd = fd, .events = (short)events };

	EXPECT_OK(poll(&entry, 1, milliseconds));
	return entry.revents;
}

void send_text(int fd, const char *text, struct name to)
{
	EXPECT_EQ(EXPECT_OK(sendto(fd, text, strlen(text), 0, &to.any, to.length)), strlen(text));
}

const char *receive_text(int fd, struct name *from)
{
	char text[256] = "";

	if (from)
		from->length = sizeof(from->storage);
	if (recvfrom(fd, text, sizeof(text) - 1, 0, from ? &from->any : NULL,
		     from ? &from->length : NULL) < 0)
		return errno_name(errno);
	return xstrdup(text);
}

long send_control(int fd, const struct name *to, int level, int type, const void *data, size_t size)
{
	union control control = { .header = { CMSG_LEN(size), level, type } };
	char byte = 'x';
	struct iovec iov = { &byte, 1 };
	struct msghdr message = {
		.msg_name = to ? (void *)&to->any : NULL,
		.msg_namelen = to ? to->length : 0,
		.msg_iov = &iov,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = CMSG_SPACE(size),
	};

	memcpy(control.bytes + CMSG_LEN(0), data, size);
	return sendmsg(fd, &message, 0);
}

void receive_control(int fd, int level, int type, void *data, size_t size)
{
	union control control;
	char byte;
	struct iovec iov = { &byte, 1 };
	struct msghdr message = {
		.msg_iov = &iov,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};

	EXPECT_EQ(EXPECT_OK(recvmsg(fd, &message, 0)), 1);
	EXPECT_EQ(message.msg_flags & MSG_CTRUNC, 0);
	for (struct cmsghdr *part = CMSG_FIRSTHDR(&message); part;
	     part = CMSG_NXTHDR(&message, part)) {
		if (part->cmsg_level == level && part->cmsg_type == type) {
			EXPECT_EQ(part->cmsg_len, CMSG_LEN(size));
			memcpy(data, CMSG_DATA(part), size);
			return;
		}
	}
	FAIL("no control message of level %d and type %d", level, type);
}

void send_descriptor(int fd, const struct name *to, int passed)
{
	EXPECT_OK(send_control(fd, to, SOL_SOCKET, SCM_RIGHTS, &passed, sizeof(passed)));
}

int receive_descriptor(int fd)
{
	int passed;

	receive_control(fd, SOL_SOCKET, SCM_RIGHTS, &passed, sizeof(passed));
	return passed;
}
