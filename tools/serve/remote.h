/* Requests to a sandbox's own runsbx, none of which waits for ever. */
#pragma once

#include "tools/runsbx/client.h"
#include "tools/serve/http.h"

/*
 * Sends a request, and waits for its first answer. -ENOENT if the sandbox has ended, and -ETIMEDOUT
 * if it does not answer. `payload` and `answer` may be NULL.
 */
int remote_ask(const char *id, enum control_type type, const struct buf *payload,
	       struct control_message *answer, struct buf *why);

/* Returns its `enum sandbox_state`. */
int remote_state(const char *id, struct buf *why);

/* As manage_delete(), with force. */
int remote_delete(const char *id, struct buf *why);

/* As CONTROL_USAGE has it. */
struct usage {
	uint64_t cpu_ns, memory_bytes, disk_bytes;
};

int remote_usage(const char *id, struct usage *usage, struct buf *why);

/* As CONTROL_ACTIVITY and CONTROL_TRAFFIC have it. */
struct activity {
	uint64_t cpu_ns, births, disk_bytes;
	uint64_t unused_ns, connections_made, connections_open;
};

int remote_activity(const char *id, struct activity *activity, struct buf *why);

/* Puts the request in its audit log, ahead of what it will cause. A log that fails stops it. */
void remote_note(const char *id, const struct request *request);
