/* What E2B's daemon, envd, serves on port 49983 of a sandbox. docs/api-sandbox.md describes it. */
#pragma once

#include "tools/serve/router.h"

extern const struct http_route transfer_routes[], filesystem_routes[], process_routes[];

#define CONNECT_ROUTE(path, handler)                                             \
	{                                                                        \
		"POST", path, handler, .access = ACCESS_SANDBOX, .connect = true \
	}
