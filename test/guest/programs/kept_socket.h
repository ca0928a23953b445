/* Sockets for the cases of kept.h. */
#pragma once

#include "test/guest/programs/kept.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

struct name {
	socklen_t size;
	union {
		struct sockaddr any;
		struct sockaddr_in in;
		struct sockaddr_in6 in6;
		struct sockaddr_un un;
	};
};

static inline struct name loopback(uint16_t port)
{
	return (struct name){ sizeof(struct sockaddr_in),
			      .in = { AF_INET, htons(port), { htonl(INADDR_LOOPBACK) } } };
}

/* A leading @ makes it abstract. */
static inline struct name unix_name(const char *text)
{
	struct name name = { offsetof(struct sockaddr_un, sun_path) + strlen(text),
			     .un = { AF_UNIX } };

	memcpy(name.un.sun_path, text, strlen(text));
	if (text[0] == '@')
		name.un.sun_path[0] = '\0';
	return name;
}

static inline struct name name_of(int fd)
{
	struct name name = { .size = sizeof(name.un) };

	MUST(getsockname(fd, &name.any, &name.size));
	return name;
}

static inline struct name peer_of(int fd)
{
	struct name name = { .size = sizeof(name.un) };

	MUST(getpeername(fd, &name.any, &name.size));
	return name;
}

static inline bool names_equal(struct name a, struct name b)
{
	return a.size == b.size && memcmp(&a.any, &b.any, a.size) == 0;
}

static inline int bound(int type, struct name name)
{
	const int fd = MUST_FD(socket(name.any.sa_family, type, 0));

	MUST(bind(fd, &name.any, name.size));
	return fd;
}

static inline int listening(int type, struct name name, int backlog)
{
	const int fd = bound(type, name);

	MUST(listen(fd, backlog));
	return fd;
}

/* Fails as connect() does. */
static inline int dial(int type, struct name name)
{
	const int fd = MUST_FD(socket(name.any.sa_family, type, 0));

	return connect(fd, &name.any, name.size) < 0 && errno != EINPROGRESS ? -1 : fd;
}

static inline int option(int fd, int level, int name)
{
	int value;

	MUST(getsockopt(fd, level, name, &value, &(socklen_t){ sizeof(value) }));
	return value;
}

static inline void set_option(int fd, int level, int name, int value)
{
	MUST(setsockopt(fd, level, name, &value, sizeof(value)));
}

/* Which of `events`, POLLERR and POLLHUP hold, within `timeout`. */
static inline int events_of(int fd, short events, int timeout)
{
	struct pollfd slot = { fd, events, 0 };

	MUST(poll(&slot, 1, timeout));
	return slot.revents;
}

/* Whether one read() gives just `text`. */
static inline bool reads(int fd, const char *text)
{
	char got[64];
	const ssize_t size = read(fd, got, sizeof(got));

	return size == (ssize_t)strlen(text) && memcmp(got, text, strlen(text)) == 0;
}

#define SAY(fd, text) SAME(write(fd, text, strlen(text)), strlen(text))
#define HEAR(fd, text) SAME(reads(fd, text), true)
#define HEAR_NOTHING(fd) SAME(events_of(fd, POLLIN, 0), 0)

/* The same for recvmsg(), which also gives the sender's credentials. */
static inline struct ucred hear_with_cred(int fd, const char *text)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred))];
	char got[64];
	struct msghdr message = { .msg_iov = &(struct iovec){ got, sizeof(got) },
				  .msg_iovlen = 1,
				  .msg_control = control,
				  .msg_controllen = sizeof(control) };
	struct ucred cred;

	SAME(recvmsg(fd, &message, 0), strlen(text));
	SAME(memcmp(got, text, strlen(text)), 0);
	SAME(message.msg_controllen, sizeof(control));
	memcpy(&cred, control + CMSG_LEN(0), sizeof(cred));
	return cred;
}
