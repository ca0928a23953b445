/* How much memory the sandbox's files take, against the limit on that. */
#pragma once

#include "platform/util.h"

/* What a node and a name are taken to cost, in the sentry and in the host's kernel together. */
#define QUOTA_NODE_BYTES 2048
#define QUOTA_NAME_BYTES 512

void quota_set_limit(uint64_t bytes);
uint64_t quota_limit(void);
uint64_t quota_used(void);

/* Whether `bytes` more would fit: 0 or -ENOSPC. */
int quota_check(uint64_t bytes);

/* Moves one owner's share from *charged to `bytes`. Never fails: guests' writes are unseen. */
void quota_set(uint64_t *charged, uint64_t bytes);
void quota_add(int64_t bytes);
