#include "fs/fifo.h"

#include "fs/content.h"
#include "fs/handle.h"
#include "fs/vfs.h"
#include "platform/procfs.h"

#include <poll.h>

enum side {
	READERS,
	WRITERS,
};

struct fifo {
	/* An O_PATH descriptor, which keeps the pipe's inode without being a reader or a writer. */
	struct content *pipe;
	struct handle handle;
	/* How often each side has opened it. A sleeper waits for the other side's count to move. */
	uint64_t opens[2];
	struct waitq sleepers;
	/* Keeps a reader that did not wait from seeing a hang-up before any writer has come. */
	int stand_in_writer;
};

/* A sleeper has its end open already, as on Linux, so that the other side can find it. */
struct pending_open {
	struct node *node;
	int fd;
	uint64_t peer_opens;
};

void fifo_free(struct fifo *fifo)
{
	if (!fifo)
		return;
	handle_unregister(&fifo->handle);
	content_free(fifo->pipe);
	close_fd(&fifo->stand_in_writer);
	free(fifo);
}

static int fifo_create(struct node *node)
{
	struct content *pipe_inode;
	struct stat st;
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return last_error();
	int fd = fstat(ends[0], &st) < 0 ? last_error() : procfs_reopen(ends[0], O_PATH);
	close(ends[0]);
	close(ends[1]);
	int err = fd < 0 ? fd : content_adopt(fd, &pipe_inode);
	if (err < 0)
		return err;

	node->fifo = xcalloc(1, sizeof(*node->fifo));
	node->fifo->pipe = pipe_inode;
	node->fifo->stand_in_writer = -1;
	node->fifo->handle.lockable = true;
	handle_register(&node->fifo->handle, node, &st);
	return 0;
}

static void drop_pending(void *state)
{
	struct pending_open *pending = state;

	close_fd(&pending->fd);
	node_put(pending->node);
	free(pending);
}

static bool has_peer(int fd)
{
	struct pollfd probe = { .fd = fd };

	return poll(&probe, 1, 0) == 0;
}

static void note_open(struct fifo *fifo, enum side side)
{
	fifo->opens[side]++;
	if (side == WRITERS)
		close_fd(&fifo->stand_in_writer);
	waitq_wake(&fifo->sleepers);
}

void fifo_await_writer(struct node *node)
{
	struct fifo *fifo = node->fifo;

	if (fifo && fifo->stand_in_writer < 0)
		fifo->stand_in_writer = content_open(fifo->pipe, O_WRONLY | O_NONBLOCK);
}

static int open_first(struct node *node, const struct actor *actor, int flags)
{
	struct fifo *fifo = node->fifo;
	int access = flags & O_ACCMODE;
	autoclose int fd = open_with_status(content_open(fifo->pipe, access | O_NONBLOCK), flags);

	if (fd < 0)
		return fd;
	bool met = access == O_RDWR ||
		   (has_peer(fd) && (access == O_WRONLY || fifo->stand_in_writer < 0));

	if (!met && access == O_WRONLY && flags & O_NONBLOCK)
		return -ENXIO;
	if (access != O_WRONLY)
		note_open(fifo, READERS);
	if (access != O_RDONLY)
		note_open(fifo, WRITERS);
	if (!met && flags & O_NONBLOCK)
		fifo_await_writer(node);
	if (met || flags & O_NONBLOCK)
		return take_fd(&fd);

	struct pending_open *pending = xcalloc(1, sizeof(*pending));
	pending->node = node_get(node);
	pending->fd = take_fd(&fd);
	pending->peer_opens = fifo->opens[access == O_RDONLY ? WRITERS : READERS];
	waiter_keep(actor->waiter, pending, drop_pending);
	return wait_on(actor->waiter, &fifo->sleepers, -ERESTARTSYS);
}

int fifo_open(struct node *node, const struct actor *actor, int flags)
{
	int err = node->fifo ? 0 : fifo_create(node);

	if (err < 0)
		return err;
	if ((flags & O_ACCMODE) == O_ACCMODE)
		return -EINVAL;
	handle_hold(&node->fifo->handle);
	return open_first(node, actor, flags);
}

bool fifo_resume_open(const struct actor *actor, int flags, int *result)
{
	struct pending_open *pending = actor->waiter->state;

	if (actor->waiter->drop_state != drop_pending)
		return false;

	struct fifo *fifo = pending->node->fifo;
	if (pending->peer_opens ==
	    fifo->opens[(flags & O_ACCMODE) == O_RDONLY ? WRITERS : READERS]) {
		*result = wait_on(actor->waiter, &fifo->sleepers, -ERESTARTSYS);
	} else {
		handle_hold(&fifo->handle);
		*result = take_fd(&pending->fd);
	}
	return true;
}
