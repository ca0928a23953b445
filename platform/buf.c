#include "platform/buf.h"

#include <stdarg.h>
#include <stdio.h>

void buf_free(struct buf *buf)
{
	free(buf->data);
	*buf = (struct buf){ 0 };
}

void *buf_extend(struct buf *buf, size_t size)
{
	size_t start = buf->length;

	if (size >= SIZE_MAX / 2 - start)
		fatal("a buffer outgrew the address space");
	if (start + size >= buf->capacity) {
		buf->capacity = MAX(MAX(buf->capacity * 2, 256), start + size + 1);
		buf->data = xreallocarray(buf->data, buf->capacity, 1);
	}
	buf->length += size;
	buf->data[buf->length] = '\0';
	return buf->data + start;
}

void buf_truncate(struct buf *buf, size_t length)
{
	if (length >= buf->length)
		return;
	buf->length = length;
	buf->data[length] = '\0';
}

void buf_append(struct buf *buf, const void *data, size_t size)
{
	void *room = buf_extend(buf, size);

	if (size)
		memcpy(room, data, size);
}

void buf_printf(struct buf *buf, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	int length = vsnprintf(NULL, 0, format, args);
	va_end(args);
	if (length < 0)
		return;
	va_start(args, format);
	(void)vsnprintf(buf_extend(buf, (size_t)length), (size_t)length + 1, format, args);
	va_end(args);
}

int buf_read_all(struct buf *buf, int fd, size_t limit)
{
	const size_t chunk = 16384;

	while (buf->length <= limit) {
		size_t start = buf->length;
		ssize_t got = check_long(read(fd, buf_extend(buf, chunk), chunk));

		buf_truncate(buf, start + (size_t)MAX(got, 0));
		if (got <= 0 && got != -EINTR)
			return (int)got;
	}
	return -EFBIG;
}

void buf_put_u32(struct buf *buf, uint32_t value)
{
	buf_append(buf, &value, sizeof(value));
}

void buf_put_u64(struct buf *buf, uint64_t value)
{
	buf_append(buf, &value, sizeof(value));
}

void buf_put_string(struct buf *buf, const char *text)
{
	buf_append(buf, text, strlen(text) + 1);
}

struct reader reader_of(const void *data, size_t size)
{
	return (struct reader){ .next = data, .left = size };
}

const void *reader_bytes(struct reader *reader, size_t size)
{
	const char *bytes = reader->next;

	if (reader->failed || !bytes || size > reader->left) {
		reader->failed = true;
		return NULL;
	}
	reader->next += size;
	reader->left -= size;
	return bytes;
}

void reader_copy(struct reader *reader, void *to, size_t size)
{
	const void *bytes = reader_bytes(reader, size);

	if (bytes)
		memcpy(to, bytes, size);
}

uint32_t reader_u32(struct reader *reader)
{
	uint32_t value = 0;

	reader_copy(reader, &value, sizeof(value));
	return value;
}

uint64_t reader_u64(struct reader *reader)
{
	uint64_t value = 0;

	reader_copy(reader, &value, sizeof(value));
	return value;
}

const char *reader_string(struct reader *reader)
{
	size_t length = reader->left ? strnlen(reader->next, reader->left) : 0;
	const char *text = reader_bytes(reader, length + 1);

	return text ? text : "";
}

int reader_finish(const struct reader *reader)
{
	return reader->failed || reader->left ? -EBADMSG : 0;
}
