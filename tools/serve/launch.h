/*
 * The verbs, as the server runs them. This is the one place where a record becomes flags. What
 * came from a request is only ever the value of a flag that narrows, or a variable.
 */
#pragma once

#include "tools/serve/record.h"
#include "tools/serve/template.h"

/* A command line. Variables go in a policy on a descriptor, where other users cannot see them. */
struct invocation {
	struct strlist words;
	struct buf policy;
};

void invocation_free(struct invocation *invocation);
#define autoinvocation __attribute__((cleanup(invocation_free)))

/* Adds a word. The first is the verb. */
void invocation_add(struct invocation *invocation, const char *format, ...) PRINTF_LIKE(2);

/*
 * Adds the flags that describe the record's sandbox, but for the files that it starts with. Fails
 * if the server no longer has its template.
 */
int invocation_describe(struct invocation *invocation, const struct record *record,
			struct buf *why);

/* Runs runsbx to its end. Returns its status; or -EIO, and its complaint in `why`, if it failed. */
int invocation_run(const struct invocation *invocation, struct buf *why);

/* Fails if the template's flags would start no sandbox, as far as can be told without one. */
int launch_trial(const struct template *template, struct buf *why);

/* Starts the record's sandbox, detached. `archive` holds its files, or is NULL. */
int launch_sandbox(const struct record *record, const char *archive, struct buf *why);

/* Starts it from a checkpoint, with what is left of its time. */
int launch_restore(const struct record *record, const char *file, bool paused, struct buf *why);

int launch_checkpoint(const char *id, const char *file, bool leave_running, struct buf *why);

/* Starts it as a fork of `parent`. */
int launch_fork(const struct record *record, const char *parent, bool with_memory, struct buf *why);
