/* Helpers for socket cases. These talk only to ports that they hold themselves, on loopback. */
#pragma once

#include "test/guest/guest.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

struct name {
	socklen_t length;
	union {
		struct sockaddr any;
		struct sockaddr_in in;
		struct sockaddr_in6 in6;
		struct sockaddr_un un;
		struct sockaddr_storage storage;
	};
};

/* `text` is an IPv4 or IPv6 address. */
struct name ip_name(const char *text, int port);
struct name path_name(const char *path);
/* One that no other process uses. */
struct name abstract_name(const char *suffix);

struct name local_name(int fd);
struct name peer_name(int fd);
int port_of(struct name name);
/* "ADDRESS PORT", a path, "@" and an abstract name, or "". */
const char *name_text(struct name name);
#define EXPECT_NAME(actual, expected) EXPECT_STREQ(name_text(actual), name_text(expected))

/* These two return as the calls do. */
int bind_to(int fd, struct name name);
int connect_to(int fd, struct name name);

/* Skips the case if the host has no IPv6. */
int new_socket(int family, int type);
int bound_socket(int type, struct name name);
int listener_on(struct name name, int backlog);
int connected_socket(int type, struct name name);

int get_option(int fd, int level, int option);
void set_option(int fd, int level, int option, int value);
void set_timeout(int fd, int option, int milliseconds);

/* Which of `events`, and of the conditions that are always reported, come within the time. */
int ready(int fd, int events, int milliseconds);

void send_text(int fd, const char *text, struct name to);
/* Receives one message. `from` may be NULL. */
const char *receive_text(int fd, struct name *from);

/* Sends one byte with one control message. `to` may be NULL. Returns as sendmsg() does. */
long send_control(int fd, const struct name *to, int level, int type, const void *data,
		  size_t size);
/* Receives one message, and expects `size` bytes of this control message with it. */
void receive_control(int fd, int level, int type, void *data, size_t size);

void send_descriptor(int fd, const struct name *to, int passed);
int receive_descriptor(int fd);
