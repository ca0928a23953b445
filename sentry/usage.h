/* What the guests' processes use, from the host's /proc. */
#pragma once

#include "platform/util.h"

/* Bytes of their own memory, too many where pages are shared. Quick. Files are not included. */
uint64_t usage_memory_bound(void);

/* The same with each page counted once, which walks their page tables. */
uint64_t usage_memory(void);

/* Has the CPU time of processes noted as they end, which costs a call at each ptrace stop. */
void usage_track_cpu(void);

/* Of every guest so far, and of the sentry, which works for them. Needs usage_track_cpu(). */
int64_t usage_cpu_ns(void);

/* That of the guests that are alive, which needs no tracking. */
int64_t usage_live_cpu_ns(void);
