#include "fs/quota.h"

static uint64_t limit = 16ULL << 30, used;

void quota_set_limit(uint64_t bytes)
{
	limit = bytes;
}

uint64_t quota_limit(void)
{
	return limit;
}

uint64_t quota_used(void)
{
	return used;
}

int quota_check(uint64_t bytes)
{
	return used > limit || bytes > limit - used ? -ENOSPC : 0;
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
