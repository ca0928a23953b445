/* Copies an image file into memory, in slices, so that other guests are served meanwhile. */
#include "fs/overlay/internal.h"

#include "fs/quota.h"
#include "platform/loop.h"

#include <fcntl.h>
#include <sys/sendfile.h>

#define SLICE_BYTES (4 << 20)

struct copy_up {
	struct overlay_node *node;
	struct content *content;
	int from, to;
	off_t done, size;
	uint64_t reserved;
	struct timer timer;
	struct waitq waiters;
};

static void copy_up_free(struct copy_up *job)
{
	job->node->file.copy_up = NULL;
	timer_stop(&job->timer);
	waitq_wake(&job->waiters);
	quota_set(&job->reserved, 0);
	close_fd(&job->from);
	close_fd(&job->to);
	content_free(job->content);
	node_put(&job->node->node);
	free(job);
}

/* Copies the next stretch of data, skipping holes. Returns how much, or 0 at the end. */
static ssize_t copy_stretch(struct copy_up *job, size_t most)
{
	off_t start = lseek(job->from, job->done, SEEK_DATA);

	if (start < 0 && errno == ENXIO)
		return 0;
	off_t end = start < 0 ? -1 : lseek(job->from, start, SEEK_HOLE);
	job->done = MAX(start, job->done);
	end = end < 0 ? job->size : MIN(end, job->size);
	if (end <= job->done)
		return 0;
	if (lseek(job->to, job->done, SEEK_SET) < 0)
		return last_error();
	return check_long(
		sendfile(job->to, job->from, &job->done, MIN((size_t)(end - job->done), most)));
}

static int finish(struct copy_up *job)
{
	const struct attr *attr = &job->node->node.attr;
	const struct timespec times[] = { attr->atime, attr->mtime };

	if (ftruncate(job->to, job->size) < 0 || futimens(job->to, times) < 0)
		return last_error();
	return file_set_content(job->node, take_ptr(&job->content));
}

/* Returns -EINPROGRESS if there is more to copy. Otherwise the job is gone. */
static int run_slice(struct copy_up *job)
{
	ssize_t copied = job->size > 0;

	for (ssize_t left = SLICE_BYTES; copied > 0; left -= MAX(copied, 65536)) {
		if (left <= 0) {
			timer_start(&job->timer, 0);
			return -EINPROGRESS;
		}
		copied = copy_stretch(job, (size_t)left);
	}

	int err = copied < 0 ? (int)copied : finish(job);
	copy_up_free(job);
	return err;
}

static void on_timer(struct timer *timer)
{
	struct copy_up *job = container_of(timer, struct copy_up, timer);
	autonode struct node *node = node_get(&job->node->node);
	int err = run_slice(job);

	if (err != -EINPROGRESS)
		overlay_node_of(node)->file.copy_error = err;
}

static int prepare(struct copy_up *job, bool empty)
{
	struct stat st;

	if (!empty && (job->node->origin || job->node->file.shared)) {
		job->from = file_open_source(job->node, &st);
		if (job->from < 0 && !reads_as_empty(job->from))
			return job->from;
	}
	if (job->from >= 0) {
		job->size = st.st_size;

		uint64_t bytes = (uint64_t)MIN(st.st_size, st.st_blocks * S_BLKSIZE);
		/* The copy takes the place of shared contents, which are counted already. */
		bytes -= MIN(bytes, job->node->file.charged);
		if (quota_check(bytes) < 0)
			return -ENOSPC;
		quota_set(&job->reserved, bytes);
	}

	int err = content_new(&job->content);
	job->to = err < 0 ? err : content_open(job->content, O_WRONLY);
	return MIN(job->to, 0);
}

static int start(struct overlay_node *node, bool empty)
{
	struct copy_up *job = xcalloc(1, sizeof(*job));

	job->node = overlay_node_of(node_get(&node->node));
	job->from = job->to = -1;
	job->timer.fire = on_timer;
	node->file.copy_up = job;

	int err = prepare(job, empty);
	if (err == 0)
		return run_slice(job);
	copy_up_free(job);
	return err;
}

int copy_up(struct overlay_node *node, const struct actor *actor, bool empty)
{
	struct file *file = &node->file;
	int err = file->copy_error;

	file->copy_error = 0;
	if (err < 0 && !empty)
		return err;
	if (file->copy_up && empty)
		copy_up_free(file->copy_up);
	err = file->copy_up ? -EINPROGRESS : start(node, empty);
	while (err == -EINPROGRESS && !actor->waiter)
		err = run_slice(file->copy_up);
	if (err == -EINPROGRESS)
		return wait_on(actor->waiter, &file->copy_up->waiters, -ERESTARTNOINTR);
	return err;
}
