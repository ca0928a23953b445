/* Starts the sandbox's command. */
#pragma once

#include "platform/spawn.h"
#include "sentry/command.h"

/*
 * Builds the sandbox and lets the command run, with `fds` at the numbers that `spec` gives. They
 * stay the caller's. Ends the sandbox on failure.
 */
void launch(const struct sandbox_config *config, const struct command_spec *spec, const int *fds);

/* Adds a command to `request`, and gives its terminal to `owner`. */
int launch_describe(struct spawn_request *request, const struct command_spec *spec, const int *fds,
		    const struct command *command, const struct cred *owner,
		    struct refusal *refusal);

/* Puts a failed spawn into words. Returns as refusal_set() does. */
int launch_explain(enum spawn_step step, int err, struct refusal *refusal);
