/* runsbx's side of secrets: what the guest is given in their place, and what the relay is given. */
#pragma once

#include "tools/runsbx/plan.h"

struct run;

/* Zeroed, it is empty. */
struct secrets {
	struct buf settings;     /* for the relay, with the values; see net/settings.h */
	struct buf certificates; /* for the guests to trust, in PEM */
};

/*
 * Hides the files of secrets and keys, and adds the placeholders and the variables that lead to the
 * certificates, before environment_build(). Reads and runs nothing.
 */
int secrets_plan(struct plan *plan, const struct options *all, struct buf *why);

/* Hides the file that `flag` names, unless it is a pipe. */
int secrets_hide_file(struct rule_set *rules, const char *flag, const char *typed, struct buf *why);

/* Gets the values, keys and certificates for a run whose plan is built, and checks its command. */
int secrets_load(struct run *run, struct buf *why);

/* Fails if a variable or a word of a command would take a value into the sandbox. */
int secrets_check(const struct secrets *secrets, const char *const *envp,
		  const char *const *command, struct buf *why);

void secrets_free(struct secrets *secrets);
