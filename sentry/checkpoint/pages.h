/* The pages that are a process's own: those that it has written, and that are not all zeros. */
#pragma once

#include "sentry/checkpoint/region.h"
#include "sentry/checkpoint/stream.h"

/* Puts a PART_PAGES for each few of those in the regions. */
int pages_save(struct saver *saver, pid_t tid, const struct region_list *regions);

/* Writes one such part into memory that is writable by now. */
int pages_load(struct reader *payload, pid_t tid);
