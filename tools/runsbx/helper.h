/* The programs under libexec that hold heavy libraries. */
#pragma once

#include "platform/buf.h"

#define ARCHIVE_HELPER "runsbx-archive"

/* Where the helper `name` is, for the caller to free; or NULL without /proc. */
char *helper_path(const char *name);

/*
 * Starts the helper `argv[0]`, with an empty environment and no signal blocked. It inherits `fds`
 * under their own numbers, and dies with this process. Returns its id.
 */
pid_t helper_start(const char *const *argv, const int *fds, size_t fd_count, struct buf *why);

/* Returns its exit status, or explains the signal that killed it and returns -EINTR. */
int helper_wait(pid_t pid, struct buf *why);
