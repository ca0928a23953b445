/* How much memory the sandbox's files take, against the limit on that. */
#pragma once

#include "platform/util.h"

/* What a node and a name are taken to cost, in the sentry and in the host's kernel together. */
#define QUOTA_NODE_BYTES 2048
#define QUOTA_NAME_BYTES 512

/* Counts from 0 again, up to `bytes`. `on_full` may make room for what quota_check() was asked. */
void quota_start(uint64_t bytes, void (*on_full)(uint64_t wanted));
uint64_t quota_limit(void);
uint64_t quota_used(void);

bool quota_fits(uint64_t bytes);

/* Call before taking `bytes` more. Returns 0 or -ENOSPC, unless `on_full` ends the sandbox. */
int quota_check(uint64_t bytes);

/* Moves one owner's share from *charged to `bytes`. Never fails: guests' writes are unseen. */
void quota_set(uint64_t *charged, uint64_t bytes);
void quota_add(int64_t bytes);
