/* Shared memory segments, for the code that attaches them. */
#pragma once

#include "fs/content.h"
#include "sentry/ipc/object.h"

#define SHM_MAX_ATTACHMENTS 4096 /* in one address space */

struct segment {
	struct ipc_object object;
	struct content *content;
	ino_t ino; /* of the memfd */
	uint64_t size;
	uint64_t charged;
	uint64_t attachments;
	pid_t creator, last_user;
	time_t atime, dtime;
};

/* shm.c */

int segment_find(const struct task *task, int id, int want, struct segment **out);

/* Counts one attachment less. The last one frees a segment that was removed. */
void segment_put(struct segment *segment);

static inline uint64_t segment_span(const struct segment *segment)
{
	return ALIGN_UP(segment->size, GUEST_PAGE_SIZE);
}

/* shm_attach.c */

/* Detaches what the task's address space has lost to munmap(), which the sentry does not see. */
void shm_forget_unmapped(struct task *task);
