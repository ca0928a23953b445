/* The limit of --max-rate, which holds apart for the key and for each sandbox's tokens. */
#pragma once

#include <stdatomic.h>

#include "platform/util.h"

/* Zeroed, it allows a second's worth of requests at once. */
struct rate {
	_Atomic int64_t paid_until;
};

/* Counts a request, unless it is one too many. */
bool rate_admit(struct rate *rate);
