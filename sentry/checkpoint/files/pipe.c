/* Pipes and FIFOs. Their unread data is copied with tee(), which leaves it where it is. */
#include "fs/fifo.h"
#include "sentry/checkpoint/files/descriptor.h"

#include <poll.h>
#include <sys/ioctl.h>

/* Twice what the host allows by default. */
#define MAX_PIPE_BYTES (2 << 20)

/* The one whose open files come next. */
static struct {
	int ends[2];
	struct node *fifo;
	bool awaits_writer;
} current = { .ends = { -1, -1 } };

static const struct descriptor *find_end(struct group group, int access)
{
	for (size_t i = 0; i < group.count; i++) {
		if (access_of(group.members[i]->flags) & access)
			return group.members[i];
	}
	return NULL;
}

static struct node *fifo_of(struct group group)
{
	const struct handle *handle = descriptor_handle(group.members[0]);

	return handle && !handle->node->mount->anonymous ? handle->node : NULL;
}

/* Whether the end that no guest has is open. Returns 1 or 0. */
static int has_unseen_end(struct saving *saving, struct group group)
{
	if (find_end(group, R_OK) && find_end(group, W_OK))
		return 0;

	autoclose int fd = table_take(&saving->table, group.members[0]);
	return fd < 0 ? fd : poll(&(struct pollfd){ .fd = fd }, 1, 0) == 0;
}

static int check_pipe(const struct descriptor *descriptor, struct buf *why)
{
	const struct handle *handle = descriptor_handle(descriptor);
	inode_id id;

	if (!handle || handle->node->mount->anonymous)
		return 0;
	return inode_save_node(NULL, descriptor->task, handle->node, &id, why);
}

static int settle(struct saving *saving, struct group group)
{
	const int outside = fifo_of(group) ? 0 : has_unseen_end(saving, group);

	if (outside > 0)
		outside_make(group);
	return MIN(outside, 0);
}

static bool writes_packets(struct group group)
{
	for (size_t i = 0; i < group.count; i++) {
		if (group.members[i]->flags & O_DIRECT)
			return true;
	}
	return false;
}

/* A read ends with a packet, so all but the last piece are packets. That one is taken to be alike.
 */
static int put_pieces(struct buf *fields, int copy, int size, bool packets)
{
	autofree char *data = xreallocarray(NULL, (size_t)size, 1);

	while (size > 0) {
		const long got = check_long(read(copy, data, (size_t)size));

		if (got <= 0)
			return got < 0 ? (int)got : -EIO;
		size -= (int)got;
		packets |= size > 0;
		buf_put_u32(fields, packets);
		put_bytes(fields, data, (size_t)got);
	}
	return 0;
}

static int put_unread(struct buf *fields, int fd, int size, int capacity, bool packets)
{
	const bool readable = (fcntl(fd, F_GETFL) & O_ACCMODE) != O_WRONLY;
	autoclose int reader = readable ? -1 : procfs_reopen(fd, O_RDONLY | O_NONBLOCK);
	int ends[2];

	if ((!readable && reader < 0) || pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
		return last_error();

	autoclose int from = ends[0], to = ends[1];
	(void)fcntl(to, F_SETPIPE_SZ, capacity);
	if (tee(readable ? fd : reader, to, (size_t)size, SPLICE_F_NONBLOCK) != size)
		return -ENOBUFS;
	return put_pieces(fields, from, size, packets);
}

static int save_pipe(struct saving *saving, struct group group)
{
	const struct descriptor *reader = find_end(group, R_OK);
	const struct descriptor *end = reader ? reader : group.members[0];
	struct node *fifo = fifo_of(group);
	autobuf struct buf fields = { 0 };
	autoclose int fd = table_take(&saving->table, end);
	const int capacity = fd < 0 ? fd : check(fcntl(fd, F_GETPIPE_SZ));
	inode_id id = NO_INODE;
	int size = 0, err = capacity < 0 ? capacity : check(ioctl(fd, FIONREAD, &size));

	if (err == 0 && fifo)
		err = inodes_save_node(saving->saver, end->task, fifo, &id);
	if (err < 0)
		return err;
	buf_put_u32(&fields, id);
	buf_put_u32(&fields, (uint32_t)capacity);
	buf_put_u32(&fields, fifo && reader && has_unseen_end(saving, group) > 0);
	if (size > MIN(capacity, MAX_PIPE_BYTES))
		err = -ENOBUFS;
	else if (size > 0)
		err = put_unread(&fields, fd, size, capacity, writes_packets(group));
	if (err == -ENOBUFS)
		return descriptor_refuse(
			&saving->saver->why, end,
			"a pipe with more unread data than can be copied; let it be read");
	return err < 0 ? err : saver_put(saving->saver, PART_PIPE, &fields);
}

void pipe_finish(void)
{
	if (current.fifo && current.awaits_writer)
		fifo_await_writer(current.fifo);
	close_fd(&current.ends[0]);
	close_fd(&current.ends[1]);
	current.fifo = NULL;
}

static int open_ends(const struct loader *loader, struct node *fifo)
{
	if (!fifo)
		return check(pipe2(current.ends, O_CLOEXEC));
	current.fifo = fifo;
	current.ends[1] = fifo_open(fifo, loader->actor, O_RDWR);
	return MIN(current.ends[1], 0);
}

static int fill(struct reader *fields)
{
	while (fields->left) {
		const bool packet = reader_u32(fields);
		const struct iovec piece = take_bytes(fields);

		if (fields->failed ||
		    fcntl(current.ends[1], F_SETFL, O_NONBLOCK | (packet ? O_DIRECT : 0)) < 0 ||
		    write(current.ends[1], piece.iov_base, piece.iov_len) != (ssize_t)piece.iov_len)
			return -EBADMSG;
	}
	return 0;
}

int pipe_load_object(struct loader *loader, struct reader *fields)
{
	const inode_id id = reader_u32(fields);
	const uint32_t capacity = reader_u32(fields);
	struct node *fifo = inodes_node(id);

	current.awaits_writer = reader_u32(fields);
	if (fields->failed || (id != NO_INODE && (!fifo || !S_ISFIFO(fifo->attr.mode))))
		return -EBADMSG;

	const int err = open_ends(loader, fifo);
	if (err < 0)
		return err;
	/* The host gives small pipes to a user who has many. That matters only if the data is more.
	 */
	if (fcntl(current.ends[1], F_SETPIPE_SZ, capacity) < 0 &&
	    fields->left > (size_t)fcntl(current.ends[1], F_GETPIPE_SZ))
		return state_refuse(&loader->why,
				    "the host refuses a pipe of %u bytes; raise sysctl "
				    "fs.pipe-max-size or fs.pipe-user-pages-soft",
				    capacity);
	return fill(fields);
}

static int load_end(struct loader *loader, const struct open_file *file, struct reader *fields)
{
	const int access = file->flags & O_ACCMODE;

	if (reader_finish(fields) < 0 || current.ends[1] < 0 || access == O_ACCMODE)
		return -EBADMSG;
	if (!current.fifo && access != O_RDWR && !(file->flags & KERNEL_O_LARGEFILE))
		return check(fcntl(current.ends[access == O_WRONLY], F_DUPFD_CLOEXEC, 0));

	const int err = current.fifo ? inode_permit(loader, current.fifo, access_of(access)) : 0;
	return err < 0 ? err : procfs_reopen(current.ends[1], access | O_NONBLOCK);
}

const struct file_kind pipe_kind = {
	.check = check_pipe, .settle = settle, .save_object = save_pipe, .load = load_end
};
