/* JSON-RPC 2.0, a message to a line. Any thread may reply. */
#pragma once

#include <jansson.h>

#include "platform/buf.h"

#define autojson __attribute__((cleanup(json_decrefp)))

#define MAX_MESSAGE_BYTES (16u << 20)

enum rpc_error {
	RPC_PARSE_ERROR = -32700,
	RPC_INVALID_REQUEST = -32600,
	RPC_NO_SUCH_METHOD = -32601,
	RPC_INVALID_PARAMS = -32602,
};

struct rpc_line;

/* A request, or without an id a notification. */
struct rpc_request {
	const char *method;
	json_t *id;
	json_t *params; /* an object, or NULL */
	struct rpc_line *line;
};

/* Each request must get exactly one of these three, and its fields last until then. */
void rpc_reply(const struct rpc_request *request, json_t *result); /* takes that over */
void rpc_fail(const struct rpc_request *request, enum rpc_error code, const char *format, ...)
	PRINTF_LIKE(3);
void rpc_drop(const struct rpc_request *request);

/* Passes on each request from standard input, and refuses what is none, until the input ends. */
void rpc_serve(void (*handle)(const struct rpc_request *request));
