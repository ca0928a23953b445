/* Checks of the boundary that hold under any outer filter. */
#pragma once

#include "test/e2e/stress.h"

/* `before_exec` is as in struct command, and may be NULL. */
void assert_descriptors_are_tame(const char *platform, int (*before_exec)(void));
void assert_outsider_is_unreachable(const char *platform, int (*before_exec)(void));
