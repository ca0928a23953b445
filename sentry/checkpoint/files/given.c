/* What commands were given from outside, so that a checkpoint can tell it from what guests made. */
#include "sentry/checkpoint/files/descriptor.h"

#include <linux/magic.h>

#define MAX_GIVEN 1024

struct given {
	dev_t dev, rdev;
	ino_t ino;
	int access;
};

static struct given streams[STREAM_COUNT];

/* The newest inodes of which nothing else would tell that they came from outside. */
static struct given given[MAX_GIVEN];
static size_t given_count;

static bool was_given(dev_t dev, ino_t ino)
{
	for (size_t i = 0; i < MIN(given_count, MAX_GIVEN); i++) {
		if (given[i].dev == dev && given[i].ino == ino)
			return true;
	}
	return false;
}

bool outside_was_given(const struct descriptor *descriptor)
{
	return was_given(descriptor->dev, descriptor->ino);
}

void descriptors_note_command(const int *fds, const int *numbers, size_t count, bool first)
{
	for (size_t i = 0; i < count; i++) {
		struct statfs fs;
		struct stat st;

		if (fstat(fds[i], &st) < 0 || fstatfs(fds[i], &fs) < 0)
			continue;

		const struct given inode = { st.st_dev, st.st_rdev, st.st_ino,
					     fcntl(fds[i], F_GETFL) & O_ACCMODE };
		if (first && numbers[i] < STREAM_COUNT)
			streams[numbers[i]] = inode;
		if (fs.f_type != PIPEFS_MAGIC && !is_pty_slave(st.st_rdev) &&
		    !was_given(st.st_dev, st.st_ino))
			given[given_count++ % MAX_GIVEN] = inode;
	}
}

static bool is_stream(const struct descriptor *descriptor, int number)
{
	const struct given *stream = &streams[number];

	/* Every /dev/null is one inode. */
	if (major(stream->rdev) == MEM_MAJOR && stream->access != (descriptor->flags & O_ACCMODE))
		return false;
	return stream->ino == descriptor->ino && stream->dev == descriptor->dev;
}

int outside_stream(const struct descriptor *descriptor)
{
	static const int for_reading[] = { STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO };
	static const int for_writing[] = { STDOUT_FILENO, STDERR_FILENO, STDIN_FILENO };
	const int *order = (descriptor->flags & O_ACCMODE) == O_RDONLY ? for_reading : for_writing;

	if (descriptor->number < STREAM_COUNT && is_stream(descriptor, descriptor->number))
		return descriptor->number;
	for (int i = 0; i < STREAM_COUNT; i++) {
		if (is_stream(descriptor, order[i]))
			return order[i] + (is_pty_slave(descriptor->rdev) ? OUTSIDE_TERMINAL : 0);
	}
	return -ENOENT;
}

dev_t outside_terminal(void)
{
	for (int i = 0; i < STREAM_COUNT; i++) {
		if (is_pty_slave(streams[i].rdev))
			return streams[i].rdev;
	}
	return 0;
}
