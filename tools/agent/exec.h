/*
 * Commands in a named sandbox, for servers: what `runsbx exec` does, with no state of the process,
 * so that any number of threads may each attend their own. A command is checked for secrets, and
 * is in the audit log, as there.
 *
 * Throughout tools/agent/, a failure leaves its cause in `why`, which may quote a guest. These
 * errors mean the same everywhere, and no guest can forge one:
 *
 *	-EHOSTDOWN	the sandbox is gone, paused or stopped
 *	-ETIMEDOUT	the time for the call ran out
 *	-ECANCELED	`cancel` became ready
 *	-EBADMSG	the answer was malformed, or there was none
 */
#pragma once

#include <poll.h>

#include "sentry/control.h"
#include "tools/runsbx/strlist.h"

#define AGENT_NEVER INT64_MAX
#define AGENT_PATIENCE_NS (60 * NS_PER_SEC)

/* For whom something is done. It and its strings must last as long as what is started with it. */
struct agent_call {
	const char *sandbox;
	const char *user; /* NULL for the sandbox's own */
	/* KEY=VALUE for the audit log, ended by NULL; or NULL. */
	const char *const *labels;
	/* For each function that takes no deadline. 0 is AGENT_PATIENCE_NS. */
	int64_t timeout_ns;
	/* Ends every wait once it is ready; or NULL. */
	const struct pollfd *cancel;
};

struct agent_command {
	const char *const *argv; /* ended by NULL, and looked for on the sandbox's PATH */
	/* NAME=VALUE over the sandbox's own, ended by NULL; or NULL. The last of a name counts. */
	const char *const *env;
	const char *folder; /* NULL for the sandbox's */
	/* Which streams are pipes. The others are /dev/null. */
	bool input, output, errors;
};

struct agent_exec {
	/* Our ends of the pipes, which do not block; or -1. Close or take any at any time. */
	int input, output, errors;
	/* Readable when agent_exec_wait() has news. Never read it. */
	int connection;

	bool ended;
	int wait_status; /* once it has, as from waitpid() */

	/* The rest is private. */
	const struct agent_call *call;
	struct control_message answer;
	int64_t start;
	uint64_t output_left;
	struct agent_audit {
		int socket;
		uint64_t job, io_limit, seen[3];
	} audit;
	struct command_report report;
	int error;
	struct buf failure;
};

#define AGENT_EXEC_NONE                                                                       \
	{                                                                                     \
		.input = -1, .output = -1, .errors = -1, .connection = -1, .audit.socket = -1 \
	}

/*
 * Returns once the sandbox has admitted the command; -EPERM if it holds a secret's value, and
 * -E2BIG if it is too long. The user is as for --user. Call agent_exec_close() whatever the result.
 */
int agent_exec_start(struct agent_exec *exec, const struct agent_call *call,
		     const struct agent_command *command, struct buf *why);

/*
 * Waits for its end, until `deadline` on monotonic_ns(). After -ETIMEDOUT it may be called again.
 * -ENOEXEC if the program, the user or the folder was not to be had. Processes that it has left in
 * the background may hold the pipes, so do not wait for the end of those.
 */
int agent_exec_wait(struct agent_exec *exec, int64_t deadline, struct buf *why);

/* SIGNAL_SANDBOX is here the command and all that descends from it. */
void agent_exec_signal(const struct agent_exec *exec, int signal, enum signal_scope scope);

/* Writes all of `data` to its input. -EPIPE, and no signal, if that has been closed. */
int agent_exec_write(struct agent_exec *exec, const void *data, size_t size, int64_t deadline);

/*
 * Call this with the bytes of stream 0, 1 or 2 that pass to or from a client, for --audit-io.
 * -EFBIG once output and errors together exceed the sandbox's --max-output.
 */
int agent_exec_account(struct agent_exec *exec, int stream, const void *data, size_t size);

/*
 * A command that has not ended is killed, with all that descends from it. One that has leaves its
 * background processes, and what they write to `output` and `errors` is discarded.
 */
void agent_exec_close(struct agent_exec *exec);
#define autoexec __attribute__((cleanup(agent_exec_close)))

/* When a function that begins now must have ended. */
int64_t agent_deadline(const struct agent_call *call);

/* Waits until one of two or fewer `slots` is ready. Fails with -ETIMEDOUT or -ECANCELED. */
int agent_poll(const struct agent_call *call, struct pollfd *slots, size_t count, int64_t deadline);

/* Puts one of those two errors, or any other, in words. Returns it. */
int agent_explain(struct buf *why, int err);

/* Adds the flags of `runsbx run` that files.h and process.h need, each as --name=value. */
int agent_add_flags(struct strlist *flags, struct buf *why);
