/*
 * The control socket of a named sandbox, served by the runsbx that supervises it. server.c has the
 * table of requests. Most are for the sentry, which is handed the connection itself.
 */
#pragma once

#include "tools/runsbx/run.h"

/* Claims run->id, and sets run->server. */
int server_open(struct run *run, struct buf *why);

/* These accept NULL. */

/* Polls readable when server_step() has work; -1 for NULL. */
int server_fd(const struct server *server);
void server_step(struct server *server);

/* Takes up the requests that had to wait for a checkpoint or a restore. */
void server_proceed(struct server *server);

/* When --idle-timeout runs out, unless a request comes first; or NEVER. */
int64_t server_idle_deadline(const struct server *server);

/* Whether `delete --force` has told the sentry to kill. */
bool server_was_forced(const struct server *server);

/*
 * The command has ended as run->outcome says; `text` is the closing line, or "". Tells those who
 * wait. A detached sandbox then stays, with its files, until it is deleted or its time is up.
 */
void server_finish(struct server *server, const char *text);

/* Gives up the id, and tells those who are still connected. */
void server_close(struct server *server);
