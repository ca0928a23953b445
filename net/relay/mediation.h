/* A connection to a secret's host, carried through the rewriter. */
#pragma once

#include "net/relay/passage.h"

/* Takes over `passage`, whose guest has begun to speak TLS, or else plain HTTP, to `host`. */
void mediate(struct passage *passage, const char *host, bool tls);
