/* The programs under libexec that hold heavy libraries. */
#pragma once

#include "platform/buf.h"
#include "tools/runsbx/strlist.h"

#define ARCHIVE_HELPER "runsbx-archive"
/* The status of its `save` where the archive is whole, but the sentry had to leave a file out. */
#define SAVE_INCOMPLETE 2

#define HELPER_NUMBER_SIZE 24

/* Fills and returns `text`, for an argument. */
const char *helper_number(char text[HELPER_NUMBER_SIZE], int64_t number);

/* Where the helper `name` is, for the caller to free; or NULL without /proc. */
char *helper_path(const char *name);

/* Fails unless the helper is installed: for one whose absence would otherwise show too late. */
int helper_check(const char *name, struct buf *why);

/*
 * Starts the helper `argv[0]`, with an empty environment and no signal blocked. It inherits `fds`
 * under their own numbers, and dies with this process. Returns its id.
 */
pid_t helper_start(const char *const *argv, const int *fds, size_t fd_count, struct buf *why);

/* Returns its exit status, or explains the signal that killed it and returns -EINTR. */
int helper_wait(pid_t pid, struct buf *why);

/*
 * Runs the helper `name` to its end, with `words` and one more argument, and brings the cause of
 * its failure to `why`. The helper passes that argument to helper_conclude(), for its exit status.
 */
int helper_run(const char *name, const struct strlist *words, const int *fds, size_t fd_count,
	       struct buf *why);
int helper_conclude(const char *last_argument, int err, const struct buf *why);
