/* The sentry as a child process: starting it, and leaving nothing of it behind. */
#pragma once

#include "sentry/control.h"

struct child {
	pid_t pid; /* 0 if the socket is only a connection to another process's sentry */
	int socket;
};

/*
 * Starts the sentry as sentry/control.h describes. Signals must have been captured;
 * `ignored_signals` are those that it would otherwise inherit.
 */
int child_start(struct child *child, int null_fd, uint64_t ignored_signals, struct buf *why);

/* Sends a message, unless the sentry has stopped reading. A dead one is noticed anyway. */
void child_tell(const struct child *child, enum control_type type, const struct buf *payload);

/* Returns a connection for one request to the sentry: see client.h. */
int child_connect(const struct child *child);

/* After a SIGCHLD: if the sentry is dead, ends the socket, whoever else may hold its other end. */
void child_check(const struct child *child);

/*
 * Closes the socket, gives the sentry `grace_ns` to exit and then kills it. Reaps it and any guests
 * that it left. Returns its wait status.
 */
int child_finish(struct child *child, int64_t grace_ns);

/* Starts the relay as net/settings.h describes. child_finish_alone() ends it, and reaps no other.
 */
int child_start_relay(struct child *child, int null_fd, struct buf *why);
int child_start_writer(struct child *child, int null_fd, struct buf *why); /* audit_writer.h */
int child_finish_alone(struct child *child, int64_t grace_ns);
