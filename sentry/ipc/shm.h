/* Shared memory segments, for the code that attaches them. */
#pragma once

#include "fs/content.h"
#include "sentry/ipc/object.h"

#define SHM_MAX_ATTACHMENTS 4096 /* in one address space */

struct segment {
	struct ipc_object object;
	struct content *content;
	dev_t dev; /* of the memfd */
	ino_t ino;
	uint64_t size;
	uint64_t charged;
	uint64_t attachments;
	pid_t creator, last_user;
	time_t atime, dtime;
};

struct attachment {
	guest_addr address;
	struct segment *segment;
};

struct shm_space {
	unsigned int refs;
	size_t count;
	size_t reserved;                /* for calls to shmat() that are under way */
	struct attachment *attachments; /* by rising address */
};

/* shm.c */

extern struct ipc_table shm_table;

static inline struct segment *segment_of(const struct ipc_object *object)
{
	return container_of(object, struct segment, object);
}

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

/* For a checkpoint: notes an attachment above all that the address space has. Else -EBADMSG. */
int shm_restore_attachment(struct task *task, struct segment *segment, guest_addr address);
