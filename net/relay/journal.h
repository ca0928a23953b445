/* The relay's records for the audit log. Without a log these functions do nothing. */
#pragma once

#include "net/policy.h"
#include "platform/buf.h"

/* One connection, or one flow of datagrams, as the log knows it. */
struct journey {
	uint64_t job;
	pid_t pid;       /* of the guest that made the socket, or 0 */
	uint64_t number; /* 0 until a record has told of its start */
	uint64_t sent, received;
	int error;
};

/* Takes over the writer's socket. The relay ends rather than carry anything unrecorded. */
void journal_start(int socket);

/* Takes in TRUNK_SENDER. */
int journal_set_sender(struct reader *fields);

/* A journey for what the sentry is asking for now. */
struct journey journey_new(void);

void journal_lookup(const char *name, uint16_t type, struct decision decision);

/* Before the first packet leaves for `to`, and again for each further address that is tried. */
void journal_allowed(struct journey *journey, const struct destination *to,
		     struct decision decision);
void journal_denied(const struct journey *journey, const struct destination *to);
void journal_incoming(struct journey *journey, uint16_t port);
void journal_close(const struct journey *journey, const struct destination *to);

/* Starts a record of `event` on that journey, for the caller to complete and send. */
void journal_begin(struct buf *record, const char *event, const struct journey *journey,
		   const struct destination *to);
