/* runsbx's side of the audit log: its writer's life, and the records that only runsbx can make. */
#pragma once

#include "tools/runsbx/audit_writer.h"
#include "tools/runsbx/child.h"

struct run;

/* What a run without a log has is AUDIT_NONE, on which these functions do nothing. */
struct audit {
	int file; /* until the writer has it */
	struct child writer;
	uint64_t job; /* of this process's command, or 0 */
	uint64_t last_job;
	struct buf failure; /* why the sandbox had to stop */
};

#define AUDIT_NONE                              \
	{                                       \
		.file = -1, .writer.socket = -1 \
	}

/* Before the streams are opened. */
void audit_foresee(struct run *run);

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

/* Records how the command or the sandbox ended. For exec, waits until that is in the log. */
void audit_result(struct run *run);

/* Ends the log, and sets the outcome's `audit_hash`. Fails if the log is not whole. */
int audit_finish(struct run *run, struct buf *why);

void audit_free(struct audit *audit);
