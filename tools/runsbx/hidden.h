/* What is hidden without a flag: well-known credentials, and runsbx's own state. */
#pragma once

#include "tools/runsbx/rules.h"

/*
 * Adds those rules, for the caller's environment. No file that they name is opened. Without
 * `system` it leaves out such as /etc/shadow, which in an image are the image's own.
 */
void hidden_add_defaults(struct rule_set *set, bool system);
