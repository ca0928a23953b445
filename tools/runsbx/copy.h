/* Copying between the host and a sandbox, by the rules of docker cp. */
#pragma once

#include "platform/buf.h"

/*
 * What a copy of `path` is called where it goes into a folder. Empty if only its contents go, as
 * for "a/." and "/". For the caller to free.
 */
char *copy_name_of(const char *path);

/* Copies what is at `guest_path` to `host_path`, under the rules of dest.h. */
int copy_out(int connection, const char *guest_path, const char *host_path, bool quiet,
	     struct buf *why);

/* Sends the tree at `host_path` to a sentry, on `socket` (fs/transfer.h), which this takes over. */
int copy_send_tree(int socket, const char *host_path, bool quiet, struct buf *why);
