/* Comparing a sandbox's changes with the host's files. */
#pragma once

#include "tools/results/set.h"

/*
 * Decides each result's kind and conflict, and adds one for each file of the host that goes with a
 * removed folder. Sorts the set, and chooses all that the host lacks.
 */
int survey_set(struct result_set *set, struct buf *why);

/* As in "has changed on the host". */
const char *conflict_text(enum conflict conflict);
