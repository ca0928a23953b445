/* The keeper of a command: holds its streams, and serves the requests of tools/agent/wire.h. */
#pragma once

#include "platform/buf.h"

/* The keeper's ends of the streams do not block, and are -1 where there is none. */
struct command {
	pid_t pid; /* a child, and the leader of a session */
	int input, outputs[2];
	bool terminal;          /* `input` and outputs[0] are its master */
	int64_t deadline;       /* on monotonic_ns(), or INT64_MAX */
	struct buf description; /* a whole WIRE_PROCESS */
};

/*
 * The caller gets the output on `to_caller` until `from_caller` ends, as it does in a restored
 * sandbox, where writes still succeed. SIGCHLD is blocked. Returns once the command has ended,
 * everybody has been told, and no process is left that could write.
 */
void keep(const struct command *command, int listener, int from_caller, int to_caller);
