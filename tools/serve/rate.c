#include "tools/serve/rate.h"

#include "tools/serve/settings.h"

bool rate_admit(struct rate *rate)
{
	const int64_t now = monotonic_ns(), price = NS_PER_SEC / settings.max_rate;
	int64_t before = rate->paid_until, after;

	do {
		after = MAX(before, now) + price;
		if (after > now + NS_PER_SEC)
			return false;
	} while (!atomic_compare_exchange_weak(&rate->paid_until, &before, after));
	return true;
}
