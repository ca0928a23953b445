/* The life of a sandbox, as every verb that makes one leads it. steps.h adds to it. */
#pragma once

#include "tools/runsbx/audit.h"
#include "tools/runsbx/cgroup.h"
#include "tools/runsbx/child.h"
#include "tools/runsbx/detach.h"
#include "tools/runsbx/egress.h"
#include "tools/runsbx/keep.h"
#include "tools/runsbx/outcome.h"
#include "tools/runsbx/plan.h"
#include "tools/runsbx/restore.h"
#include "tools/runsbx/secrets.h"
#include "tools/runsbx/signals.h"
#include "tools/runsbx/snapshot.h"
#include "tools/runsbx/streams.h"
#include "tools/runsbx/tracing.h"

#define NEVER INT64_MAX

struct server;

struct run {
	const struct options *options;
	const char *id;       /* NULL for a sandbox that no other process can reach */
	char *const *command; /* ended by NULL, and empty for a sandbox that idles */

	struct plan plan;
	struct secrets secrets;
	struct snapshot snapshot;
	struct restore restore;
	struct keep_places keep;
	struct cgroup cgroup;
	struct streams streams;
	struct signals signals;
	struct child sentry;   /* its socket is -1 once it is gone */
	struct server *server; /* with `id` */
	struct detachment detachment;
	struct egress egress;
	struct tracing tracing;
	struct audit audit;
	/* On the clock of monotonic_ns(). The second may be NEVER. */
	int64_t start, deadline;

	/* Optional: called once the sandbox is up, and once it has ended or failed to start. */
	void (*on_start)(void), (*on_end)(void);

	int report_fd;
	struct outcome outcome;
	bool took_interrupt;
	bool told_to_end; /* by a signal to runsbx */
};

#define RUN_INIT(given)                                                                           \
	{                                                                                         \
		.options = (given), .command = (given)->operands, .cgroup = CGROUP_NONE,          \
		.signals.fd = -1, .sentry.socket = -1, .detachment = ATTACHED, .deadline = NEVER, \
		.report_fd = -1, .egress = EGRESS_NONE, .snapshot = SNAPSHOT_NONE,                \
		.tracing = TRACING_NONE, .audit = AUDIT_NONE, .restore = RESTORE_NONE,            \
	}

void run_free(struct run *run);
#define autorun __attribute__((cleanup(run_free)))

/*
 * Makes the sandbox, attends it to its end, says what there is to say and returns the exit status.
 * With --detach it returns twice: in the caller's process once the sandbox is up, and in another.
 */
int run_sandbox(struct run *run);

/* The parts of that which a command in an existing sandbox needs too, in their order. */

/* Opens the report and the trace, once the streams are open. */
int run_open_report(struct run *run, struct buf *why);

/* Takes over the signals, and starts the clock. */
int run_begin(struct run *run, struct buf *why);

/* Completes `spec` with the command, streams and signals, sends it as `type`, and attends it. */
int run_command(struct run *run, enum control_type type, struct command_spec *spec,
		struct buf *why);

/* Gives back the terminal and the signals. Call it whatever has failed since streams_open(). */
void run_release(struct run *run);

/* Writes the report and the closing line, and returns the exit status. */
int run_conclude(struct run *run);
