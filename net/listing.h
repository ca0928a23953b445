/* The tables of sockets in /proc/net. */
#pragma once

#include "platform/buf.h"

/*
 * Adds the table for AF_UNIX, or for one `type` of AF_INET or AF_INET6. Only a census tells which
 * connections are still open, so this calls `take_census`.
 */
void listing_write(struct buf *out, int family, int type, void (*take_census)(void));
