/* The control API, a table for each area, and what their handlers share. */
#pragma once

#include "tools/serve/router.h"
#include "tools/serve/sandbox.h"

extern const struct http_route create_routes[], lifecycle_routes[], list_routes[],
	snapshot_routes[], usage_routes[];

/*
 * Reads the body, finds the sandbox that the path names, and leaves the rest to `action`. Unless
 * that has replied, the reply is as from control_conclude().
 */
int control_serve(struct request *request, int (*action)(struct request *, struct sandbox *,
							 const json_t *body, struct buf *why));

/* Unless there is a reply: 204, or `why` with the status that suits the error. Returns `err`. */
int control_conclude(struct request *request, int err, const struct buf *why);

/* The body of such a failure. */
json_t *describe_failure(const struct request *request, int err, const struct buf *why);

/* The body's "timeout", or its default. One that is given must be within the lifetime. */
int control_timeout(const json_t *body, int64_t lifetime_ms, int64_t *timeout_ms, struct buf *why);

/* Refuses a field that asks for a sandbox's processes to be dropped. */
int control_keep_memory(const json_t *body, const char *name, struct buf *why);

/* What a client needs to reach into a sandbox, tokens included. */
json_t *describe_access(const struct record *record);

/* What a listing says of it. */
json_t *describe_summary(const struct record *record);
