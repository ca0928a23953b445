/* The control API, a table for each area, and what their handlers share. */
#pragma once

#include "tools/serve/router.h"
#include "tools/serve/sandbox.h"

extern const struct http_route lifecycle_routes[];

/* Replies with the status that suits an error of sandbox.h or fields.h, and `why`. */
int control_fail(struct request *request, int err, const struct buf *why);

/* The body of that reply. */
json_t *describe_failure(const struct request *request, int err, const struct buf *why);

/* The sandbox that the path names; or NULL, having replied. */
struct sandbox *control_find(struct request *request);

/* What a client needs to reach into a sandbox, tokens included. */
json_t *describe_access(const struct record *record);

/* What a listing says of it. */
json_t *describe_summary(const struct record *record);
