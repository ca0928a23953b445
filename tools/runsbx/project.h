/* --view project: the system's folders, the toolchains on PATH and the working folder. */
#pragma once

#include "tools/runsbx/rules.h"

/* Adds those rules. `envp` is the guest's environment, and `workdir` is absolute. */
void project_add_rules(struct rule_set *set, const char *const *envp, const char *workdir);
