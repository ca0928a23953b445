/*
 * The relay: the one holder of host sockets. It decides every request of the sentry's by its own
 * copy of the rules. This is what its parts share.
 */
#pragma once

#include "net/policy.h"
#include "net/relay/journal.h"
#include "net/trunk.h"

struct relay {
	struct policy policy;
	struct trunk runsbx, sentry;
};

extern struct relay relay;

/* Has the sentry count a refusal, and records that of a `journey`, unless it is NULL. */
void relay_report_denial(const struct journey *journey, const struct destination *destination);

/* A non-blocking socket of `type` that is connected, or connecting, to `to`. */
int relay_connect(int type, const struct endpoint *to);
