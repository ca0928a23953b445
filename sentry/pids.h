/*
 * Process ids, as the host and as guests know them.
 *
 * They are the same in a fresh sandbox. The threads of a restored one have new ids on the host, and
 * an alias shows each under its old one. A thread that is born later keeps the host's id, unless an
 * alias has taken that: then it gets a spare one, which no host process can have.
 */
#pragma once

#include "platform/alias.h"

#include <signal.h>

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

/* Has new tasks born with this alias, so that even the audit log knows no other; 0 ends that. */
void pids_name_newborn(pid_t guest);

/* The host has given `host` to a new task. */
void pids_note_birth(pid_t host);

/* An id that neither the host nor any alias has. */
pid_t pids_spare(void);

/* A signal that is queued on the host names its sender as the host does. True if `info` changed. */
bool pids_siginfo_to_host(siginfo_t *info);
bool pids_siginfo_to_guest(siginfo_t *info);

/* Drops the aliases that were unused at the last call as well. A timer does this. */
void pids_sweep(void);
