#include "tools/runsbx/changes.h"

#include <poll.h>

#include "tools/runsbx/message.h"

#define READ_BYTES (256u << 10)

struct sentry_source {
	struct change_source source;
	struct transfer transfer;
	const char *path;
	/* Of the present file: its size, how far it was read, and where the data there ends. */
	uint64_t size, offset, data_end;
	char block[READ_BYTES];
};

static struct sentry_source *sentry_source_of(struct change_source *source)
{
	return container_of(source, struct sentry_source, source);
}

static int await_record(struct transfer *transfer, struct record *record, struct buf *why)
{
	int err;

	while ((err = transfer_next(transfer, record)) == -EAGAIN)
		(void)poll(&(struct pollfd){ .fd = transfer->socket, .events = POLLIN }, 1, -1);
	if (err == -EPIPE)
		return explain(why, err, "the sandbox ended before it had sent all of its files");
	if (err < 0)
		return explain(why, err, "cannot take the sandbox's files: %s; %s", strerror(-err),
			       err == -EMFILE ? "raise ulimit -n"
					      : "use the runsbx that started the sandbox");
	return record->type == RECORD_FAILED ? explain(why, -EIO, "%s", record->text) : 0;
}

static int next(struct change_source *source, struct change *change, struct buf *why)
{
	struct sentry_source *self = sentry_source_of(source);
	struct record record;
	struct stat st;
	int err;

	close_fd(&source->fd);
	while ((err = await_record(&self->transfer, &record, why)) == 0 &&
	       record.type == RECORD_NOTICE) {
		progress_clear(&source->progress);
		complain(record.text);
		source->left_out++;
	}
	if (err < 0 || record.type == RECORD_END)
		return err;

	source->fd = record.fd;
	if (source->fd >= 0 && (fstat(source->fd, &st) < 0 || !S_ISREG(st.st_mode)))
		return explain(why, -EBADMSG, "the sandbox sent something else for the file '/%s'",
			       record.change.path);
	*change = record.change;
	self->path = change->path;
	self->size = source->fd >= 0 ? change->size : 0;
	self->offset = self->data_end = 0;
	progress_add(&source->progress, 1, 0);
	return 1;
}

/* A file that a guest cuts short meanwhile ends in a hole. */
static int read_stretch(struct change_source *source, struct stretch *stretch, struct buf *why)
{
	struct sentry_source *self = sentry_source_of(source);

	if (self->offset == self->data_end) {
		const uint64_t length = change_find_data(source->fd, &self->offset, self->size);

		self->data_end = self->offset + length;
		if (!length)
			return 0;
	}

	ssize_t got = check_long(pread(source->fd, self->block,
				       MIN(self->data_end - self->offset, READ_BYTES),
				       (off_t)self->offset));
	if (got < 0)
		return explain(why, (int)got, "cannot read '/%s' in the sandbox: %s", self->path,
			       strerror((int)-got));
	*stretch = (struct stretch){ self->block, self->offset, (size_t)got, (size_t)got };
	self->offset += (uint64_t)got;
	progress_add(&source->progress, 0, (uint64_t)got);
	return got > 0;
}

static void close_source(struct change_source *source)
{
	close_fd(&source->fd);
	transfer_free(&sentry_source_of(source)->transfer);
	free(sentry_source_of(source));
}

struct change_source *changes_from_sentry(int socket)
{
	struct sentry_source *self = xcalloc(1, sizeof(*self));

	self->source = (struct change_source){ next, read_stretch, close_source, .fd = -1,
					       .progress.fd = -1 };
	self->transfer.socket = socket;
	return &self->source;
}

int stretch_write(int fd, const struct stretch *stretch)
{
	for (size_t done = 0; done < stretch->length;) {
		ssize_t put = pwrite(fd, (const char *)stretch->data + done, stretch->length - done,
				     (off_t)(stretch->offset + done));

		if (put < 0)
			return last_error();
		done += (size_t)put;
	}
	return 0;
}

int changes_copy(struct change_source *source, int fd, uint64_t size, struct buf *why)
{
	struct stretch stretch = { 0 };
	uint64_t end = 0;
	int err;

	while ((err = source->read(source, &stretch, why)) > 0) {
		err = stretch_write(fd, &stretch);
		if (err < 0)
			return err;
		end = stretch.offset + stretch.length;
	}
	return err < 0 || end == size ? err : check(ftruncate(fd, (off_t)size));
}

int changes_slurp(struct change_source *source, struct buf *out, size_t size, struct buf *why)
{
	char *bytes = memset(buf_extend(out, size), 0, size);
	struct stretch stretch;
	int err;

	while ((err = source->read(source, &stretch, why)) > 0) {
		if (stretch.offset < size)
			memcpy(bytes + stretch.offset, stretch.data,
			       MIN(stretch.length, size - stretch.offset));
	}
	return err;
}
