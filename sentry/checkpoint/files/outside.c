/*
 * Descriptors that lead outside. The standard streams of the sandbox's own command become those of
 * the restoring command. All others read as ended, and discard what is written.
 */
#include "fs/pty.h"
#include "sentry/checkpoint/files/descriptor.h"
#include "sentry/sink.h"

#define NULL_MINOR 3

/* While a restore lasts: the pipe that takes what is discarded. */
static int sink = -1;
static bool adopted;

void outside_make(struct group group)
{
	for (size_t i = 0; i < group.count; i++) {
		const int stream = outside_stream(group.members[i]);

		group.members[i]->type = FILE_OUTSIDE;
		group.members[i]->object = stream < 0 ? OUTSIDE_NOWHERE : (uint64_t)stream;
	}
}

int outside_adopt(struct loader *loader)
{
	static const int numbers[STREAM_COUNT] = { STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO };
	struct stat st;

	if (adopted)
		return 0;
	adopted = true;
	descriptors_note_command(loader->streams, numbers, STREAM_COUNT, true);
	if (fstat(loader->terminal, &st) < 0 || handle_find(st.st_dev, st.st_ino))
		return 0;
	return pty_adopt(loader->terminal, loader->actor->cred);
}

void outside_finish(void)
{
	close_fd(&sink);
	adopted = false;
}

static int save_outside(struct saving *saving, const struct descriptor *descriptor, int fd,
			struct buf *fields)
{
	buf_put_u32(fields, (uint32_t)descriptor->object);
	return 0;
}

/* Pipes where they will do, since /dev/null cannot be in an epoll. */
static int open_nowhere(struct loader *loader, int flags)
{
	const int access = flags & O_ACCMODE;
	int ends[2];

	if (access != O_RDONLY && access != O_WRONLY)
		return device_open_minor(loader, NULL_MINOR, flags);
	if (access == O_RDONLY || sink < 0) {
		if (pipe2(ends, O_CLOEXEC | (flags & O_NONBLOCK)) < 0)
			return last_error();
		if (access == O_RDONLY) {
			close(ends[1]);
			return ends[0];
		}
		sink_start(ends[0]);
		sink = ends[1];
	}
	return open_with_status(procfs_reopen(sink, O_WRONLY | O_NONBLOCK), flags);
}

/* The caller of runsbx may share the stream's open file, so other flags need one of their own. */
static int open_stream(int stream, int flags)
{
	const int status = check(fcntl(stream, F_GETFL));
	struct stat st;

	if (status < 0 || fstat(stream, &st) < 0)
		return last_error();
	if ((status ^ flags) & O_NONBLOCK && (S_ISFIFO(st.st_mode) || is_pty_slave(st.st_rdev))) {
		const int own = open_with_status(
			procfs_reopen(stream, (status & O_ACCMODE) | O_NONBLOCK), flags);

		if (own >= 0)
			return own;
		/* It is another user's pipe. The guest did the same to the one it had. */
		(void)fcntl(stream, F_SETFL, status ^ O_NONBLOCK);
	}
	return check(fcntl(stream, F_DUPFD_CLOEXEC, 0));
}

static int load_outside(struct loader *loader, const struct open_file *file, struct reader *fields)
{
	const uint32_t object = reader_u32(fields), number = object & ~(uint32_t)OUTSIDE_TERMINAL;

	if (reader_finish(fields) < 0 || number > OUTSIDE_NOWHERE)
		return -EBADMSG;

	const int err = outside_adopt(loader);
	const int stream = object & OUTSIDE_TERMINAL && loader->terminal >= 0 ? loader->terminal
			   : number < STREAM_COUNT ? loader->streams[number]
						   : -1;
	if (err < 0)
		return err;
	return stream < 0 ? open_nowhere(loader, file->flags) : open_stream(stream, file->flags);
}

const struct file_kind outside_kind = { .save = save_outside, .load = load_outside };
