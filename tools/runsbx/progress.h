/* One line on a terminal that tells how far a long transfer has come. */
#pragma once

#include "platform/util.h"

struct progress {
	int fd; /* -1 for silence */
	const char *doing;
	uint64_t files, bytes;
	int64_t next_time;
	bool shown;
};

/* Silent unless `fd` is a terminal, and for the first half second. `doing` must last. */
struct progress progress_start(int fd, const char *doing);

void progress_add(struct progress *progress, uint64_t files, uint64_t bytes);

/* Erases the line. It comes back with further progress. */
void progress_clear(struct progress *progress);
#define autoprogress __attribute__((cleanup(progress_clear)))
