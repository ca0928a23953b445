/* Asking a sentry for its files, and saving them as an archive. */
#pragma once

#include "sentry/control.h"
#include "tools/runsbx/outfile.h"

/*
 * Asks on `connection` (client.h), and returns the socket that the changes come on: see
 * changes_from_sentry(). `path` is for EXPORT_TREE.
 */
int export_open(int connection, enum export_kind kind, const char *path, struct buf *why);

/* outfile_open(), for a name whose compression export_save() can do. */
int export_prepare(struct outfile *file, const char *path, struct buf *why);

/*
 * Writes what comes on `socket` as a tar, with each member's name below `top`, and commits `file`.
 * Shows its progress unless `quiet`.
 */
int export_save(int socket, struct outfile *file, const char *top, bool quiet, struct buf *why);
