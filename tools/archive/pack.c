#include "tools/archive/pack.h"

#include <archive.h>
#include <archive_entry.h>
#include <locale.h>
#include <sys/mman.h>

#include "tools/archive/note.h"
#include "tools/runsbx/message.h"

/* libarchive must be given a hole's zeros, though it does not look at them. */
#define ZEROS_BYTES (256u << 20)
#define FEW_ZEROS_BYTES 4096

/* Go's reader, and so podman's, takes a map of 1 MiB at most. Further holes are written out. */
#define MAX_SPARSE_EXTENTS 30000

/*
 * libarchive 3.6 cuts a long name short in a sparse member's own record. So that one is turned into
 * a comment, and the whole name is put in as a note is.
 */
#define SPARSE_NAME_START "GNU.sparse.name="
#define IGNORED_NAME_START "comment=ignored "
#define WHOLE_NAME_XATTR "sn"
#define WHOLE_NAME_XATTR_START "SCHILY.xattr." WHOLE_NAME_XATTR "="

struct packer {
	struct change_source *source;
	const char *top;
	struct output *output;
	struct archive *tar;
	int err; /* of a write */
	const char *zeros;
	size_t zeros_size;
	/* A member's header is held back until its note is in place. */
	bool in_header;
	struct buf header;
};

static la_ssize_t take_output(struct archive *tar, void *context, const void *data, size_t size)
{
	struct packer *packer = context;

	if (packer->in_header)
		buf_append(&packer->header, data, size);
	else if (packer->err == 0)
		packer->err = output_write(packer->output, data, size);
	return packer->err < 0 ? ARCHIVE_FATAL : (la_ssize_t)size;
}

static int failure(const struct packer *packer, struct buf *why)
{
	if (packer->err < 0)
		return packer->err;
	return explain(why, -EIO, "libarchive cannot write a member (%s); report this as a bug",
		       archive_error_string(packer->tar));
}

/* "./", "./tmp/" and "./tmp/x", as Cloud Run names them. libarchive adds a folder's slash. */
static void name_member(const struct packer *packer, const char *path, struct buf *name)
{
	buf_printf(name, "./");
	note_escape_path(name, packer->top);
	if (*packer->top && *path)
		buf_printf(name, "/");
	note_escape_path(name, path);
}

static void describe_whiteout(const struct packer *packer, const struct change *change,
			      struct archive_entry *entry)
{
	autobuf struct buf path = { 0 };

	name_member(packer, change->path, &path);

	const char *last = strrchr(path.data, '/') + 1;
	autofree char *name = change->kind == CHANGE_OPAQUE
				      ? xasprintf("%s%s" OPAQUE_NAME, path.data, *last ? "/" : "")
				      : xasprintf("%.*s" WHITEOUT_PREFIX "%s",
						  (int)(last - path.data), path.data, last);
	archive_entry_copy_pathname(entry, name);
	archive_entry_set_mode(entry, S_IFREG | 0644);
	archive_entry_set_mtime(entry, 0, 0);
}

static void describe_holes(int fd, uint64_t size, struct archive_entry *entry)
{
	uint64_t start = 0, length, end = 0;

	for (int count = 1; (length = change_find_data(fd, &start, size)); count++, start = end) {
		end = count == MAX_SPARSE_EXTENTS ? size : start + length;
		if (end - start == size)
			return;
		archive_entry_sparse_add_entry(entry, (la_int64_t)start, (la_int64_t)(end - start));
	}
	if (end < size)
		archive_entry_sparse_add_entry(entry, (la_int64_t)size, 0);
}

static void describe_file(const struct packer *packer, const struct change *change,
			  struct archive_entry *entry)
{
	autobuf struct buf name = { 0 };
	autobuf struct buf first = { 0 };
	struct reader xattrs = change->xattrs;
	struct change_xattr xattr;

	name_member(packer, change->path, &name);
	archive_entry_copy_pathname(entry, name.data);
	archive_entry_set_mode(entry, change->mode);
	archive_entry_set_uid(entry, change->uid);
	archive_entry_set_gid(entry, change->gid);
	archive_entry_set_mtime(entry, change->mtime.tv_sec, change->mtime.tv_nsec);
	if (change->kind == CHANGE_LINK) {
		name_member(packer, change->target, &first);
		archive_entry_copy_hardlink(entry, first.data);
	} else if (S_ISLNK(change->mode)) {
		archive_entry_copy_symlink(entry, change->target);
	} else if (S_ISREG(change->mode)) {
		archive_entry_set_size(entry, (la_int64_t)change->size);
		describe_holes(packer->source->fd, change->size, entry);
		if (archive_entry_sparse_count(entry))
			archive_entry_xattr_add_entry(entry, WHOLE_NAME_XATTR, name.data,
						      name.length);
	} else if (S_ISCHR(change->mode) || S_ISBLK(change->mode)) {
		archive_entry_set_rdev(entry, change->rdev);
	}
	while (change_next_xattr(&xattrs, &xattr)) {
		/* Those without a namespace are this file's own. */
		if (strchr(xattr.name, '.'))
			archive_entry_xattr_add_entry(entry, xattr.name, xattr.value, xattr.size);
	}
}

/* Overwrites the start of a pax record with another that is as long. False if there is none. */
static bool relabel(const struct buf *header, const char *start, const char *wanted)
{
	size_t length;
	char *record = pax_find(header, start, &length);

	for (size_t i = 0; record && start[i]; i++)
		record[i] = wanted[i];
	return record;
}

static int write_header(struct packer *packer, const struct change *change, struct buf *why)
{
	struct archive_entry *entry = archive_entry_new();
	autobuf struct buf note = { 0 };

	if (!entry)
		return -ENOMEM;
	archive_entry_set_size(entry, 0);
	if (change->kind >= CHANGE_REMOVE)
		describe_whiteout(packer, change, entry);
	else
		describe_file(packer, change, entry);
	note_format(&note, change);
	archive_entry_xattr_add_entry(entry, NOTE_XATTR, note.data, note.length);

	buf_truncate(&packer->header, 0);
	packer->in_header = true;
	/* The warning is of a name that is not UTF-8, which goes in as the bytes it is. */
	const int status = archive_write_header(packer->tar, entry);
	packer->in_header = false;
	archive_entry_free(entry);

	if (status < ARCHIVE_WARN || !relabel(&packer->header, NOTE_XATTR_START, NOTE_START))
		return failure(packer, why);
	if (relabel(&packer->header, SPARSE_NAME_START, IGNORED_NAME_START))
		relabel(&packer->header, WHOLE_NAME_XATTR_START, SPARSE_NAME_START);
	return output_write(packer->output, packer->header.data, packer->header.length);
}

static bool write_zeros(const struct packer *packer, uint64_t count)
{
	for (size_t size; (size = MIN(count, packer->zeros_size)); count -= size) {
		if (archive_write_data(packer->tar, packer->zeros, size) < 0)
			return false;
	}
	return true;
}

static int write_contents(struct packer *packer, uint64_t size, struct buf *why)
{
	struct stretch stretch;
	uint64_t done = 0;
	int err;

	while ((err = packer->source->read(packer->source, &stretch, why)) > 0) {
		if (!write_zeros(packer, stretch.offset - done) ||
		    archive_write_data(packer->tar, stretch.data, stretch.length) < 0)
			return failure(packer, why);
		done = stretch.offset + stretch.length;
	}
	return err < 0 || write_zeros(packer, size - done) ? err : failure(packer, why);
}

static int write_member(struct packer *packer, struct change *change, struct buf *why)
{
	/* A tar has no sockets. One that hides a file of the image goes on hiding it. */
	if (change->kind <= CHANGE_LINK && S_ISSOCK(change->mode)) {
		if (change->base.kind != BASE_PRESENT)
			return 0;
		change->kind = CHANGE_REMOVE;
	}

	int err = write_header(packer, change, why);
	if (err == 0 && change->kind == CHANGE_PUT && S_ISREG(change->mode))
		err = write_contents(packer, change->size, why);
	if (err == 0 && archive_write_finish_entry(packer->tar) != ARCHIVE_OK)
		return failure(packer, why);
	return err;
}

static int write_members(struct packer *packer, struct buf *why)
{
	struct archive *tar = packer->tar;
	struct change change;
	int err;

	/* Unbuffered, so that a header can be told from what surrounds it. */
	if (archive_write_set_format_pax(tar) != ARCHIVE_OK ||
	    archive_write_set_options(tar, "xattrheader=SCHILY") != ARCHIVE_OK ||
	    archive_write_set_bytes_per_block(tar, 0) != ARCHIVE_OK ||
	    archive_write_open(tar, packer, NULL, take_output, NULL) != ARCHIVE_OK)
		return failure(packer, why);
	while ((err = packer->source->next(packer->source, &change, why)) > 0) {
		err = write_member(packer, &change, why);
		if (err < 0)
			return err;
	}
	if (err == 0 && archive_write_close(tar) != ARCHIVE_OK)
		return failure(packer, why);
	return err < 0 ? err : output_finish(packer->output);
}

int pack_changes(struct change_source *source, const char *top, struct output *output,
		 struct buf *why)
{
	static const char few_zeros[FEW_ZEROS_BYTES];
	void *zeros = mmap(NULL, ZEROS_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct packer packer = {
		.source = source,
		.top = top,
		.output = output,
		.tar = archive_write_new(),
		.zeros = zeros == MAP_FAILED ? few_zeros : zeros,
		.zeros_size = zeros == MAP_FAILED ? sizeof(few_zeros) : ZEROS_BYTES,
	};

	/* In any other locale, libarchive would mark every name outside ASCII as binary. */
	(void)setlocale(LC_CTYPE, "C.UTF-8");

	const int err = packer.tar ? write_members(&packer, why) : -ENOMEM;
	/* libarchive writes the end mark as it is freed. */
	packer.err = -ECANCELED;
	archive_write_free(packer.tar);
	(void)setlocale(LC_CTYPE, "C");
	buf_free(&packer.header);
	if (zeros != MAP_FAILED)
		munmap(zeros, ZEROS_BYTES);
	return err;
}
