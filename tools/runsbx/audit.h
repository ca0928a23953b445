/* runsbx's side of the audit log: its writer's life, and the records that only runsbx can make. */
#pragma once

#include "tools/runsbx/audit_writer.h"
#include "tools/runsbx/child.h"

struct options;
struct rule_set;
struct run;

/* Of a log that is a plain file; else zeros. */
struct log_identity {
	uint64_t device, inode;
};

/* What a run without a log has is AUDIT_NONE, on which these functions do nothing. */
struct audit {
	int file, key; /* until the writer has them */
	struct log_identity identity;
	struct child writer;
	uint64_t job; /* of this process's command, or 0 */
	uint64_t last_job;
	struct buf failure; /* why the sandbox had to stop */
};

#define AUDIT_NONE                                         \
	{                                                  \
		.file = -1, .key = -1, .writer.socket = -1 \
	}

/* Before the streams are opened. */
void audit_foresee(struct run *run);

/* Refuses flags that would write over the log or its key. Before any of those is opened. */
int audit_check_outputs(const struct options *options, struct buf *why);

/* Refuses a fork whose inherited --audit would not continue the parent's chain. */
int audit_check_fork(const struct options *options, struct log_identity parent, struct buf *why);

/* Adds the rules that hide the log and its key. */
int audit_hide(const struct options *options, struct rule_set *rules, struct buf *why);

/* Opens the log, and adds the rules that hide it to the plan. */
int audit_prepare(struct run *run, struct buf *why);

/* Starts the writer, and records what the sandbox is to be. */
int audit_launch(struct run *run, struct buf *why);

/* Returns a socket for another process's records, or -1 if there is no log or no room. */
int audit_connect(struct audit *audit, enum audit_reporter reporter);

/* Gives the sentry such a socket, between CONTROL_CONFIGURE and CONTROL_START. */
int audit_introduce(struct run *run, struct buf *why);

/* The writer's socket is readable, which is always bad news: stops the sandbox. */
void audit_hear(struct run *run);

/* Serves CONTROL_AUDIT. */
bool audit_admit(struct run *run, struct control_message *request, int connection);

/* For exec, before the streams are opened: asks the sandbox whether it has a log, and joins it. */
int audit_join(struct run *run, struct buf *why);

/* Records that the sandbox is being deleted, by the process at the other end of `connection`. */
void audit_deletion(int connection);

/* The same, for a new value of --narrow-net. */
void audit_narrowing(int connection, const char *list);

/* Records how the command or the sandbox ended. For exec, waits until that is in the log. */
void audit_result(struct run *run);

/* Ends the log, and sets the outcome's `audit_hash`. Fails if the log is not whole. */
int audit_finish(struct run *run, struct buf *why);

void audit_free(struct audit *audit);
