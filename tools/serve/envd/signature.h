/* Links to a file that need no header: what the SDKs' downloadUrl() and uploadUrl() make. */
#pragma once

#include "tools/serve/registry.h"

/*
 * The sandbox with whose token the query was signed for `operation`, with a reference; or NULL, and
 * the cause. The link does not name the sandbox, so every one is tried.
 */
struct sandbox *signature_find(const struct request *request, const char *operation,
			       const char **cause);
