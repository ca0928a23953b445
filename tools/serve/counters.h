/* What the server counts, and its routes for health and for Prometheus. */
#pragma once

#include "tools/serve/router.h"

enum counter {
	COUNT_CREATED,
	COUNT_FAILED_STARTS,
	COUNT_KILLED,
	COUNT_EXPIRED,
	COUNT_ENDED,
	COUNT_CHECKPOINTS,
	COUNT_FAILED_CHECKPOINTS,
	COUNT_RESTORES,
	COUNT_FAILED_RESTORES,
	COUNT_DROPPED_LINES,
	COUNTERS,
};

void count(enum counter counter);

/* A request that is over. `route` may be NULL. */
void count_request(const struct http_route *route, unsigned status, int64_t duration_ns);

extern const struct http_route counter_routes[];
