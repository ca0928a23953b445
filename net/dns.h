/*
 * The name server of a sandbox that has none. Some resolvers take no error for an answer, and
 * would wait for seconds; "no such name" is the one reply that ends a look-up in all of them.
 */
#pragma once

#include "platform/util.h"

#define DNS_PORT 53
#define DNS_MAX_ANSWER 272

/* Writes an NXDOMAIN answer and returns its size, or -EBADMSG if this is no query for one name. */
int dns_deny(const void *query, size_t size, char answer[DNS_MAX_ANSWER]);
