/* How a run ended, and the three ways in which that is told: status, message and report. */
#pragma once

#include "sentry/control.h"

/* Zero it, and free `why` when done. */
struct outcome {
	/* 125, 126 or 127 if the run failed, with the cause and the remedy in `why`; else 0. */
	int failure;
	struct buf why;

	/* Whether a named sandbox came up, or has admitted the command that enters it. */
	bool started;
	bool checkpointed; /* it was deleted since a checkpoint has all of it */
	bool idled;        /* it was --idle-timeout that ran out */

	/* Whether `command` came from the sentry. Its `limit` counts either way. */
	bool reported;
	struct command_report command;
	uint64_t wall_ms;
	char audit_hash[64 + 1]; /* of the audit log's last record, or empty */

	/* A signal that ended the wait for a blocked destination, or 0. */
	int abandoned_on;
};

/* The signal that ended the run, or 0. */
int outcome_signal(const struct outcome *outcome);

int outcome_exit_status(const struct outcome *outcome);

/* The limit that ended the run, named as in the report, or NULL. */
const char *outcome_limit(const struct outcome *outcome);

/* Says that this limit was reached. `typed` is its flag's value; NULL for the one in `limits`. */
void outcome_explain_limit(const struct outcome *outcome, const char *typed,
			   const struct limits *limits, struct buf *why);

/* Standard output or error if `path` leads there and is no device, else -1. */
int standard_stream_at(const char *path);

/* Opens the destination of --report, and empties it. Returns a descriptor. */
int report_open(const char *path, struct buf *why);
int report_write(int fd, const char *path, const struct outcome *outcome, struct buf *why);
