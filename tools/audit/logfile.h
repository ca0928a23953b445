/*
 * Adding to a log. Several writers may share one file: each takes a lock for a batch of lines, and
 * goes on from whatever seal it then finds at the end.
 */
#pragma once

#include "tools/audit/chain.h"

struct logfile {
	const char *name;
	int fd;
	bool is_regular;
	off_t known_end;  /* where the chain's last seal ends, or -1 */
	uint64_t written; /* by this writer */
	struct chain chain;
};

/* Takes over `fd`, and checks that what the file holds can be continued. Uses SIGALRM. */
int logfile_open(struct logfile *log, int fd, const char *name, int key_fd, const char *key_file,
		 struct buf *why);

/* Seals and writes `bodies`: lines as chain_append() takes them. A failure leaves whole lines. */
int logfile_append(struct logfile *log, const struct buf *bodies, struct buf *why);

/* Waits until a file's lines are on the disk. */
int logfile_sync(struct logfile *log, struct buf *why);
