/* Keepers' sockets. Their names are abstract, so they need no writable folder and leave nothing. */
#pragma once

/* Returns a listening socket that does not block, or a negative errno. */
int keeper_listen(const char *prefix, const char *name);

/* Returns a connection that blocks; -ECONNREFUSED if nobody listens. */
int keeper_connect(const char *prefix, const char *name);

/* Returns a connection from root or from the keeper's own user, or -1. `flags` as for accept4(). */
int keeper_accept(int listener, int flags);
