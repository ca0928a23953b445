/*
 * The state folder, which holds one control socket for each named sandbox, under its id.
 *
 * The folder is its owner's alone, and hidden from guests. A socket that refuses connections was
 * left by a crash, and whoever finds one removes it. Sockets are bound and removed under a lock on
 * the folder, so that of two claims to an id exactly one succeeds.
 */
#pragma once

#include <sys/socket.h>

#include "platform/buf.h"
#include "tools/runsbx/strlist.h"

#define MAX_ID_LENGTH 80

bool state_is_id(const char *text);

/* Fails, and says what an id is, unless `text` is one. */
int state_check_id(const char *text, struct buf *why);

/* Returns a descriptor of the folder. Without `create`, may return -ENOENT and leave `why` alone.
 */
int state_open(bool create, struct buf *why);

/* Returns a listening socket that does not block, or -EEXIST if a live sandbox has the id. */
int state_claim_as(int folder, const char *id, int type, ino_t *claim);

static inline int state_claim(int folder, const char *id, ino_t *claim)
{
	return state_claim_as(folder, id, SOCK_STREAM, claim);
}

/* Removes that socket, unless another has taken its place. It must still be listening. */
void state_release(int folder, const char *id, ino_t claim);

/* Returns a connection; -ENOENT if no live sandbox has the id; -EPERM if it is another user's. */
int state_connect_as(int folder, const char *id, int type);

static inline int state_connect(int folder, const char *id)
{
	return state_connect_as(folder, id, SOCK_STREAM);
}

/* Adds the ids that have a socket, sorted. */
void state_list(int folder, struct strlist *ids);

/* The process at the other end, which is 0 in another PID namespace; -EPERM for another user. */
pid_t state_peer(int connection);
