/* The host's own HTTP proxy, through which TCP connections are tunnelled with CONNECT. */
#pragma once

#include "net/pattern.h"
#include "platform/buf.h"

/* [http://][USER:PASSWORD@]HOST[:PORT][/]. `why` never gets the password. */
int proxy_set(const char *url, struct buf *why);

/* The entries of NO_PROXY. Those that make no sense are skipped, as other programs do. */
void proxy_set_exceptions(const char *list);

bool proxy_covers(const struct destination *destination);
const struct destination *proxy_location(void);

/* Asks the proxy, which `fd` is connected to, for a tunnel. */
int proxy_ask(int fd, const struct destination *destination);

/*
 * Reads on in the proxy's answer, of which `head` holds what has come so far, and takes nothing
 * that follows it. Returns 0 once the tunnel is open, -EAGAIN, or the error for the guest.
 */
int proxy_read_answer(int fd, struct buf *head);
