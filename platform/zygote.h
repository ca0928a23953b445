/*
 * The zygote, from which later commands are forked.
 *
 * A sandbox has one seccomp listener, and its confined sentry can start no process. So a sandbox
 * that commands may enter begins with a copy of the sentry that is confined, filtered and traced as
 * a guest is, but runs only zygote.c. Its calls, and those of its child up to the exec of the stub,
 * are let through unchecked. Neither is a tracee, so no guest can name them, and they share no
 * memory, descriptor or session with one.
 */
#pragma once

#include "platform/spawn.h"

/* Makes `request`, which has no descriptors yet, one for the zygote. */
int zygote_prepare(struct spawn_request *request);

/* Lets the zygote, which spawn_guest() left stopped, run. */
int zygote_start(pid_t pid);

/*
 * Gets the new guest's id, or an error and the step that failed. The guest is the sentry's child,
 * and stopped at its exec as spawn_guest() leaves one.
 */
typedef void zygote_done(pid_t pid, enum spawn_step failed_step);

/*
 * Starts a guest, one at a time; all but the filter of `request` counts, and is copied. Calls
 * `done` later, unless it fails: with -E2BIG, or -ESRCH if the zygote is gone.
 */
int zygote_spawn(const struct spawn_request *request, zygote_done *done);

/* For the platform. */

bool zygote_is_used(void);

/* Whether `tid` is the zygote, or its child before the exec. */
bool zygote_owns(pid_t tid);

/* Handles a report from waitpid() about one of those. */
void zygote_report(pid_t tid, int status);

/* Kills them, for good. The caller reaps them. */
void zygote_kill(void);
