/* Host socket pairs, and the ends of them that the sentry keeps. No call here blocks. */
#pragma once

#include "net/socket.h"

#include <sys/epoll.h>

/* Linux's limit on the descriptors in one message. */
#define MAX_RIGHTS 253

/* Descriptors in transit through the sentry. */
struct rights {
	size_t count;
	int fds[MAX_RIGHTS];
};

void rights_close(struct rights *rights);

/* A pair that stands in for sockets of `type`, with SOCK_NONBLOCK `flags`. Returns one end. */
int pair_open(int type, int flags, int *other);

/* The same for a pair whose `wire` the sentry will keep. -ENFILE if it keeps too many already. */
int wire_open(int type, int flags, int *wire);

/* Whether the sentry may keep one more: 0 or -ENFILE. */
int wire_make_room(void);

void wire_adopt(struct socket *socket, int wire);
/* Takes the wire from `from`, unwatched, and gives it to `to`. */
void wire_move(struct socket *to, struct socket *from);
/* Returns it, unwatched, for the caller to close. */
int wire_take(struct socket *socket);
void wire_close(struct socket *socket);

/* Has EPOLL* `events`, and hang-ups, reported to stream_ready() or datagram_ready(). */
int wire_watch(struct socket *socket, uint32_t events);
void wire_unwatch(struct socket *socket);

/*
 * Handles what has happened on the wires so far. A guest's close or write must have its effect
 * before that guest's next call, which may reach the sentry first. It can free any socket that the
 * caller holds no reference to.
 */
void wire_catch_up(void);

/* The same while every guest is frozen: goes on until nothing more can happen. */
void wire_settle(void);

/* Sends one message to the guest. `rights` may be NULL. */
int wire_send(const struct socket *socket, const void *data, size_t size,
	      const struct rights *rights);

/* Throws away up to `size` bytes that the guest wrote. */
void wire_discard(const struct socket *socket, size_t size);

/* The kernel memory that messages to the guest occupy: 0 once it has read them all. */
size_t wire_unread(const struct socket *socket);

int set_int_option(int fd, int name, int value);
int get_int_option(int fd, int name, int *value);
