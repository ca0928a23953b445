/* Saving the bytes of files that have no path. */
#include "sentry/checkpoint/files/inode.h"

static int put_run(struct saver *saver, inode_id id, uint64_t offset, const char *data, size_t size)
{
	autobuf struct buf fields = { 0 };

	saver->needs.file_bytes += size;
	saver->needs.longest_file = MAX(saver->needs.longest_file, offset + size);
	buf_put_u32(&fields, id);
	buf_put_u64(&fields, offset);
	return saver_put_data(saver, PART_CONTENTS, &fields, data, size);
}

/* How many bytes from `data` on lie in pages that are all zeros, or in pages that are not. */
static size_t span(const char *data, size_t size, bool zeros)
{
	static const char blank[GUEST_PAGE_SIZE];
	size_t at = 0;

	while (at < size && (memcmp(data + at, blank, MIN(sizeof(blank), size - at)) == 0) == zeros)
		at += MIN(sizeof(blank), size - at);
	return at;
}

int contents_put(struct saver *saver, inode_id id, uint64_t offset, const char *data, size_t size)
{
	int err = 0;

	if (size == 0)
		return put_run(saver, id, offset, "", 0);
	for (size_t at = 0; err == 0 && (at += span(data + at, size - at, true)) < size;) {
		const size_t length = span(data + at, size - at, false);

		err = put_run(saver, id, offset + at, data + at, length);
		at += length;
	}
	return err;
}

static int put_stretch(struct saver *saver, inode_id id, int fd, off_t at, off_t end, char *data)
{
	while (at < end) {
		const long got =
			check_long(pread(fd, data, (size_t)MIN(end - at, CONTENTS_STEP), at));
		const int err = got <= 0 ? (int)got
					 : contents_put(saver, id, (uint64_t)at, data, (size_t)got);

		if (err < 0 || got == 0)
			return err;
		at += got;
	}
	return 0;
}

int contents_put_file(struct saver *saver, inode_id id, int fd)
{
	autofree char *data = xreallocarray(NULL, CONTENTS_STEP, 1);
	const off_t size = check_long(lseek(fd, 0, SEEK_END));
	int err = size < 0 ? (int)size : contents_put(saver, id, (uint64_t)size, NULL, 0);

	for (off_t at = 0; err == 0 && at < size;) {
		const off_t start = check_long(lseek(fd, at, SEEK_DATA));

		if (start == -ENXIO)
			break;
		at = start < 0 ? start : check_long(lseek(fd, start, SEEK_HOLE));
		err = at < 0 ? (int)at : put_stretch(saver, id, fd, start, at, data);
	}
	return err;
}
