/* Finds the command that the user named, as execvp() would, inside the sandbox. */
#pragma once

#include "sentry/control.h"
#include "sentry/exec.h"
#include "sentry/sandbox.h"
#include "sentry/user.h"

struct command {
	struct exec_request *exec;
	/* These point into the spec, and to the strings below. */
	const char **argv, **envp;
	char *script, *home_variable, *user_variable;
};

/* Makes `workdir` the actor's working folder. */
int command_enter(const struct actor *actor, const char *workdir, struct refusal *refusal);

/* Refuses with status 126 or 127. Zero `command` first, and free it whatever the result. */
int command_resolve(const struct actor *actor, const struct command_spec *spec,
		    const struct account *user, struct command *command, struct refusal *refusal);

/* The part of that which sets `envp`. */
void command_build_environment(struct command *command, const struct command_spec *spec,
			       const struct account *user);

/* Leaves it zeroed. */
void command_free(struct command *command);

size_t command_count_words(const char *const *words);
