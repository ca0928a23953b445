#include "tools/agent/wire.h"

#define HEADER_SIZE (2 * sizeof(uint32_t))
#define READ_SIZE (64u << 10)

ssize_t wire_fill(struct wire_inbox *inbox, int fd)
{
	struct buf *data = &inbox->data;
	const size_t left = data->length - inbox->taken;

	if (inbox->taken > 0)
		memmove(data->data, data->data + inbox->taken, left);
	inbox->taken = 0;
	buf_truncate(data, left);

	char *room = buf_extend(data, READ_SIZE);
	const ssize_t got = check_long(TEMP_FAILURE_RETRY(read(fd, room, READ_SIZE)));
	buf_truncate(data, left + (size_t)MAX(got, 0));
	return got;
}

int wire_take(struct wire_inbox *inbox, struct wire_frame *frame)
{
	const size_t left = inbox->data.length - inbox->taken;

	if (left < HEADER_SIZE)
		return -EAGAIN;

	struct reader reader = reader_of(inbox->data.data + inbox->taken, left);
	const uint32_t type = reader_u32(&reader), size = reader_u32(&reader);
	if (size > WIRE_MAX_SIZE)
		return -EBADMSG;
	if (size > reader.left)
		return -EAGAIN;
	*frame = (struct wire_frame){ type, reader_of(reader.next, size) };
	inbox->taken += HEADER_SIZE + size;
	return 0;
}

size_t wire_begin(struct buf *out, enum wire_type type)
{
	buf_put_u32(out, type);
	buf_put_u32(out, 0);
	return out->length;
}

void wire_end(struct buf *out, size_t start)
{
	const uint32_t size = (uint32_t)(out->length - start);

	memcpy(out->data + start - sizeof(size), &size, sizeof(size));
}

void wire_put(struct buf *out, enum wire_type type, const void *data, size_t size)
{
	const size_t start = wire_begin(out, type);

	buf_append(out, data, size);
	wire_end(out, start);
}
