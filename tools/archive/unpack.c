#include "tools/archive/unpack.h"

#include <archive.h>
#include <archive_entry.h>
#include <ctype.h>

#include "tools/archive/input.h"
#include "tools/archive/note.h"
#include "tools/runsbx/message.h"

#define BLOCK_BYTES (256u << 10)
#define PAGE_BYTES 4096
#define MAX_HEADER_BYTES (4u << 20)
/* Padding after the end is read for the checksum that follows it. */
#define MAX_TRAILING_BYTES (64u << 20)
/* What whiteouts and the like hold is unpacked for nothing, and no other limit counts it. */
#define MAX_IGNORED_BYTES (64u << 20)

struct archive_source {
	struct change_source source;
	const char *name;
	struct input *input;
	struct archive *tar;
	bool opened, input_ended;

	/* What libarchive was last given, and where that is in the tar. */
	char block[BLOCK_BYTES];
	uint64_t block_start;
	size_t block_length;

	/* The present member's header as it is in the tar, for what libarchive does not tell. */
	struct buf header;
	uint64_t header_start;
	bool in_header;

	struct buf path, target, xattrs;
	uint64_t size, read_up_to, ignored_bytes;
};

static struct archive_source *archive_source_of(struct change_source *source)
{
	return container_of(source, struct archive_source, source);
}

/* Adds to `header` what the present block has of it, up to the position `end`. */
static void keep_header(struct archive_source *self, uint64_t end)
{
	const uint64_t start = MAX(self->header_start + self->header.length, self->block_start);

	end = MIN(end, self->block_start + self->block_length);
	if (end > start)
		buf_append(&self->header, self->block + (start - self->block_start), end - start);
}

static la_ssize_t read_block(struct archive *tar, void *context, const void **data)
{
	struct archive_source *self = context;

	if (self->in_header)
		keep_header(self, UINT64_MAX);
	if (self->header.length > MAX_HEADER_BYTES) {
		archive_set_error(tar, EFBIG, "a header is larger than 4 MiB");
		return ARCHIVE_FATAL;
	}

	ssize_t got = input_read(self->input, self->block, sizeof(self->block));
	self->block_start += self->block_length;
	self->block_length = (size_t)MAX(got, 0);
	self->input_ended = got == 0;
	*data = self->block;
	return got < 0 ? ARCHIVE_FATAL : got;
}

static int refuse(const struct archive_source *self, const char *fault, struct buf *why)
{
	return explain(why, -EBADMSG, "cannot use the archive '%s': %s; get a whole copy of it",
		       self->name, fault);
}

static int refuse_broken(const struct archive_source *self, struct buf *why)
{
	const char *detail = archive_error_string(self->tar);
	autofree char *corrupt = xasprintf("it is corrupt (%s)", detail ? detail : "bad header");

	if (input_fault(self->input))
		return refuse(self, input_fault(self->input), why);
	if (archive_format(self->tar) == 0)
		return explain(why, -EBADMSG,
			       "cannot use the archive '%s': it is not a tar; name a tar, plain or "
			       "compressed with gzip, zstd, xz or bzip2",
			       self->name);
	return refuse(self, self->input_ended ? "it is cut short" : corrupt, why);
}

static int refuse_member(const struct archive_source *self, const char *member, const char *fault,
			 struct buf *why)
{
	return explain(why, -EBADMSG,
		       "cannot use the archive '%s': its member '%.300s' %s; make it without that",
		       self->name, member, fault);
}

static bool is_zeros(const char *data, size_t length)
{
	return !length || (!data[0] && memcmp(data, data + 1, length - 1) == 0);
}

/* libarchive takes the end of the file, or one block of zeros, for the end of the archive. */
static int check_end(struct archive_source *self, struct buf *why)
{
	const uint64_t end = (uint64_t)archive_filter_bytes(self->tar, 0);
	size_t skipped = MIN(end - MIN(end, self->block_start), self->block_length);
	const void *unused;

	if (self->header.length < TAR_BLOCK ||
	    !is_zeros(self->header.data + self->header.length - TAR_BLOCK, TAR_BLOCK))
		return refuse(self, self->block_start ? "it is cut short" : "it is empty", why);
	for (; !self->input_ended; skipped = 0) {
		if (!is_zeros(self->block + skipped, self->block_length - skipped) ||
		    self->block_start > end + MAX_TRAILING_BYTES)
			return refuse(self, "it goes on after its end mark", why);
		if (read_block(self->tar, self, &unused) < 0)
			return refuse_broken(self, why);
	}
	return 0;
}

/* Returns 1 and the entry, or 0 at the end. */
static int read_header(struct archive_source *self, struct archive_entry **entry, struct buf *why)
{
	int status;

	if (self->opened) {
		status = archive_read_data_skip(self->tar);
	} else {
		archive_read_support_format_tar(self->tar);
		archive_read_support_format_empty(self->tar);
		status = archive_read_open(self->tar, self, NULL, read_block, NULL);
		self->opened = true;
	}
	if (status != ARCHIVE_OK)
		return refuse_broken(self, why);

	buf_free(&self->header);
	self->header_start = (uint64_t)archive_filter_bytes(self->tar, 0);
	self->in_header = true;
	status = archive_read_next_header(self->tar, entry);
	self->in_header = false;
	keep_header(self, (uint64_t)archive_filter_bytes(self->tar, 0));
	if (status == ARCHIVE_EOF)
		return check_end(self, why);
	/* In the C locale a name outside ASCII draws a warning, and comes as the bytes it is. */
	if (status == ARCHIVE_OK || (status == ARCHIVE_WARN && archive_errno(self->tar) == EILSEQ))
		return 1;
	return refuse_broken(self, why);
}

/* Drops slashes and dots that say nothing. ".." stays, to be refused. */
static void set_path(struct buf *path, const char *name)
{
	buf_extend(path, 0);
	buf_truncate(path, 0);
	while (*name) {
		const size_t length = strcspn(name, "/");

		if (length > 1 || (length == 1 && *name != '.')) {
			buf_append(path, "/", path->length > 0);
			buf_append(path, name, length);
		}
		name += length + (name[length] == '/');
	}
}

/* Writers put %XX for some bytes of an attribute's name. */
static void decode_name(char *name)
{
	for (const char *at = name; *at; at++) {
		char byte = *at;

		if (byte == '%' && isxdigit((uint8_t)at[1]) && isxdigit((uint8_t)at[2])) {
			byte = (char)strtol((char[]){ at[1], at[2], '\0' }, NULL, 16);
			at += 2;
		}
		*name++ = byte;
	}
	*name = '\0';
}

static struct reader read_xattrs(struct buf *xattrs, struct archive_entry *entry)
{
	const char *name;
	const void *value;
	size_t size;

	buf_free(xattrs);
	archive_entry_xattr_reset(entry);
	while (archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK) {
		autofree char *decoded = xstrdup(name);

		decode_name(decoded);
		change_add_xattr(xattrs, &(struct change_xattr){ decoded, value, (uint32_t)size });
	}
	return reader_of(xattrs->data, xattrs->length);
}

/* An id that does not fit becomes the one that no file can have. */
static uint32_t read_id(la_int64_t id)
{
	return id < 0 || id > UINT32_MAX ? UINT32_MAX : (uint32_t)id;
}

static void read_attributes(struct archive_source *self, struct archive_entry *entry,
			    struct change *change)
{
	const char *link = archive_entry_hardlink(entry), *text = archive_entry_symlink(entry);

	change->mode = archive_entry_mode(entry);
	change->uid = read_id(archive_entry_uid(entry));
	change->gid = read_id(archive_entry_gid(entry));
	change->mtime =
		(struct timespec){ archive_entry_mtime(entry), archive_entry_mtime_nsec(entry) };
	change->xattrs = read_xattrs(&self->xattrs, entry);
	set_path(&self->target, link ? link : "");
	change->target = !link && text && S_ISLNK(change->mode) ? text : self->target.data;
	if (link) {
		change->kind = CHANGE_LINK;
		change->mode = S_IFREG | (change->mode & ALLPERMS);
	} else if (S_ISREG(change->mode)) {
		change->size = (uint64_t)archive_entry_size(entry);
	} else if (S_ISCHR(change->mode) || S_ISBLK(change->mode)) {
		change->rdev = archive_entry_rdev(entry);
	}
}

/* Turns a whiteout into what it means. Returns false for a union file system's own files. */
static bool read_whiteout(char *path, struct change *change)
{
	char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
	const char *removed = skip_prefix(name, WHITEOUT_PREFIX);
	const bool opaque = streq(name, OPAQUE_NAME);

	if (skip_prefix(path, WHITEOUT_PREFIX WHITEOUT_PREFIX) && (slash || !opaque))
		return false;
	if (!removed)
		return true;
	*change = (struct change){ .kind = opaque ? CHANGE_OPAQUE : CHANGE_REMOVE,
				   .path = path,
				   .target = "",
				   .base = change->base };
	if (opaque)
		*(slash ? slash : path) = '\0';
	else
		memmove(name, removed, strlen(removed) + 1);
	return true;
}

/* Returns 1, or 0 for a member that is to be passed over. */
static int read_member(struct archive_source *self, struct archive_entry *entry,
		       struct change *change, struct buf *why)
{
	const char *member = archive_entry_pathname(entry) ? archive_entry_pathname(entry) : "";

	set_path(&self->path, member);
	*change = (struct change){ .path = self->path.data };
	read_attributes(self, entry, change);

	const int noted = note_parse(&self->header, change);
	if (noted == -EPROTONOSUPPORT)
		return explain(why, noted,
			       "the archive '%s' has a later format than version %d; update runsbx",
			       self->name, LAYER_VERSION);
	if (noted < 0)
		return refuse_member(self, member, "has a malformed runsbx-layer comment", why);

	const uint64_t size = change->size;
	const bool wanted = read_whiteout(self->path.data, change);
	if (!wanted || size != change->size)
		self->ignored_bytes += MIN(size, MAX_IGNORED_BYTES + 1);
	if (self->ignored_bytes > MAX_IGNORED_BYTES)
		return refuse_member(self, member, "is a whiteout by its name, but has contents",
				     why);
	if (!wanted)
		return 0;
	if (noted) {
		note_unescape_path(self->path.data);
		note_unescape_path(self->target.data);
	}

	const char *fault = change_fault(change);
	if (!fault && change->kind == CHANGE_PUT && !*change->path && !S_ISDIR(change->mode))
		fault = "has no name";
	return fault ? refuse_member(self, member, fault, why) : 1;
}

static int next(struct change_source *source, struct change *change, struct buf *why)
{
	struct archive_source *self = archive_source_of(source);
	struct archive_entry *entry = NULL;
	int result;

	self->size = self->read_up_to = 0;
	do {
		result = read_header(self, &entry, why);
		if (result <= 0)
			return result;
		result = read_member(self, entry, change, why);
	} while (result == 0);
	self->size = change->size;
	source->dense = archive_entry_sparse_count(entry) == 0;
	progress_add(&source->progress, 1, 0);
	return result;
}

/* How much of the hole from `start` to `end` shares a page with data. */
static size_t filled_part(uint64_t start, uint64_t end)
{
	return MIN(end - start, ALIGN_UP(start, PAGE_BYTES) - start + end % PAGE_BYTES);
}

static int read_stretch(struct change_source *source, struct stretch *stretch, struct buf *why)
{
	struct archive_source *self = archive_source_of(source);
	la_int64_t offset = 0;

	for (stretch->length = 0; !stretch->length;) {
		int status = self->size ? archive_read_data_block(self->tar, &stretch->data,
								  &stretch->length, &offset)
					: ARCHIVE_EOF;

		if (status != ARCHIVE_OK)
			return status == ARCHIVE_EOF ? 0 : refuse_broken(self, why);
	}
	stretch->offset = (uint64_t)offset;
	if (stretch->offset < self->read_up_to || stretch->offset > self->size ||
	    stretch->length > self->size - stretch->offset)
		return refuse_member(self, self->path.data, "has a malformed map of holes", why);
	stretch->cost = stretch->length + filled_part(self->read_up_to, stretch->offset);
	self->read_up_to = stretch->offset + stretch->length;
	progress_add(&source->progress, 0, stretch->length);
	return 1;
}

static void close_source(struct change_source *source)
{
	struct archive_source *self = archive_source_of(source);

	archive_read_free(self->tar);
	input_free(self->input);
	buf_free(&self->header);
	buf_free(&self->path);
	buf_free(&self->target);
	buf_free(&self->xattrs);
	free(self);
}

struct change_source *changes_from_archive(int fd, const char *name)
{
	struct archive_source *self = xcalloc(1, sizeof(*self));

	self->source = (struct change_source){ next, read_stretch, close_source, .fd = -1,
					       .progress.fd = -1 };
	self->name = name;
	self->input = input_new(fd);
	self->tar = archive_read_new();
	if (!self->tar)
		fatal("cannot start to read an archive: %m");
	return &self->source;
}
