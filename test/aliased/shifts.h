/* What the sentry with shifts.c adds to its guests' clocks. Their vDSO goes on showing the host's.
 */
#pragma once

#include "platform/util.h"

#define TEST_MONOTONIC_SHIFT (86400 * NS_PER_SEC + 999999999)
#define TEST_BOOTTIME_SHIFT (3 * TEST_MONOTONIC_SHIFT)
