/* The tool calls that are under way, each in a thread of its own. */
#pragma once

#include "tools/mcp/rpc.h"

#define MAX_CALLS 16

/* Answers a tools/call, now or later. */
void calls_start(const struct rpc_request *request);

/* That call ends what it runs, and gets no reply. An unknown id is no error. */
void calls_cancel(const json_t *id);

/* Waits until all have been answered, or nobody reads the answers. */
void calls_finish(void);
