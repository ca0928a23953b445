/*
 * Pseudo-terminals: /dev/ptmx, /dev/tty and the devpts mount.
 *
 * Each is a real pty of the host's, named by the host's number unless a restore has given that name
 * to another. The sentry keeps neither end open, or
 * hang-ups would be lost. It keeps an O_PATH descriptor of the slave instead, and reaches a slave
 * only through that. The descriptor dies with the master, so it never leads to a stranger's pty
 * that has come to have the same number.
 */
#pragma once

#include "fs/node.h"

/* How many of the host's ptys one sandbox may hold. */
#define PTY_MAX 256

/* Adds tty, ptmx and the pts mount to `dev`, which is attached. */
void pty_mount(struct mount *dev);

/* Shows the slave that the sentry's `fd` has open as one of the sandbox's, owned by `owner`. */
int pty_adopt(int fd, const struct cred *owner);

/* TIOCGPTPEER: opens the slave of the actor's descriptor `master`. Returns the sentry's. */
int pty_open_peer(const struct actor *actor, int master, int flags);

/*
 * Whether Linux would try to make the sentry's `fd`, just opened with `flags`, the actor's
 * controlling terminal. Only the guest itself can do that, with TIOCSCTTY.
 */
bool pty_open_acquires(const struct actor *actor, int fd, int flags);

/* How many have a master. */
size_t pty_count(void);

/* The slave of the host's pty `number`, without a reference. NULL unless it has a master. */
struct node *pty_node(unsigned int number);

/* The same, by the thread's descriptor of the master. */
struct node *pty_node_of_master(pid_t tid, int master);

/* Makes `slave` /dev/pts/NUMBER. One that had that name gets another. */
void pty_rename(struct node *slave, unsigned int number);
