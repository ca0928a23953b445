#include "platform/record.h"

#include <sys/socket.h>

static int writer = -1;
static void (*on_loss)(void);

void record_open(int socket, void (*lost)(void))
{
	close_fd(&writer);
	writer = socket;
	on_loss = lost;
}

int record_close(void)
{
	return take_fd(&writer);
}

bool record_is_on(void)
{
	return writer >= 0;
}

void record_begin(struct buf *record, const char *event, uint64_t job)
{
	record_begin_for(writer, record, event, job);
}

void record_begin_for(int socket, struct buf *record, const char *event, uint64_t job)
{
	struct timespec now;

	buf_truncate(record, 0);
	if (socket < 0)
		return;
	clock_gettime(CLOCK_REALTIME, &now);
	buf_put_u32(record, 0);
	buf_put_u64(record, (uint64_t)(now.tv_sec * NS_PER_SEC + now.tv_nsec));
	buf_put_u64(record, job);
	buf_put_string(record, event);
}

static bool begin_field(struct buf *record, enum field_type type, const char *key)
{
	if (record->length == 0)
		return false;
	buf_put_u32(record, type);
	buf_put_string(record, key);
	return true;
}

void record_number(struct buf *record, const char *key, uint64_t value)
{
	if (begin_field(record, FIELD_NUMBER, key))
		buf_put_u64(record, value);
}

void record_flag(struct buf *record, const char *key, bool value)
{
	if (begin_field(record, FIELD_FLAG, key))
		buf_put_u64(record, value);
}

void record_bytes(struct buf *record, enum field_type type, const char *key, const void *data,
		  size_t size)
{
	if (!begin_field(record, type, key))
		return;
	buf_put_u32(record, (uint32_t)size);
	buf_append(record, data, size);
}

void record_text(struct buf *record, const char *key, const char *text)
{
	if (text && record->length > 0)
		record_bytes(record, FIELD_BYTES, key, text, strlen(text));
}

void record_list(struct buf *record, enum field_type type, const char *key, char *const *items,
		 size_t count)
{
	autobuf struct buf list = { 0 };

	for (size_t i = 0; i < count && record->length > 0; i++)
		buf_append(&list, items[i], strlen(items[i]) + 1);
	record_bytes(record, type, key, list.data, list.length);
}

void record_error(struct buf *record, long result)
{
	if (result < 0)
		record_text(record, "error", strerrorname_np((int)-result) ?: "EUNKNOWN");
}

static int send_whole(int socket, const struct buf *record)
{
	for (size_t done = 0; done < record->length;) {
		const ssize_t sent = check_long(
			send(socket, record->data + done, record->length - done, MSG_NOSIGNAL));

		if (sent >= 0)
			done += (size_t)sent;
		else if (sent != -EINTR)
			return (int)sent;
	}
	return 0;
}

int record_send_to(int socket, struct buf *record)
{
	if (record->length == 0 || socket < 0)
		return 0;

	const uint32_t size = (uint32_t)(record->length - sizeof(size));
	memcpy(record->data, &size, sizeof(size));

	const int err = send_whole(socket, record);
	buf_truncate(record, 0);
	return err;
}

void record_send(struct buf *record)
{
	if (record_send_to(writer, record) == 0)
		return;
	close_fd(&writer);
	if (on_loss)
		on_loss();
}
