/* An archive as a sequence of changes. docs/snapshots.md gives the format. */
#pragma once

#include "tools/runsbx/changes.h"

/*
 * Reads a tar from `fd`, which stays the caller's and may be a pipe. Compression is known by the
 * contents. Whiteouts become CHANGE_REMOVE and CHANGE_OPAQUE, and a leading "/" or "./" is dropped.
 * `name` is for messages, and must last. A cut, corrupt or hostile archive fails in next() or
 * read().
 */
struct change_source *changes_from_archive(int fd, const char *name);
