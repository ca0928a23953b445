/* Finds the command that the user named, as execvp() would, inside the sandbox. */
#pragma once

#include "sentry/control.h"
#include "sentry/exec.h"
#include "sentry/user.h"

struct command {
	struct exec_request *exec;
	/* These point into the spec, and to the strings below. */
	const char **argv, **envp;
	char *script, *home_variable, *user_variable;
};

/* Ends the sandbox with status 126 or 127 on failure. */
struct command command_resolve(const struct actor *actor, const struct command_spec *spec,
			       const struct account *user);
void command_free(struct command *command);
