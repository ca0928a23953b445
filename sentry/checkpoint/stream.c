#include "sentry/checkpoint/stream.h"

#include "platform/procfs.h"
#include "sentry/checkpoint/restore.h"
#include "sentry/control.h"
#include "sentry/task.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>

#define PART_HEADER_SIZE (2 * sizeof(uint32_t))
#define QUEUE_SIZE (64u << 10)
#define WINDOW_SIZE (PART_HEADER_SIZE + PART_MAX_SIZE)

/* Each TiB takes a second or two, in which the sentry does nothing else. */
#define MAX_SEARCHED_TIB 4ULL

/* Enough for a slow disk at the other end. */
#define PATIENCE_MS 120000

/* The sentry must not outlive runsbx, even here. */
int state_await(int socket, short events)
{
	struct pollfd slots[] = { { .fd = socket, .events = events }, { .fd = CONTROL_FD } };
	const int ready = check(poll(slots, ARRAY_SIZE(slots), PATIENCE_MS));

	if (ready == 0)
		return -ETIMEDOUT;
	if (ready > 0 && slots[1].revents & POLLHUP)
		return -EPIPE;
	return ready == -EINTR ? 0 : MIN(ready, 0);
}

static int send_all(int socket, const char *data, size_t size)
{
	while (size > 0) {
		long sent = check_long(send(socket, data, size, MSG_DONTWAIT | MSG_NOSIGNAL));

		if (sent == -EAGAIN)
			sent = state_await(socket, POLLOUT);
		if (sent < 0)
			return (int)sent;
		data += sent;
		size -= (size_t)sent;
	}
	return 0;
}

int saver_flush(struct saver *saver)
{
	const int err = send_all(saver->socket, saver->queue.data, saver->queue.length);

	buf_truncate(&saver->queue, 0);
	return err;
}

int saver_put_data(struct saver *saver, uint32_t kind, const struct buf *head, const void *data,
		   size_t size)
{
	if (size > PART_MAX_SIZE || head->length > PART_MAX_SIZE - size)
		return -EFBIG;
	buf_put_u32(&saver->queue, kind);
	buf_put_u32(&saver->queue, (uint32_t)(head->length + size));
	buf_append(&saver->queue, head->data, head->length);
	if (saver->queue.length + size < QUEUE_SIZE) {
		buf_append(&saver->queue, data, size);
		return 0;
	}

	const int err = saver_flush(saver);
	return err < 0 ? err : send_all(saver->socket, data, size);
}

int saver_put(struct saver *saver, uint32_t kind, const struct buf *payload)
{
	return saver_put_data(saver, kind, payload, NULL, 0);
}

void saver_free(struct saver *saver)
{
	close_fd(&saver->socket);
	buf_free(&saver->queue);
	buf_free(&saver->why);
}

/* Has `size` unread bytes in the window. Reads only a little further, so that little is moved. */
static int fill(struct loader *loader, size_t size)
{
	if (loader->end - loader->start >= size)
		return 0;
	if (!loader->window)
		loader->window = xcalloc(1, WINDOW_SIZE);
	memmove(loader->window, loader->window + loader->start, loader->end - loader->start);
	loader->end -= loader->start;
	loader->start = 0;

	const size_t most = MAX(size, QUEUE_SIZE);
	while (loader->end < size) {
		long got = check_long(recv(loader->socket, loader->window + loader->end,
					   most - loader->end, MSG_DONTWAIT));

		if (got == 0)
			return -EPIPE;
		if (got == -EAGAIN)
			got = state_await(loader->socket, POLLIN);
		if (got < 0)
			return (int)got;
		loader->end += (size_t)got;
	}
	return 0;
}

int loader_next(struct loader *loader, uint32_t *kind, struct reader *payload)
{
	int err = fill(loader, PART_HEADER_SIZE);

	if (err < 0)
		return err;

	struct reader header = reader_of(loader->window + loader->start, PART_HEADER_SIZE);
	*kind = reader_u32(&header);

	const size_t size = reader_u32(&header);
	err = size > PART_MAX_SIZE ? -EBADMSG : fill(loader, PART_HEADER_SIZE + size);
	if (err < 0)
		return err;
	*payload = reader_of(loader->window + loader->start + PART_HEADER_SIZE, size);
	loader->start += PART_HEADER_SIZE + size;
	return 0;
}

int loader_expect_end(struct loader *loader)
{
	const int err = fill(loader, 1);

	return err == -EPIPE ? 0 : err == 0 ? -EBADMSG : err;
}

void loader_free(struct loader *loader)
{
	close_fd(&loader->socket);
	free(take_ptr(&loader->window));
	buf_free(&loader->why);
}

static int refuse(struct buf *why, const char *subject, const char *format, va_list args)
	__attribute__((format(printf, 3, 0)));

static int refuse(struct buf *why, const char *subject, const char *format, va_list args)
{
	char text[CONTROL_MAX_TEXT];

	(void)vsnprintf(text, sizeof(text), format, args);
	if (!why->length)
		buf_printf(why, "%s%s", subject, text);
	return -ECANCELED;
}

int state_refuse(struct buf *why, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	const int err = refuse(why, "", format, args);
	va_end(args);
	return err;
}

int state_refuse_process(struct buf *why, const struct process *process, const char *format, ...)
{
	char name[2 * PROC_NAME_SIZE] = "";
	va_list args;

	/* A process that is being restored has yet to get its name. */
	if (!restore_is_expected())
		(void)procfs_read(process->pid, "comm", name, sizeof(name));

	const pid_t pid = pid_to_guest(process->pid);
	autofree char *subject =
		name[0] ? xasprintf("process %d (%.*s) ", pid, (int)strcspn(name, "\n"), name)
			: xasprintf("process %d ", pid);
	va_start(args, format);
	const int err = refuse(why, subject, format, args);
	va_end(args);
	return err;
}

int saver_will_search(struct saver *saver, const struct process *process, uint64_t bytes)
{
	saver->searched_bytes += bytes;
	if (saver->searched_bytes <= MAX_SEARCHED_TIB << 40)
		return 0;
	return state_refuse_process(&saver->why, process,
				    "brings the mappings that must be searched for pages to over "
				    "%llu TiB; let it end first",
				    MAX_SEARCHED_TIB);
}

struct process *state_find_process(uint32_t guest_pid)
{
	struct process *process = guest_pid > 0 && guest_pid <= INT32_MAX
					  ? process_find(pid_to_host((pid_t)guest_pid))
					  : NULL;

	return process && process_any_task(process) ? process : NULL;
}
