/* Starts the sandbox's command. */
#pragma once

#include "sentry/control.h"
#include "sentry/task.h"

/*
 * Builds the sandbox and lets the command run, with `fds` at the numbers that `spec` gives. They
 * stay the caller's. Ends the sandbox on failure.
 */
struct process *launch(const struct sandbox_config *config, const struct command_spec *spec,
		       const int *fds);
