#include "fs/quota.h"

static uint64_t limit = INT64_MAX, used;
static void (*make_room)(uint64_t wanted);

void quota_start(uint64_t bytes, void (*on_full)(uint64_t wanted))
{
	limit = bytes;
	used = 0;
	make_room = on_full;
}

uint64_t quota_limit(void)
{
	return limit;
}

uint64_t quota_used(void)
{
	/* Below 0 if a guest has removed what was there at the start. */
	return (int64_t)used < 0 ? 0 : used;
}

bool quota_fits(uint64_t bytes)
{
	return quota_used() <= limit && bytes <= limit - quota_used();
}

int quota_check(uint64_t bytes)
{
	if (!quota_fits(bytes) && make_room)
		make_room(bytes);
	return quota_fits(bytes) ? 0 : -ENOSPC;
}

void quota_set(uint64_t *charged, uint64_t bytes)
{
	used += bytes - *charged;
	*charged = bytes;
}

void quota_add(int64_t bytes)
{
	used += (uint64_t)bytes;
}
