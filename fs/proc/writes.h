/*
 * Writable pseudo files. The sentry does not see writes, so a guest appends to a memfd, and
 * proc_collect_writes() passes what it finds there to the entry's `store`.
 */
#pragma once

#include "fs/proc/pseudo.h"

/* Returns the guest's descriptor, from which it can read `text` first. */
int writes_open(struct pseudo_node *self, const struct buf *text, int flags);
