/*
 * A fetcher is a process that runs one secret's command whenever it is asked. It is forked before
 * the relay confines itself, so the relay needs no right to start programs and can choose none.
 */
#pragma once

#include "net/secret.h"
#include "platform/loop.h"

/* Set `done`, and zero the rest. */
struct fetcher {
	/* Gets a tidy value, or else what went wrong, in words that follow "its command". */
	void (*done)(struct fetcher *fetcher, const char *value, const char *fault);

	struct watch watch;
	bool busy;
};

/* The process ends when this one does, and takes a command that still runs with it. */
int fetcher_start(struct fetcher *fetcher, const struct secret_command *command);

/* `done` is called later, unless this fails. */
int fetcher_ask(struct fetcher *fetcher);
