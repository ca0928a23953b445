/* A growing byte buffer, and a bounded reader through which untrusted bytes are parsed. */
#pragma once

#include "platform/util.h"

/* Zeroed, it is empty. Once anything was added, a NUL follows the data. */
struct buf {
	char *data;
	size_t length, capacity;
};

void buf_free(struct buf *buf);
#define autobuf __attribute__((cleanup(buf_free)))

/* Adds `size` bytes, and returns them for the caller to fill. */
void *buf_extend(struct buf *buf, size_t size);
void buf_truncate(struct buf *buf, size_t length);
void buf_append(struct buf *buf, const void *data, size_t size);
void buf_printf(struct buf *buf, const char *format, ...) PRINTF_LIKE(2);

/* Adds what remains of `fd`. Fails with -EFBIG once the buffer is longer than `limit`. */
int buf_read_all(struct buf *buf, int fd, size_t limit);

/* Fields that a reader takes back, in the host's byte order. */
void buf_put_u32(struct buf *buf, uint32_t value);
void buf_put_u64(struct buf *buf, uint64_t value);
void buf_put_string(struct buf *buf, const char *text);

/*
 * A read past the end, or of a malformed field, sets `failed` and yields zeros from then on. So a
 * parser reads all its fields and asks reader_finish() once.
 */
struct reader {
	const char *next;
	size_t left;
	bool failed;
};

struct reader reader_of(const void *data, size_t size);

/* The next `size` bytes, in place, or NULL. */
const void *reader_bytes(struct reader *reader, size_t size);

/* Copies them instead. */
void reader_copy(struct reader *reader, void *to, size_t size);
uint32_t reader_u32(struct reader *reader);
uint64_t reader_u64(struct reader *reader);

/* Points into the reader's data. Never NULL: "" after a failure. */
const char *reader_string(struct reader *reader);

/* 0 if every read succeeded and nothing is left, else -EBADMSG. */
int reader_finish(const struct reader *reader);
