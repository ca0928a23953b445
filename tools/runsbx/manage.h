/* What the verbs of manage.c do, for the servers. */
#pragma once

#include "platform/buf.h"

/*
 * As runsbx delete, but kills the sandbox's runsbx if it has not ended by `deadline`, on
 * monotonic_ns(). -ENOENT if there is no such sandbox; -EIO if it is gone, but not all went well.
 */
int manage_delete(const char *id, bool force, int64_t deadline, struct buf *why);
