/* The thread that ends sandboxes when their time is up, and notices those that end otherwise. */
#pragma once

#include "tools/serve/registry.h"

int reaper_open(struct buf *why);
int reaper_start(struct buf *why);
void reaper_stop(void);

/* These three are called under the sandbox's `change`. */

/* Waits on a connection for the sandbox to end, be it by a limit, a crash or runsbx delete. */
int reaper_watch(struct sandbox *sandbox, struct buf *why);
void reaper_unwatch(struct sandbox *sandbox);

/* Whether it has; if so, adds its closing line to `text`. */
bool reaper_saw_end(struct sandbox *sandbox, struct buf *text);
