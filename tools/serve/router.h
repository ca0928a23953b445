/*
 * Which handler gets a request, and what the client must have shown first. To add an area, give it
 * a table in its own file, and name that in `tables` in router.c.
 */
#pragma once

#include "tools/serve/http.h"

#define SANDBOX_HEADER "E2b-Sandbox-Id"

/* A request with that header is for one of the last two kinds, and any other for the first. */
enum route_access {
	ACCESS_OPEN,
	ACCESS_KEY,     /* the API key */
	ACCESS_SANDBOX, /* port 49983, and that sandbox's X-Access-Token */
	ACCESS_CODE,    /* port 49999, and either that or its E2B-Traffic-Access-Token */
};

/* A table ends with a row of zeros. */
struct http_route {
	/* One segment of the path may be "*". */
	const char *method, *path;
	/* If it fails with a negative errno and has not replied, the client gets a 500. */
	int (*handle)(struct request *request);
	enum route_access access;
	/* Errors have the shape of connect.h. */
	bool connect;
	/* A query that is signed for this operation does in place of the sandbox's headers. */
	const char *signed_for;
};

/* What the route's "*" stands for. */
const char *route_parameter(const struct request *request);

/*
 * The id of the sandbox that the request has opened, for client_connect(). It was running when the
 * handler was called, and is held as sandbox_acquire() says until that returns.
 */
const char *route_sandbox_id(const struct request *request);

/* Does all that is to be done for a request. */
void router_dispatch(struct request *request);
