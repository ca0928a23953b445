/*
 * Futexes that hold their owner's id, where ids are translated (sentry/pids.h). The host would look
 * for the owner among its own processes, so priority-inheritance locks are emulated with plain
 * futexes, and robust lists are walked before the host does.
 */
#pragma once

#include "platform/trap.h"

/* Gives up the robust locks of a thread that is about to exit. */
void futex_leave(struct tracee *tracee);
