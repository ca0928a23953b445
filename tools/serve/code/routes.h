/* The routes of E2B's code interpreter: /execute and /contexts. */
#pragma once

#include "tools/serve/router.h"

extern const struct http_route code_routes[];
