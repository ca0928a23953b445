/* What the verbs of manage.c do, for the servers. */
#pragma once

#include "platform/buf.h"

/* As runsbx delete. -ENOENT if there is no such sandbox; -EIO if it is gone, but not all went well.
 */
int manage_delete(const char *id, bool force, struct buf *why);
