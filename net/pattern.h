/* Hosts as users write them in rules, and the destinations that those are matched against. */
#pragma once

#include "net/address.h"

#include <arpa/inet.h>

#define HOST_NAME_SIZE 254
#define DESTINATION_TEXT_SIZE (HOST_NAME_SIZE + sizeof(":65535"))

/* Where a guest wants to go: a name, an address, or a name and the address that it led to. */
struct destination {
	char name[HOST_NAME_SIZE]; /* as from host_name_set(), or empty */
	bool has_ip;
	struct endpoint at; /* a port of 0 asks about any port */
	bool udp;
};

enum pattern_kind {
	PATTERN_ANY,        /* "*" */
	PATTERN_NAME,       /* "example.com" */
	PATTERN_SUBDOMAINS, /* "*.example.com": every depth below `name`, but not `name` */
	PATTERN_BLOCK,      /* "192.0.2.1", "10.0.0.0/8", "[::1]" */
	PATTERN_LOCALHOST,  /* "localhost": the host's 127.0.0.1 and ::1 */
};

struct pattern {
	enum pattern_kind kind;
	char name[HOST_NAME_SIZE];
	struct in6_addr ip;
	unsigned int bits; /* of the 128 in `ip` */
	uint16_t port;     /* 0 for every port */
};

/*
 * Copies a host name in lower case and without a final dot. -EINVAL unless it is made of labels of
 * letters, digits, '-' and '_', and cannot be taken for an address.
 */
int host_name_set(char name[HOST_NAME_SIZE], const char *text, size_t length);

/* Whether `name` lies below `domain`, at any depth. */
bool host_name_is_below(const char *name, const char *domain);

/* An address in its usual form. IPv6 may be in brackets. */
int ip_parse(const char *text, struct in6_addr *ip);
const char *ip_format(const struct in6_addr *ip, char text[INET6_ADDRSTRLEN]);
bool ip_in_block(const struct in6_addr *ip, const struct in6_addr *block, unsigned int bits);

/* A number from 1 to 65535, or -EINVAL. */
int port_parse(const char *text);

/* HOST[:PORT], where HOST is as `enum pattern_kind` shows. */
int pattern_parse(const char *text, struct pattern *pattern);

static inline bool pattern_is_for_names(const struct pattern *pattern)
{
	return pattern->kind == PATTERN_NAME || pattern->kind == PATTERN_SUBDOMAINS;
}

/* Names match by the destination's name, and blocks by its address. */
bool pattern_matches(const struct pattern *pattern, const struct destination *destination);

/* NAME[:PORT] or ADDRESS[:PORT], with IPv4 in any spelling that inet_aton() takes. */
int destination_parse(const char *text, struct destination *destination);

/* The name if there is one, else the address; then the port unless it is 0. */
const char *destination_format(const struct destination *destination,
			       char text[DESTINATION_TEXT_SIZE]);
