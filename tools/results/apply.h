/* Writing the chosen results of a surveyed set to the host. */
#pragma once

#include "tools/results/set.h"

/* Takes devices, pipes and sockets, which the host never gets, out of the choice, and says so. */
void apply_leave_out_special(struct result_set *set);

/* Fails if a chosen result has a conflict, unless the request has `force`. */
int apply_check_conflicts(const struct result_set *set, struct buf *why);

/* Fails for that too, and for whatever else is known to stand in the way. */
int apply_check(const struct result_set *set, struct buf *why);

/*
 * Checks, writes every file beside its place, checks again, and only then renames and removes. So
 * a failure has changed nothing, unless it sets `begun`. `why` gets the cause alone.
 */
int apply_set(const struct result_set *set, bool *begun, struct buf *why);

/* Puts the chosen files into a new folder, whose path it leaves in `folder`. */
int apply_aside(const struct result_set *set, struct buf *folder);
