/*
 * Writing files. The bytes gather in a file with no name, and are copied over the old ones only
 * when all have come. A rename would be quicker, but would part hard links, lose the owner, fail on
 * a shared file, and show watchers no write.
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include "tools/inside/entry.h"
#include "tools/inside/operations.h"
#include "tools/inside/reply.h"

#define COPY_SIZE (256u << 10)
/* Reaching --disk would end the whole sandbox, so an upload stops this far before it. */
#define SPARE_BYTES (2 * COPY_SIZE)

struct upload {
	char *path; /* NULL between files */
	int staging;
	off_t size;
};

static void check_room(const struct upload *upload, int fd, uint64_t wanted)
{
	struct statvfs disk;

	if (fstatvfs(fd, &disk) == 0 && disk.f_blocks > 0 &&
	    disk.f_bavail * disk.f_frsize < wanted + SPARE_BYTES)
		fail(-ENOSPC, "write", upload->path);
}

/* Whether the file exists. Refuses now what would be refused at the end. */
static bool check_destination(const char *path)
{
	struct stat st;

	if (stat(path, &st) < 0) {
		if (errno != ENOENT)
			fail(last_error(), "write", path);
		return false;
	}
	if (S_ISDIR(st.st_mode))
		fail(-EISDIR, "write", path);
	if (!S_ISREG(st.st_mode))
		refuse(-EINVAL, "cannot write %s: it is not a regular file", path);
	must(access(path, W_OK), "write", path);
	return true;
}

static void begin_file(struct upload *upload, const char *typed)
{
	char *path = upload->path = resolve_path(typed);
	const bool exists = check_destination(path);
	autofree char *folder = xasprintf("%.*s/", (int)(strrchr(path, '/') - path), path);

	if (!exists)
		make_parents(path);
	upload->size = 0;
	upload->staging = open(folder, O_TMPFILE | O_RDWR, S_IRUSR | S_IWUSR);
	if (upload->staging < 0 && (exists || errno == EOPNOTSUPP))
		upload->staging = memfd_create("upload", 0);
	must(upload->staging, "write", path);
}

static void add_bytes(struct upload *upload, struct reader bytes)
{
	check_room(upload, upload->staging, bytes.left);

	const int err = write_all(upload->staging, bytes.next, bytes.left);
	if (err < 0)
		fail(err, "write", upload->path);
	upload->size += (off_t)bytes.left;
}

/* So that the copy cannot run out of room halfway through the old bytes. */
static void reserve(const struct upload *upload, int fd)
{
	struct stat old;

	must(fstat(fd, &old), "write", upload->path);
	if (old.st_size == 0 || old.st_size >= upload->size)
		return;
	check_room(upload, fd, (uint64_t)(upload->size - old.st_size));
	if (fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, upload->size) < 0 && errno != EOPNOTSUPP)
		fail(last_error(), "write", upload->path);
}

static void copy_bytes(const struct upload *upload, int fd)
{
	static char chunk[COPY_SIZE];

	for (off_t done = 0; done < upload->size;) {
		const long got = must(pread(upload->staging, chunk, sizeof(chunk), done), "write",
				      upload->path);

		/* The file is never there twice. */
		if (upload->size > COPY_SIZE)
			(void)fallocate(upload->staging, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
					done, got);

		const int err = got > 0 ? write_all(fd, chunk, (size_t)got) : -EIO;
		if (err < 0)
			fail(err, "write", upload->path);
		done += got;
	}
	must(ftruncate(fd, upload->size), "write", upload->path);
}

static void set_metadata(int fd, const char *path, char *const *metadata)
{
	for (; *metadata; metadata++) {
		const char *value = strchrnul(*metadata, '=');
		autofree char *name =
			xasprintf(METADATA_PREFIX "%.*s", (int)(value - *metadata), *metadata);

		value += *value == '=';
		must(fsetxattr(fd, name, value, strlen(value), 0), "keep metadata with", path);
	}
}

static void clear_metadata(int fd, const char *path)
{
	autobuf struct buf names = { 0 };

	list_metadata(path, &names);
	for (struct reader list = reader_of(names.data, names.length); list.left > 0;)
		(void)fremovexattr(fd, reader_string(&list));
}

static void commit_file(struct upload *upload, char *const *metadata)
{
	const char *path = upload->path;

	/* A trial, while nothing is lost by its failure. */
	set_metadata(upload->staging, path, metadata);

	autoclose int fd = (int)must(
		open(path, O_WRONLY | O_CREAT | O_NONBLOCK | O_NOCTTY, DEFFILEMODE), "write", path);
	reserve(upload, fd);
	copy_bytes(upload, fd);
	clear_metadata(fd, path);
	set_metadata(fd, path, metadata);
	must(close(take_fd(&fd)), "write", path);
	close_fd(&upload->staging);
	reply_entry(path);
	free(take_ptr(&upload->path));
}

void operation_write(char **arguments)
{
	struct upload upload = { .staging = -1 };
	struct wire_inbox inbox = { 0 };
	struct wire_frame frame;

	go_into_background();
	while (receive_frame(&inbox, STDIN_FILENO, &frame)) {
		if (frame.type == WIRE_FILE && !upload.path)
			begin_file(&upload, reader_string(&frame.body));
		else if (frame.type == WIRE_DATA && upload.path)
			add_bytes(&upload, frame.body);
		else if (frame.type == WIRE_DONE && upload.path)
			commit_file(&upload, arguments);
		else
			refuse(-EPROTO, "the parts of an upload came out of order");
	}
	free(upload.path);
	buf_free(&inbox.data);
}
