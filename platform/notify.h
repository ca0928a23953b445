/* The seccomp listener, which carries the frequent calls. */
#pragma once

#include <stdbool.h>

/* Has the loop serve notifications from the listener `fd`, which this takes over. */
void notify_start(int fd);

/*
 * Whether a kernel of this release can lose a quick reply to a signal, and make the call again.
 * The sentry then spends a round trip on each call that must not happen twice.
 */
bool notify_can_lose_replies(const char *release);
