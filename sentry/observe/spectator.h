/* What the parts of sentry/observe share. */
#pragma once

#include "platform/observation.h"
#include "sentry/task.h"

struct spectator {
	struct list link; /* in spectator_list() */
	uint64_t id, job;
	unsigned int observed;

	/* The trace: whole lines that are not sent yet, and the start of `open_tid`'s call. */
	struct buf lines, open_line;
	pid_t open_tid;
	int64_t opened_at;

	/* The hashes of the denials that were shown. */
	struct buf seen;
	size_t crash_count;

	struct watch socket;
	struct timer timer;
	struct list queue;
	size_t queued_fds;
	bool ending;
};

/* A packet's payload, and the descriptors that go with it. */
struct observation {
	struct buf bytes;
	int fds[CAPTURE_MAX_REGIONS];
	uint32_t fd_count;
};

/* spectator.c */

const struct list *spectator_list(void);
struct spectator *spectator_new(int socket, uint64_t job, unsigned int observed);

/* Whether it wants any of `observed` about `task`. A NULL `task` could be anyone's. */
bool spectator_wants(const struct spectator *spectator, const struct task *task,
		     unsigned int observed);

/* Sends a copy, after the trace so far. */
void spectator_post(struct spectator *spectator, const struct observation *observation);

/* Whether it has so many descriptors in its queue that it must be given no more. */
bool spectator_is_laden(const struct spectator *spectator);

/* Adds whole lines to the trace, or the start of a call's line. */
void spectator_print(struct spectator *spectator, const char *lines);
void spectator_open_line(struct spectator *spectator, pid_t tid, const char *start);

/* Takes back the start of the line, if it is that thread's and nothing has come since. */
bool spectator_take_line(struct spectator *spectator, pid_t tid, struct buf *line);

/* Frees it once all is sent. If `last_chance`, what cannot be sent now is lost. */
void spectator_end(struct spectator *spectator, bool last_chance);

void observation_free(struct observation *observation);

/* lines.c: the trace. */

void print_command(struct task *task, const char *const *argv, const char *const *envp);
void print_entry(struct tracee *tracee, const struct syscall *call);
void print_return(struct tracee *tracee, const struct syscall *call, const long *result);
void print_signal(struct task *task, const siginfo_t *info);
void print_group_stop(struct tracee *tracee, int signal);
void print_death(struct task *task, int status);

/* incident.c: denials and crashes. */

void incidents_listen(void);

/* Sends the denial that waits for the task, if any. It has a backtrace if the task is `stopped`. */
void incident_flush(struct task *task, bool stopped);

/* Reports a crash, if that is what the signal will be. */
void incident_signal(struct task *task, const siginfo_t *info);

/* capture.c */

/* Adds the capture of a stopped task, or nothing. */
void capture_task(const struct task *task, struct observation *observation);
