/*
 * The flags. One table in flags.c drives parsing, policies, help and completions: to add a flag,
 * add a field here, and a setter and a row there.
 */
#pragma once

#include "sentry/control.h"
#include "tools/runsbx/audit_flags.h"
#include "tools/runsbx/net_flags.h"
#include "tools/runsbx/secret_flags.h"
#include "tools/runsbx/serve_flags.h"
#include "tools/runsbx/strlist.h"

#define MAX_FLAGS 128
#define STANDARD_STREAMS 3
#define MAX_PASSED_FDS (CONTROL_MAX_FDS - STANDARD_STREAMS)

/* Zeroed, it holds the defaults. Plain strings point into the parsed words or `policy_values`. */
struct options {
	struct sandbox_config config;
	struct net_options net;
	struct secret_options secret;
	struct audit_options audit;
	struct serve_options serve;
	struct strlist env, env_files, dropped_env;
	struct strlist hidden, shown, mounts, shares;
	const char *workdir, *user, *report, *cgroup;
	const char *rootfs;
	const char *trace;
	bool show_denied;
	const char *import_tar, *export_tar, *sync_tar, *file;
	const char *key_file;
	bool leave_running, any_user, paused, with_memory;
	struct strlist kept, only;
	bool review, patch, dry_run;
	int64_t timeout_ns;  /* 0 for none */
	uint64_t max_output; /* 0 for none */
	/* The value of each limit's flag as it was typed, or NULL. */
	const char *limit_texts[LIMIT_OUTPUT + 1];
	bool detached[STANDARD_STREAMS];
	int passed_fds[MAX_PASSED_FDS];
	size_t passed_fd_count;
	const char *sandbox_name;
	int64_t idle_timeout_ns; /* 0 for none */
	const char *idle_timeout_text;
	bool detach, force;
	bool quiet, json, help, version;

	/* Set before parsing, for the flags that mean something else to one verb; or NULL. */
	const char *verb;
	/* The policy files that were read, and the values that their lines gave. */
	struct strlist policies, policy_values;
	/* Which rows of the table were given. */
	bool given[MAX_FLAGS];
	/* Those flags that a fork is to have too, each as --name=value. */
	struct strlist heritage;
	/* Every flag in that form, with a policy's lines in place of the policy. */
	struct strlist spelled;

	/* For a verb that takes an id and then a command: the id, which is not among the operands.
	 */
	const char *id;
	/* The words that are not flags, ended by NULL, and whether "--" came before them. */
	char *const *operands;
	bool separated;
};

/* Reads flags from `words`, which NULL ends, up to "--" or the first word that is not a flag. */
int options_parse(struct options *options, char *const *words, struct buf *why);

void options_free(struct options *options);

/* Adds a line for each flag, under headings. */
void options_describe(struct buf *help);
