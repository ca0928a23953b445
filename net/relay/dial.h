/*
 * Setting up a passage. An outward one is decided, put to a person if need be, resolved, decided
 * again for each address, and connected. Either kind then waits for the sentry to attach a guest.
 */
#pragma once

#include "net/trunk.h"

/* Each acts on a message of the sentry's, and fails only for a malformed one. */
int dial_connect(struct reader *fields);
int dial_attach(struct trunk_message *message);
int dial_cancel(struct reader *fields);

/* Offers the sentry a connection to a published port, and takes over `fd`. */
void dial_incoming(int fd, uint16_t port);

/* Drops every connection that has no guest yet. */
void dial_cancel_all(void);
