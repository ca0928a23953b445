/* --review: shows a surveyed set on the terminal, and applies what the user chooses. */
#pragma once

#include "tools/results/set.h"

int review_set(struct result_set *set, struct buf *why);
