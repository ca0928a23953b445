/* --trace and --show-denied: runsbx opens their outputs, and runsbx-trace writes to them. */
#pragma once

#include "sentry/control.h"

/* The value of --trace that stands for standard error. */
#define TRACE_TO_STDERR "/dev/stderr"

struct run;

struct tracing {
	int trace_fd, incident_fd;
	unsigned int observed; /* for struct command_spec */
	pid_t printer;         /* or the error that kept it from starting */
};

#define TRACING_NONE                              \
	{                                         \
		.trace_fd = -1, .incident_fd = -1 \
	}

int tracing_open(struct run *run, struct buf *why);

/* Hides the outputs from the guests, who could learn there what else is hidden. */
void tracing_hide(struct run *run);

/* Serves CONTROL_SPECTATOR. */
void tracing_attach(struct tracing *tracing, const struct control_message *message);

/* Waits until all is written. Signals must be the caller's again. */
int tracing_finish(struct run *run, struct buf *why);
