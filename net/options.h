/*
 * Socket options, by allow-list. Most are only remembered, since they tune a network that is not
 * there. The few that a pair has too are marked native, and go to the host.
 */
#pragma once

#include "fs/node.h"
#include "platform/buf.h"

#include <sys/socket.h>
#include <sys/time.h>

#define DEFAULT_HOPS 64

/* No value that is served is longer. */
#define MAX_OPTION_SIZE 256

struct socket;

/* The options that hold an int. Those with a name here have an effect. */
enum option_id {
	OPTION_REUSEADDR,
	OPTION_REUSEPORT,
	OPTION_PASSCRED,
	OPTION_TIMESTAMP,
	OPTION_TIMESTAMPNS,
	OPTION_SNDBUF,
	OPTION_RCVBUF,
	OPTION_FREEBIND,
	OPTION_TTL,
	OPTION_TOS,
	OPTION_PKTINFO,
	OPTION_RECVTTL,
	OPTION_RECVTOS,
	OPTION_RECVERR,
	OPTION_V6ONLY,
	OPTION_UNICAST_HOPS,
	OPTION_TCLASS,
	OPTION_V6_PKTINFO,
	OPTION_RECVHOPLIMIT,
	OPTION_RECVTCLASS,
	OPTION_V6_RECVERR,
	OPTION_NETLINK_PKTINFO,
	OPTION_COUNT = 72,
};

struct options {
	int value[OPTION_COUNT];
	struct linger linger;
	struct timeval receive_timeout, send_timeout;
	bool bound_to_device;
};

/* An option and its value, as in setsockopt() and getsockopt(). */
struct option_request {
	int level, name;
	size_t length;
	union {
		int number;
		struct ucred cred;
		char bytes[MAX_OPTION_SIZE];
	};
};

/* A result of the next two: the host is to run the guest's call, which is harmless. */
#define OPTION_NATIVE 1

/* May rename the option to the one that the host is to set. */
int options_set(struct socket *socket, const struct actor *actor, struct option_request *request);

/* Shortens `length` to that of the value. */
int options_get(struct socket *socket, struct option_request *request);

void options_init(struct socket *socket);

/* Sets the native options on a host socket that is about to stand for `socket`. */
void options_apply(const struct socket *socket, int end);

/* No less than the size of the send buffer of the guest's end. */
int options_send_buffer(const struct socket *socket);

/* Sleeps on `queue`, or fails with -EAGAIN once SO_SNDTIMEO has passed. */
int options_wait(const struct socket *socket, const struct actor *actor, struct waitq *queue);

/*
 * For a checkpoint: the options that hold an int and are not at their defaults. Each goes by its
 * level and name, so the table may change. Reading fails with -EBADMSG if setsockopt() would.
 */
void options_write_numbers(const struct socket *socket, struct buf *out);
int options_read_numbers(struct socket *socket, struct reader *fields);
