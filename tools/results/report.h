/* Telling a live sandbox which of its changes the host now has: CONTROL_APPLIED. */
#pragma once

#include "tools/results/set.h"

/* For after apply_set(). A sandbox that has gone need not know, so this cannot fail. */
void report_applied(const struct result_set *set);
