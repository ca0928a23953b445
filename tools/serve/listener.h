/* The listening socket, and libmicrohttpd on it with a thread for each connection. */
#pragma once

#include "platform/buf.h"

/* Binds, so that a port that is taken shows at once. Connections wait until listener_start(). */
int listener_open(struct buf *why);

/* Adds the server's URL to `url`. */
int listener_start(struct buf *url, struct buf *why);

/* Takes no more connections, lets control requests finish, and then cuts all the rest. Returns
 * false if a handler is stuck, whose thread then still runs. */
bool listener_stop(void);
