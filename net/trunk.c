#include "net/trunk.h"

#define CONGESTED_BACKLOG (4 << 20)
#define MAX_BACKLOG (8 << 20)
#define TURN_LENGTH 64
/* More messages than a socket holds. */
#define MAX_QUEUED 4096
#define RETRY_NS (10 * NS_PER_MS)

union fd_space {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

struct letter {
	struct list link;
	enum trunk_type type;
	struct buf fields;
	int fd;
};

int trunk_send(int socket, enum trunk_type type, const struct buf *fields, int fd, int flags)
{
	uint32_t word = type;
	struct iovec parts[] = { { &word, sizeof(word) },
				 { fields ? fields->data : NULL, fields ? fields->length : 0 } };
	struct msghdr header = { .msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts) };
	union fd_space space = { .bytes = { 0 } };

	if (sizeof(word) + parts[1].iov_len > TRUNK_MAX_MESSAGE)
		return -EMSGSIZE;
	if (fd >= 0) {
		space.header.cmsg_len = CMSG_LEN(sizeof(fd));
		space.header.cmsg_level = SOL_SOCKET;
		space.header.cmsg_type = SCM_RIGHTS;
		memcpy(space.bytes + CMSG_LEN(0), &fd, sizeof(fd));
		header.msg_control = &space;
		header.msg_controllen = sizeof(space);
	}
	return sendmsg(socket, &header, flags | MSG_NOSIGNAL) < 0 ? last_error() : 0;
}

int trunk_receive(int socket, struct trunk_message *message, int flags)
{
	static char data[TRUNK_MAX_MESSAGE];
	union fd_space space = { .bytes = { 0 } };
	struct msghdr header = {
		.msg_iov = &(struct iovec){ data, sizeof(data) },
		.msg_iovlen = 1,
		.msg_control = &space,
		/* Without the padding, in which a second descriptor would fit. */
		.msg_controllen = CMSG_LEN(sizeof(int)),
	};
	ssize_t size;

	message->fd = -1;
	/* A side that closes with messages unread leaves one ECONNRESET ahead of what it sent. */
	do
		size = check_long(recvmsg(socket, &header, flags | MSG_CMSG_CLOEXEC));
	while (size == -EINTR || size == -ECONNRESET);
	if (size < 0)
		return (int)size;
	if (space.header.cmsg_len == CMSG_LEN(sizeof(int)) && space.header.cmsg_type == SCM_RIGHTS)
		memcpy(&message->fd, space.bytes + CMSG_LEN(0), sizeof(int));

	message->fields = reader_of(data, size);
	message->type = reader_u32(&message->fields);
	if (!message->fields.failed && !(header.msg_flags & MSG_TRUNC))
		return 0;
	close_fd(&message->fd);
	return size ? -EBADMSG : -EPIPE;
}

static void discard(struct trunk *trunk, struct letter *letter)
{
	trunk->backlog -= sizeof(*letter) + letter->fields.capacity;
	list_remove(&letter->link);
	buf_free(&letter->fields);
	close_fd(&letter->fd);
	free(letter);
}

static void end(struct trunk *trunk, int err)
{
	list_for_each(letter, &trunk->outbox, struct letter, link)
		discard(trunk, letter);
	timer_stop(&trunk->retry);
	watch_stop(&trunk->watch);
	close_fd(&trunk->watch.fd);
	trunk->ended(trunk, err);
}

static bool is_passing(int err)
{
	return err == -EAGAIN || err == -ETOOMANYREFS || err == -ENOBUFS || err == -ENOMEM;
}

/* Arranges for the next flush() after a send that ended with `err`. */
static void await_room(struct trunk *trunk, int err)
{
	watch_start(&trunk->watch, err == -EAGAIN ? EPOLLIN | EPOLLOUT : EPOLLIN);
	if (err != -EAGAIN && is_passing(err))
		timer_start(&trunk->retry, monotonic_ns() + RETRY_NS);
}

static void flush(struct trunk *trunk)
{
	int err = 0;

	list_for_each(letter, &trunk->outbox, struct letter, link) {
		err = trunk_send(trunk->watch.fd, letter->type, &letter->fields, letter->fd,
				 MSG_DONTWAIT);
		if (is_passing(err))
			break;
		discard(trunk, letter);
	}
	await_room(trunk, err);
}

static void retry(struct timer *timer)
{
	flush(container_of(timer, struct trunk, retry));
}

static void receive_some(struct trunk *trunk, int most)
{
	int err = 0;

	if (!trunk->watch.active)
		return;
	for (int left = most; left > 0 && err == 0; left--) {
		struct trunk_message message;

		err = trunk_receive(trunk->watch.fd, &message, MSG_DONTWAIT);
		if (err == -EAGAIN)
			return;
		if (err == 0)
			err = trunk->receive(trunk, &message);
		close_fd(&message.fd);
	}
	if (err < 0)
		end(trunk, err);
}

void trunk_catch_up(struct trunk *trunk)
{
	receive_some(trunk, MAX_QUEUED);
}

static void ready(struct watch *watch, uint32_t events)
{
	struct trunk *trunk = container_of(watch, struct trunk, watch);

	if (events & EPOLLOUT)
		flush(trunk);
	receive_some(trunk, TURN_LENGTH);
}

int trunk_start(struct trunk *trunk)
{
	trunk->watch.ready = ready;
	trunk->retry.fire = retry;
	return watch_start(&trunk->watch, EPOLLIN);
}

void trunk_post(struct trunk *trunk, enum trunk_type type, const struct buf *fields, int fd)
{
	autoclose int owned = fd;

	if (!trunk->watch.active)
		return;
	if (trunk->backlog > MAX_BACKLOG) {
		shutdown(trunk->watch.fd, SHUT_RDWR);
		return;
	}
	if (list_empty(&trunk->outbox)) {
		int err = trunk_send(trunk->watch.fd, type, fields, fd, MSG_DONTWAIT);

		if (!is_passing(err))
			return;
		await_room(trunk, err);
	}

	struct letter *letter = xcalloc(1, sizeof(*letter));

	letter->type = type;
	letter->fd = take_fd(&owned);
	if (fields && fields->length > 0)
		buf_append(&letter->fields, fields->data, fields->length);
	list_append(&trunk->outbox, &letter->link);
	trunk->backlog += sizeof(*letter) + letter->fields.capacity;
}

bool trunk_is_congested(const struct trunk *trunk)
{
	return trunk->backlog > CONGESTED_BACKLOG;
}

void trunk_post_datagram(struct trunk *trunk, enum trunk_type type, const struct flow *flow,
			 const void *data, size_t size)
{
	autobuf struct buf fields = { 0 };

	if (trunk_is_congested(trunk))
		return;
	buf_put_endpoint(&fields, &flow->from);
	buf_put_endpoint(&fields, &flow->to);
	if (size > 0)
		buf_append(&fields, data, size);
	trunk_post(trunk, type, &fields, -1);
}

void buf_put_endpoint(struct buf *buf, const struct endpoint *endpoint)
{
	buf_append(buf, &endpoint->ip, sizeof(endpoint->ip));
	buf_put_u32(buf, endpoint->port);
}

struct endpoint reader_endpoint(struct reader *reader)
{
	const void *ip = reader_bytes(reader, sizeof(struct in6_addr));
	struct endpoint endpoint = { .port = (uint16_t)reader_u32(reader) };

	if (ip)
		memcpy(&endpoint.ip, ip, sizeof(endpoint.ip));
	return endpoint;
}

struct flow reader_flow(struct reader *reader)
{
	const struct endpoint from = reader_endpoint(reader);

	return (struct flow){ from, reader_endpoint(reader) };
}
