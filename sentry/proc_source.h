/* What /proc knows about the sandbox's tasks. */
#pragma once

#include "fs/proc/proc.h"

extern const struct proc_source sentry_proc_source;
