/* zlib undoes gzip, since libarchive does not verify its CRC. libarchive undoes the others. */
#include "tools/archive/input.h"

#include <archive.h>
#include <fcntl.h>
#include <zlib.h>

#define BLOCK_BYTES (128u << 10)

struct input {
	gzFile file; /* passes on unchanged what is not gzip */
	struct archive *filters;
	bool opened, ended;
	char *fault;
	char block[BLOCK_BYTES];
};

/* The first cause is the true one. */
static ssize_t fail(struct input *input, const char *what, const char *detail)
{
	if (!input->fault)
		input->fault = detail ? xasprintf("%s (%s)", what, detail) : xstrdup(what);
	return -EIO;
}

static la_ssize_t read_file(struct archive *archive, void *context, const void **data)
{
	struct input *input = context;
	int got = gzread(input->file, input->block, sizeof(input->block)), status;

	*data = input->block;
	gzerror(input->file, &status);
	if (status == Z_OK)
		return got;
	if (status == Z_ERRNO)
		fail(input, "it cannot be read", strerror(errno));
	else
		fail(input, status == Z_BUF_ERROR ? "it is cut short" : "its gzip data is corrupt",
		     NULL);
	return ARCHIVE_FATAL;
}

struct input *input_new(int fd)
{
	struct input *input = xcalloc(1, sizeof(*input));

	input->file = gzdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "r");
	input->filters = archive_read_new();
	if (!input->file || !input->filters)
		fatal("cannot start to read an archive: %m");
	gzbuffer(input->file, BLOCK_BYTES / 2);
	return input;
}

void input_free(struct input *input)
{
	archive_read_free(input->filters);
	gzclose(input->file);
	free(input->fault);
	free(input);
}

static int open_filters(struct input *input)
{
	struct archive *filters = input->filters;
	struct archive_entry *entry;

	input->opened = true;
	/* A warning here means that libarchive would run another program. */
	if (archive_read_support_filter_zstd(filters) != ARCHIVE_OK ||
	    archive_read_support_filter_xz(filters) != ARCHIVE_OK ||
	    archive_read_support_filter_bzip2(filters) != ARCHIVE_OK)
		fatal("libarchive was built without zstd, xz or bzip2; install one that has them");
	archive_read_support_format_empty(filters);
	archive_read_support_format_raw(filters);

	int status = archive_read_open(filters, input, NULL, read_file, NULL);
	if (status == ARCHIVE_OK)
		status = archive_read_next_header(filters, &entry);
	input->ended = status == ARCHIVE_EOF;
	return status < ARCHIVE_OK ? -EIO : 0;
}

ssize_t input_read(struct input *input, void *out, size_t size)
{
	ssize_t got = input->opened ? 0 : open_filters(input);

	if (got == 0 && !input->ended && !input->fault)
		got = archive_read_data(input->filters, out, size);
	if (got < 0 || input->fault)
		return fail(input, "its compressed data is cut short or corrupt",
			    archive_error_string(input->filters));
	input->ended |= (size_t)got < size;
	return got;
}

const char *input_fault(const struct input *input)
{
	return input->fault;
}
