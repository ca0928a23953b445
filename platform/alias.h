/* Process ids that guests know by another number than the host does. sentry/pids.h tells when. */
#pragma once

#include "platform/util.h"

/* The kernel's PID_MAX_LIMIT. No host id reaches it. */
#define HOST_PID_LIMIT (1 << 22)
/* No guest id reaches this. Those between the two are the spares of sentry/pids.h. */
#define GUEST_PID_LIMIT (1 << 23)

/*
 * Every id that crosses the boundary goes through these, which leave 0 and negative numbers alone.
 * Where an alias has taken the number, the first gives an id that no host process can have, and the
 * second gives 0. Neither tells whether an id is the sandbox's own.
 */
pid_t pid_to_host(pid_t guest);
pid_t pid_to_guest(pid_t host);

/* Ties two positive ids, in place of any earlier tie of either. Equal ones are left untied. */
void alias_set(pid_t host, pid_t guest);
void alias_drop(pid_t host);
bool alias_has_taken(pid_t guest);
size_t alias_count(void);

/* A sweep drops the aliases that were not kept since the sweep before the last. */
void alias_keep(pid_t host);
void alias_sweep(void);
