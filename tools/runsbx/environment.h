/* The command's environment: a few of the caller's variables, and what the flags add. */
#pragma once

#include "tools/runsbx/options.h"

struct environment {
	/* Sorted, each name once, and ended by NULL. Points into `entries` and the caller's. */
	const char **envp;
	/* Whether a flag or a file, rather than the allow-list, gave HOME and USER. */
	bool sets_home, sets_user;
	/* Set beforehand, it keeps the allow-list out. */
	bool only_entries;
	struct strlist entries;
	struct strlist placeholders; /* of secrets, which nothing overrides */
};

/*
 * Takes the variables of `caller` that are allowed or match a pattern of --env, then any `entries`,
 * each --env-file and each --env; the last value of a name wins. Zero `environment` first, and free
 * it whatever the result.
 */
int environment_build(struct environment *environment, const struct options *options,
		      char *const *caller, struct buf *why);

void environment_free(struct environment *environment);
