/* The records that `runsbx exec` makes of its command, for exec.c. Without a log there are none. */
#pragma once

#include "tools/agent/exec.h"

/* Takes the sandbox's answer to CONTROL_AUDIT, and records the command. */
int agent_audit_begin(struct agent_audit *audit, struct control_message *ticket,
		      const struct command_spec *spec, const char *const *labels);

void agent_audit_io(struct agent_audit *audit, int stream, const void *data, size_t size);

/* Records the result, and waits until the log has it. */
void agent_audit_end(struct agent_exec *exec);
