/* What a checkpoint says of sockets. docs/checkpoint-format.md has the fields. */
#pragma once

#include "net/socket.h"
#include "sentry/checkpoint/areas.h"

/* All sockets come first, then their data, and then the end. */
enum socket_part {
	PART_SOCKET = PART_SOCKETS,
	PART_SOCKET_DATA,
	PART_SOCKET_DATAGRAM,
	PART_SOCKET_WRITTEN,
	PART_SOCKETS_END,
	PART_STAND_IN,
};

/* How a socket is tied to the rest. */
enum socket_role {
	ROLE_IDLE,      /* a stream with a wire */
	ROLE_LISTENING, /* the same, after listen() */
	ROLE_ROUTED,    /* a datagram socket with a wire */
	ROLE_CONNECTED, /* to its partner, or else to an end that has closed */
	ROLE_QUEUED,    /* the same, in the queue of its listener */
	ROLE_WAITING,   /* the same, while that queue has no room */
	ROLE_SPENT,     /* its pair is broken, and it is not connected */
	ROLE_COUNT,
};

enum socket_flag {
	SOCKET_NAMED = 1 << 0,
	SOCKET_RESET = 1 << 1,     /* its end has an error pending */
	SOCKET_END_SHUT = 1 << 2,  /* its end receives no more */
	SOCKET_WIRE_SHUT = 1 << 3, /* nor does its wire */
	SOCKET_PADDED = 1 << 4,
	SOCKET_AIMED = 1 << 5,   /* a routed socket that is connected */
	SOCKET_CUT_OFF = 1 << 6, /* one that is spent */
	/* These are the fields of the same names. */
	SOCKET_UNREPORTED = 1 << 7,
	SOCKET_RELAYED = 1 << 8,
	SOCKET_WRITES_FAIL = 1 << 9,
	SOCKET_ACCEPTS_NONBLOCKING = 1 << 10,
	SOCKET_SEND_SHUT = 1 << 11,
	SOCKET_HALF_SHUT = 1 << 12,
	SOCKET_BOUND_TO_DEVICE = 1 << 13,
	SOCKET_ALL_FLAGS = (1 << 14) - 1,
};

/* The head of PART_SOCKET: what is not simply a field of the socket. */
struct socket_record {
	int32_t family, type, protocol;
	uint32_t role, flags;
	/* Places of other sockets, from 1 on, or 0. */
	uint32_t partner, listener, target;
	uint32_t backlog, padding;
	uint32_t error; /* an errno */
	/* As the host reports them, for the guest's end and for the wire. */
	int32_t send_buffer, receive_buffer, peek_offset, wire_buffer;
};

/* Writes the head, and then the socket's own fields. `path` is where it is bound now, or "". */
void record_write(struct buf *out, const struct socket_record *record, const char *path,
		  const struct socket *socket);

/* Reads the head, and checks all of it that does not depend on other sockets. */
int record_read_head(struct reader *fields, struct socket_record *record, const char **path);

/* Reads the rest into a new socket. */
int record_read_socket(struct reader *fields, const struct socket_record *record,
		       struct socket *socket);

/* Process ids are the host's in memory, and the guests' in a part. A bad field fails the reader. */
void record_write_pid(struct buf *out, pid_t pid);
pid_t record_read_pid(struct reader *fields);
void record_write_origin(struct buf *out, const struct origin *origin);
struct origin record_read_origin(struct reader *fields, int family);

static inline bool role_is_connected(enum socket_role role)
{
	return role == ROLE_CONNECTED || role == ROLE_QUEUED || role == ROLE_WAITING;
}

static inline bool role_has_wire(enum socket_role role)
{
	return role == ROLE_IDLE || role == ROLE_LISTENING || role == ROLE_ROUTED;
}
