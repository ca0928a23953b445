/* The stored numbers of inodes and descriptors. docs/checkpoint-format.md has the fields. */
#pragma once

#include "sentry/checkpoint/areas.h"

#include <sys/uio.h>

enum {
	PART_NAMED_INODE = PART_INODES,
	PART_UNLINKED_INODE,
	PART_COPIED_INODE,
	PART_CONTENTS,
	PART_LISTING,
};

enum {
	PART_OPEN_FILE = PART_DESCRIPTORS,
	PART_HOLDERS,
	PART_PIPE,
	PART_PTY,
	PART_CONTROLLING,
	PART_FOREGROUND,
	PART_OUTER_TERMINAL,
	PART_INTERESTS,
	PART_WATCHES,
	PART_EVENTS,
	PART_OWNER,
	PART_LOCKS,
};

/* What a named inode must be at a restore. */
enum inode_demand {
	DEMAND_NONE,
	DEMAND_PRIVATE,   /* in the sandbox's own memory */
	DEMAND_UNCHANGED, /* a file of the image */
};

enum file_type {
	FILE_INODE,
	FILE_DEVICE,
	FILE_FOLDER,
	FILE_PATH,
	FILE_OUTSIDE,
	FILE_PIPE,
	FILE_SOCKET,
	FILE_EVENTFD,
	FILE_TIMERFD,
	FILE_SIGNALFD,
	FILE_PIDFD,
	FILE_EPOLL,
	FILE_INOTIFY,
	FILE_PTY,
	FILE_TYPE_COUNT,
};

#define NO_INODE 0
#define MAX_INODES (1u << 20)

/* Where a long list is cut into parts. */
#define LIST_PART_SIZE (256u << 10)

static inline void put_time(struct buf *fields, struct timespec time)
{
	buf_put_u64(fields, (uint64_t)time.tv_sec);
	buf_put_u32(fields, (uint32_t)time.tv_nsec);
}

static inline struct timespec take_time(struct reader *fields)
{
	const time_t seconds = (time_t)reader_u64(fields);
	const uint32_t nanoseconds = reader_u32(fields);

	fields->failed |= nanoseconds >= NS_PER_SEC;
	return (struct timespec){ seconds, nanoseconds % NS_PER_SEC };
}

static inline void put_bytes(struct buf *fields, const void *data, size_t size)
{
	buf_put_u32(fields, (uint32_t)size);
	buf_append(fields, data, size);
}

static inline struct iovec take_bytes(struct reader *fields)
{
	const size_t size = reader_u32(fields);
	const void *data = reader_bytes(fields, size);

	return (struct iovec){ (void *)data, data ? size : 0 };
}

/* For a part that holds a list after `head_size` bytes: puts it if it is full, or the `last`. */
static inline int put_list(struct saver *saver, uint32_t kind, struct buf *fields, size_t head_size,
			   bool last)
{
	if (fields->length == head_size || (!last && fields->length < LIST_PART_SIZE))
		return 0;

	const int err = saver_put(saver, kind, fields);
	buf_truncate(fields, head_size);
	return err;
}
