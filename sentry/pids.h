/*
 * Process ids, as the host and as guests know them.
 *
 * They are the same in a fresh sandbox. The threads of a restored one have new ids on the host, and
 * an alias shows each under its old one. A thread that is born later keeps the host's id, unless an
 * alias has taken that: then it gets a spare one, which no host process can have.
 */
#pragma once

#include "platform/util.h"

/* The kernel's PID_MAX_LIMIT. No host id reaches it. */
#define HOST_PID_LIMIT (1 << 22)
/* Spare ids lie between the two. */
#define GUEST_PID_LIMIT (1 << 23)

/* Selects the translating filter and handlers. Call it before the zygote or a guest is spawned. */
void pids_translate(void);
bool pids_are_translated(void);

/*
 * Shows `host` as `guest`, which is positive and below GUEST_PID_LIMIT, in place of any earlier tie
 * of either. `host` may be a task that task_cloned() has just made, or the sentry, which orphans
 * see as their parent. The alias lasts while a thread, zombie, group or session has the id, and for
 * up to a minute more. Any task that guests knew as `guest` needs an alias too, before they run.
 */
void pids_alias(pid_t host, pid_t guest);

/* The host has given `host` to a new task. */
void pids_note_birth(pid_t host);

/*
 * Every id that crosses the boundary goes through these, which leave 0 and negative numbers alone.
 * Where an alias has taken the number, the first gives an id that no host process can have, and the
 * second gives 0. Neither tells whether an id is the sandbox's own.
 */
pid_t pid_to_host(pid_t guest);
pid_t pid_to_guest(pid_t host);

/* Drops the aliases that were unused at the last call too. A timer does this. */
void pids_sweep(void);
