#include "fs/inotify_queue.h"

#include "fs/inotify.h"

#include <linux/sockios.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

/* Over all instances. */
#define MAX_BACKLOG_BYTES (32 << 20)

/* Room for 1,300 events, or 550 where the host has Linux's traditional net.core.wmem_max. */
#define SOCKET_BYTES (512 << 10)

struct queued_event {
	struct list link;
	size_t size;
	/* A struct inotify_event, and its name. */
	_Alignas(struct inotify_event) char packet[];
};

static size_t backlog_bytes;

static struct inotify_event *header_of(struct queued_event *event)
{
	return (struct inotify_event *)event->packet;
}

static struct queued_event *event_new(int number, uint32_t mask, uint32_t cookie, const char *name)
{
	size_t length = name ? strlen(name) + 1 : 0;
	size_t padded = ALIGN_UP(length, sizeof(struct inotify_event));
	size_t size = sizeof(struct inotify_event) + padded;
	struct queued_event *event = xcalloc(1, sizeof(*event) + size);

	event->size = size;
	*header_of(event) = (struct inotify_event){ number, mask, cookie, (uint32_t)padded };
	if (name)
		memcpy(header_of(event)->name, name, length);
	return event;
}

static void leave_backlog(struct event_queue *queue, struct queued_event *event)
{
	list_remove(&event->link);
	queue->backlog_count--;
	backlog_bytes -= sizeof(*event) + event->size;
	if (header_of(event)->mask == IN_Q_OVERFLOW)
		queue->overflow_waiting = false;
	free(queue->last_sent);
	queue->last_sent = event;
}

/* Tells whether the backlog is empty now. */
static bool flush(struct event_queue *queue)
{
	list_for_each(event, &queue->backlog, struct queued_event, link) {
		/* These two errors mean that nobody will ever read it. */
		if (send(queue->socket.fd, event->packet, event->size,
			 MSG_DONTWAIT | MSG_NOSIGNAL) < 0 &&
		    errno != EPIPE && errno != ECONNRESET)
			return false;
		leave_backlog(queue, event);
	}
	return true;
}

static void on_socket(struct watch *socket, uint32_t events)
{
	struct event_queue *queue = container_of(socket, struct event_queue, socket);

	if (events & (EPOLLHUP | EPOLLERR))
		queue->hung_up(queue);
	else if (flush(queue))
		watch_start(socket, 0);
}

int event_queue_open(struct event_queue *queue, bool nonblocking)
{
	const int size = SOCKET_BYTES;
	int type = SOCK_SEQPACKET | SOCK_CLOEXEC | (nonblocking ? SOCK_NONBLOCK : 0), ends[2];

	if (socketpair(AF_UNIX, type, 0, ends) < 0)
		return last_error();

	autoclose int guest_end = ends[1];
	queue->socket = (struct watch){ .fd = ends[0], .ready = on_socket };
	setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &size, sizeof(size));
	int err = shutdown(ends[0], SHUT_RD) < 0 ? last_error() : watch_start(&queue->socket, 0);
	if (err == 0)
		return take_fd(&guest_end);
	close_fd(&queue->socket.fd);
	return err;
}

void event_queue_close(struct event_queue *queue)
{
	watch_stop(&queue->socket);
	close_fd(&queue->socket.fd);
	list_for_each(event, &queue->backlog, struct queued_event, link)
		leave_backlog(queue, event);
	free(take_ptr(&queue->last_sent));
}

void event_queue_check(struct event_queue *queue)
{
	if (poll(&(struct pollfd){ .fd = queue->socket.fd }, 1, 0) == 1)
		queue->hung_up(queue);
}

static bool same_event(const struct queued_event *a, const struct queued_event *b)
{
	return a->size == b->size && memcmp(a->packet, b->packet, a->size) == 0;
}

static bool repeats_unread(const struct event_queue *queue, const struct queued_event *event)
{
	int unread;

	if (!list_empty(&queue->backlog))
		return same_event(container_of(queue->backlog.prev, struct queued_event, link),
				  event);
	/* If anything is unread, the last one is. */
	return queue->last_sent && same_event(queue->last_sent, event) &&
	       ioctl(queue->socket.fd, SIOCOUTQ, &unread) == 0 && unread > 0;
}

/* Takes over `event`. */
static void enqueue(struct event_queue *queue, struct queued_event *event)
{
	if (repeats_unread(queue, event)) {
		free(event);
		return;
	}
	list_append(&queue->backlog, &event->link);
	backlog_bytes += sizeof(*event) + event->size;
	queue->overflow_waiting |= header_of(event)->mask == IN_Q_OVERFLOW;
	if (++queue->backlog_count == 1 && !flush(queue))
		watch_start(&queue->socket, EPOLLOUT);
}

void event_queue_overflow(struct event_queue *queue)
{
	if (!queue->overflow_waiting)
		enqueue(queue, event_new(-1, IN_Q_OVERFLOW, 0, NULL));
}

void event_queue_add(struct event_queue *queue, int number, uint32_t mask, uint32_t cookie,
		     const char *name)
{
	/* A reader that keeps up does not suffer for those that do not. */
	bool full = queue->backlog_count >= INOTIFY_MAX_QUEUED ||
		    (queue->backlog_count > 0 && backlog_bytes >= MAX_BACKLOG_BYTES);

	if (full)
		event_queue_overflow(queue);
	else
		enqueue(queue, event_new(number, mask, cookie, name));
}

void event_queue_copy_backlog(const struct event_queue *queue, struct buf *packets)
{
	list_for_each(event, &queue->backlog, struct queued_event, link)
		buf_append(packets, event->packet, event->size);
}
