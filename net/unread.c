#include "net/unread.h"

#include "net/wire.h"

#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#define FROM_THE_START (-1)

/* A look at one end, which has its options back afterwards. */
struct look {
	int end;
	int peek_offset, stamps;
	char *data;
	size_t room;
	/* What the last peek found. */
	struct unread found;
	struct rights rights;
	bool stamped;
};

static void look_end(struct look *look)
{
	if (look->data) {
		set_int_option(look->end, SO_PEEK_OFF, look->peek_offset);
		set_int_option(look->end, SO_TIMESTAMPNS, look->stamps);
	}
	rights_close(&look->rights);
	free(look->data);
}
#define autolook __attribute__((cleanup(look_end)))

/* Also tells how many bytes wait. The relay may add more meanwhile, which are left out. */
static int look_begin(struct look *look, int end, size_t limit, size_t *waiting)
{
	int size;

	look->end = end;
	if (ioctl(end, FIONREAD, &size) < 0 ||
	    get_int_option(end, SO_PEEK_OFF, &look->peek_offset) < 0 ||
	    get_int_option(end, SO_TIMESTAMPNS, &look->stamps) < 0)
		return last_error();
	*waiting = size;
	look->room = MIN(*waiting, limit);
	look->data = xreallocarray(NULL, look->room + 1, 1);
	return 0;
}

static void take_control(struct look *look, const struct cmsghdr *part)
{
	struct ucred cred;

	if (part->cmsg_type == SCM_TIMESTAMPNS) {
		memcpy(&look->found.stamp, CMSG_DATA(part), sizeof(look->found.stamp));
		look->stamped = true;
	} else if (part->cmsg_type == SCM_CREDENTIALS) {
		memcpy(&cred, CMSG_DATA(part), sizeof(cred));
		look->found.writer = cred.pid;
	} else if (part->cmsg_type == SCM_RIGHTS) {
		look->rights.count = MIN((part->cmsg_len - CMSG_LEN(0)) / sizeof(int), MAX_RIGHTS);
		memcpy(look->rights.fds, CMSG_DATA(part), look->rights.count * sizeof(int));
	}
}

/* Peeks at up to `size` bytes. -EAGAIN if nothing is there. */
static int peek(struct look *look, ssize_t offset, size_t size)
{
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(struct timespec)) + CMSG_SPACE(sizeof(struct ucred)) +
			   CMSG_SPACE(sizeof(look->rights.fds))];
	} control;
	struct iovec iov = { look->data, MIN(size, look->room) };
	struct msghdr message = {
		.msg_iov = &iov,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};

	rights_close(&look->rights);
	if (set_int_option(look->end, SO_PEEK_OFF, (int)offset) < 0)
		return last_error();

	const ssize_t got =
		recvmsg(look->end, &message, MSG_PEEK | MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
	if (got < 0)
		return last_error();

	look->found = (struct unread){ .data = look->data, .size = got };
	look->stamped = false;
	for (struct cmsghdr *part = CMSG_FIRSTHDR(&message); part;
	     part = CMSG_NXTHDR(&message, part))
		take_control(look, part);
	if (message.msg_flags & MSG_CTRUNC)
		return -EMFILE;
	if (message.msg_flags & MSG_TRUNC)
		return -EMSGSIZE;
	/* A stamp is what tells an empty message from the end of them. */
	return got > 0 || look->stamped ? 0 : -EAGAIN;
}

static int peek_data(struct look *look, ssize_t offset, size_t size)
{
	const int err = peek(look, offset, size);

	return err == 0 && look->rights.count > 0 ? -ETOOMANYREFS : err;
}

int unread_bytes(int end, unread_visitor *visit, void *context)
{
	autolook struct look look = { 0 };
	size_t waiting = 0;
	int err = look_begin(&look, end, UNREAD_PIECE_SIZE, &waiting);

	/* A peek past the last byte would take a pending error. */
	for (size_t done = 0; err == 0 && done < waiting; done += look.found.size) {
		err = peek_data(&look, (ssize_t)done, waiting - done);
		if (err == 0)
			err = visit(&look.found, context);
	}
	return err;
}

int unread_connections(int end, int (*visit)(int fd, void *context), void *context)
{
	autolook struct look look = { 0 };
	size_t waiting = 0;
	int err = look_begin(&look, end, 1, &waiting);

	for (size_t done = 0; err == 0 && done < waiting; done++) {
		err = peek(&look, (ssize_t)done, 1);
		if (err == 0 && look.rights.count == 1)
			err = visit(look.rights.fds[--look.rights.count], context);
	}
	return err;
}

/* The empty messages that earlier looks have met, and that the host now passes over. */
struct hidden {
	struct buf *empties; /* struct unread, oldest first */
	size_t next, count;
};

static struct unread *hidden_at(const struct hidden *hidden, size_t index)
{
	return (struct unread *)(void *)hidden->empties->data + index;
}

/* Forgets those that are not behind the queue's first message: they have been read. */
static struct hidden hidden_behind(struct buf *empties, const struct unread *first)
{
	struct hidden hidden = { empties, .count = empties->length / sizeof(struct unread) };
	size_t gone = 0;

	while (gone < hidden.count &&
	       time_compare(hidden_at(&hidden, gone)->stamp, first->stamp) <= 0)
		gone++;
	hidden.count -= gone;
	if (gone > 0)
		memmove(empties->data, hidden_at(&hidden, gone), hidden.count * sizeof(*first));
	buf_truncate(empties, hidden.count * sizeof(*first));
	return hidden;
}

/* Visits those that come before `next`, or all that are left if that is NULL. */
static int visit_hidden(struct hidden *hidden, const struct unread *next, unread_visitor *visit,
			void *context)
{
	int err = 0;

	while (err == 0 && hidden->next < hidden->count &&
	       (!next || time_compare(hidden_at(hidden, hidden->next)->stamp, next->stamp) < 0))
		err = visit(hidden_at(hidden, hidden->next++), context);
	return err;
}

static int visit_from_first(struct look *look, struct buf *empties, unread_visitor *visit,
			    void *context)
{
	struct hidden hidden = hidden_behind(empties, &look->found);
	const struct unread *found = &look->found;
	int err = visit(found, context);

	for (size_t done = found->size; err == 0; done += found->size) {
		err = peek_data(look, (ssize_t)done, SIZE_MAX);
		if (err == -EAGAIN)
			return visit_hidden(&hidden, NULL, visit, context);
		if (found->size == 0 && (err == 0 || err == -ETOOMANYREFS))
			buf_append(empties, &(struct unread){ "", 0, found->stamp, found->writer },
				   sizeof(*found));
		if (err == 0)
			err = visit_hidden(&hidden, found, visit, context);
		if (err == 0)
			err = visit(found, context);
	}
	return err;
}

int unread_messages(int end, struct buf *empties, size_t limit, unread_visitor *visit,
		    void *context)
{
	autolook struct look look = { 0 };
	size_t waiting;
	int err = look_begin(&look, end, limit, &waiting);

	/* A message that has no stamp gets one at the first peek, and keeps it. */
	if (err == 0)
		err = set_int_option(end, SO_TIMESTAMPNS, 1);
	if (err == 0)
		err = peek_data(&look, FROM_THE_START, SIZE_MAX);
	if (err == 0)
		return visit_from_first(&look, empties, visit, context);
	if (err != -EAGAIN)
		return err;
	buf_free(empties);
	return 0;
}

/*
 * A pair takes one more write for as long as its buffer is not quite full, and a guest may have
 * filled it in any way. Nothing packs tighter, or overshoots further, than whole pieces of a file.
 */
int unread_put_back(int from, const void *data, size_t size)
{
	const off_t end = (off_t)ALIGN_UP(size, UNREAD_PIECE_SIZE);
	off_t offset = end - (off_t)size;
	autoclose int file = check(memfd_create("unread", MFD_CLOEXEC));

	if (file < 0)
		return file;

	int err = lseek(file, offset, SEEK_SET) < 0 ? last_error() : write_all(file, data, size);

	while (err == 0 && offset < end) {
		if (sendfile(from, file, &offset, UNREAD_PIECE_SIZE - offset % UNREAD_PIECE_SIZE) <=
		    0)
			err = last_error();
	}
	return err;
}
