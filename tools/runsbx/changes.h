/*
 * Reading a sequence of changes (fs/change.h) with their contents, whatever it comes from: a
 * sentry, or an archive (tools/archive/unpack.h). Every change has passed change_fault().
 */
#pragma once

#include "fs/transfer.h"
#include "tools/runsbx/progress.h"

/* Part of a regular file. What no stretch covers is a hole. */
struct stretch {
	const void *data; /* until the source's next call */
	uint64_t offset;
	size_t length;
	/* What storing it takes: the hole before it counts too, except for its whole pages. */
	size_t cost;
};

struct change_source {
	/*
	 * Returns 1 and a change, whose strings last until the next one; or 0 once the sequence has
	 * proved whole. So act on nothing that cannot be undone before the 0.
	 */
	int (*next)(struct change_source *source, struct change *change, struct buf *why);
	/*
	 * Returns 1 and the next stretch of the regular file that was last put, by rising offset
	 * and within its size; or 0 at its end. Contents need not be read.
	 */
	int (*read)(struct change_source *source, struct stretch *stretch, struct buf *why);
	void (*close)(struct change_source *source);
	/* The descriptor behind read(), where there is one; else -1. */
	int fd;
	/* Whether the present file is known to have no holes. */
	bool dense;
	/* How many files the sentry had to leave out. Each was named on standard error. */
	size_t left_out;
	/* Counts what is read. Silent, unless the reader starts it anew. */
	struct progress progress;
};

static inline void change_source_close(struct change_source **source)
{
	if (!*source)
		return;
	progress_clear(&(*source)->progress);
	(*source)->close(*source);
	*source = NULL;
}
#define autosource __attribute__((cleanup(change_source_close)))

/* Reads what a sentry sends on `socket` (fs/transfer.h), which this takes over. */
struct change_source *changes_from_sentry(int socket);

/*
 * Writes the present file, which has `size` bytes, to the empty file `fd`, holes and all. Only the
 * source's failures are explained in `why`.
 */
int changes_copy(struct change_source *source, int fd, uint64_t size, struct buf *why);

/* Adds the `size` bytes of the present file to `out`. The caller bounds `size`. */
int changes_slurp(struct change_source *source, struct buf *out, size_t size, struct buf *why);

/* pwrite() to the end. */
int stretch_write(int fd, const struct stretch *stretch);
