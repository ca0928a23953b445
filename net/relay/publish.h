/* -p: ports of the host that lead into the sandbox. */
#pragma once

#include "platform/buf.h"

/* Binds and listens. */
int publish_add(const char *text, struct buf *why);

/* Frees the host's ports. */
void publish_stop(void);
