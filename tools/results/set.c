#include "tools/results/set.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>

#include "tools/runsbx/dest.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/paths.h"

#define BORROW_FROM_BYTES (1u << 20)
#define MAX_BORROWED 512
#define MAX_SPOOL_END (1ULL << 62)
/* A larger file keeps its holes, and is followed in the spool by one of this size. */
#define SMALL_BYTES (64u << 10)
#define COPY_BYTES (256u << 10)

static uint64_t hash_of(const char *path)
{
	return hash_bytes(path, strlen(path), 0);
}

struct result *set_find(const struct result_set *set, const char *path)
{
	hash_for_each_match(result, &set->by_path, hash_of(path), struct result, link) {
		if (streq(result->path, path))
			return result;
	}
	return NULL;
}

struct result *set_add(struct result_set *set, struct result *parent, const char *path)
{
	const size_t size = strlen(path) + 1;
	struct result *result = xcalloc(1, sizeof(*result) + size);

	memcpy(result->path, path, size);
	result->parent = parent;
	result->contents.fd = -1;
	if (set->count == set->capacity) {
		set->capacity = MAX(set->capacity * 2, 256);
		set->items = xreallocarray(set->items, set->capacity, sizeof(*set->items));
	}
	set->items[set->count++] = result;
	hash_insert(&set->by_path, &result->link, hash_of(path));
	set->used += sizeof(*result) + size;
	return result;
}

static struct result *add_passage(struct result_set *set, struct result *parent, const char *path)
{
	struct result *result = set_add(set, parent, path);

	result->mode = S_IFDIR | 0755;
	result->passage = true;
	return result;
}

/* Archives may leave out the folders that lead to a member. `path` is cut and mended. */
static struct result *find_or_add(struct result_set *set, char *path)
{
	const char *end = path + strlen(path);
	struct result *result;

	while (!(result = set_find(set, path[0] ? path : "/")))
		*strrchr(path, '/') = '\0';
	while (path + strlen(path) < end) {
		path[strlen(path)] = '/';
		result = add_passage(set, result, path);
	}
	return result;
}

bool set_has_in_scope(const struct result_set *set, const char *path)
{
	const struct strlist *scopes = &set->request->scopes;

	for (size_t i = 0; i < scopes->count; i++) {
		if (path_is_within(path, scopes->items[i]))
			return true;
	}
	return false;
}

bool set_leads_to_scope(const struct result_set *set, const char *path)
{
	const struct strlist *scopes = &set->request->scopes;

	for (size_t i = 0; i < scopes->count; i++) {
		if (path_is_within(scopes->items[i], path))
			return true;
	}
	return false;
}

static int check_room(const struct result_set *set, struct buf *why)
{
	if (set->used <= set->request->room && set->spool_end < MAX_SPOOL_END)
		return 0;
	return explain(why, -EDQUOT, "the changes come to more than --disk allows; raise that");
}

static bool needs_contents(const struct result_set *set, const struct change_source *source,
			   const struct change *change, const char *path)
{
	const enum results_action action = set->request->action;
	struct stat st;

	/* A listing only has to tell whether they are the host's. */
	if (action == RESULTS_LIST || action == RESULTS_JSON)
		return set_stat_host(set, path, &st) == 0 && (uint64_t)st.st_size == change->size;
	/* An archive does not say which files a later member is a hard link to. */
	return set_has_in_scope(set, path) || source->fd < 0 || change->has_links;
}

static bool borrow(struct result_set *set, int fd, struct contents *contents)
{
	struct stat st;

	if (fd < 0 || contents->size < BORROW_FROM_BYTES ||
	    set->borrowed_fds.length == MAX_BORROWED * sizeof(int) || fstat(fd, &st) < 0)
		return false;
	contents->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (contents->fd < 0)
		return false;
	contents->stored = MIN((uint64_t)st.st_blocks * S_BLKSIZE, contents->size);
	buf_append(&set->borrowed_fds, &contents->fd, sizeof(int));
	return true;
}

static int spool(struct result_set *set, struct change_source *source, struct contents *contents,
		 struct buf *why)
{
	struct stretch stretch;
	int err;

	contents->fd = set->spool;
	contents->offset = set->spool_end;
	set->spool_end += contents->size + (contents->size > SMALL_BYTES ? SMALL_BYTES : 0);
	while ((err = source->read(source, &stretch, why)) > 0) {
		contents->stored += stretch.cost;
		set->used += stretch.cost;
		stretch.offset += contents->offset;
		err = check_room(set, why);
		if (err < 0)
			return err;
		err = stretch_write(set->spool, &stretch);
		if (err < 0)
			return explain(why, err, "cannot hold the changes in memory: %s; free some",
				       strerror(-err));
	}
	return err;
}

static bool has_capabilities(struct reader xattrs)
{
	for (struct change_xattr xattr; change_next_xattr(&xattrs, &xattr);) {
		if (streq(xattr.name, "security.capability"))
			return true;
	}
	return false;
}

static void set_target(struct result_set *set, struct result *result, const char *target)
{
	char *copy = target ? xstrdup(target) : NULL;

	free(result->target);
	result->target = copy;
	set->used += copy ? strlen(copy) : 0;
}

static int put(struct result_set *set, struct result *result, struct change_source *source,
	       const struct change *change, struct buf *why)
{
	result->mode = change->mode;
	result->mtime = change->mtime;
	result->passage = change->passage;
	result->capable = has_capabilities(change->xattrs);
	result->contents = (struct contents){ .fd = -1, .size = change->size };
	set_target(set, result, S_ISLNK(change->mode) ? change->target : NULL);
	if (!change->size || !needs_contents(set, source, change, result->path) ||
	    borrow(set, source->fd, &result->contents))
		return 0;
	return spool(set, source, &result->contents, why);
}

/* The host gets a copy, so each name counts. */
static int put_link(struct result_set *set, struct result *result, const char *target,
		    struct buf *why)
{
	autofree char *path = path_join("/", target);
	const struct result *first = set_find(set, path);

	if (!first || !first->mode || S_ISDIR(first->mode))
		return explain(why, -EBADMSG,
			       "%.300s is a hard link to %.300s, which is no file before it; make "
			       "the archive again",
			       result->path, path);
	result->mode = first->mode;
	result->mtime = first->mtime;
	result->passage = false;
	result->capable = first->capable;
	result->contents = first->contents;
	set_target(set, result, first->target);
	if (first->contents.fd >= 0 && set_has_in_scope(set, result->path))
		set->used += first->contents.size <= SMALL_BYTES ? first->contents.size
								 : first->contents.stored;
	return 0;
}

static int take_change(struct result_set *set, struct change_source *source,
		       const struct change *change, struct buf *why)
{
	autofree char *path = path_join("/", change->path);
	struct result *result = find_or_add(set, path);

	if (result->base.kind == BASE_UNKNOWN || change->base.kind == BASE_PRESENT)
		result->base = change->base;
	if (change->kind == CHANGE_PUT)
		return put(set, result, source, change, why);
	if (change->kind == CHANGE_LINK)
		return put_link(set, result, change->target, why);
	/* A whiteout takes nothing that its own layer puts. */
	if (change->kind == CHANGE_REMOVE && result->passage)
		result->mode = 0;
	result->opaque = true;
	result->passage = false;
	return 0;
}

static int check_parents(const struct result_set *set, struct buf *why)
{
	for (size_t i = set->count; i-- > 1;) {
		struct result *result = set->items[i], *parent = result->parent;

		if (result->mode && !parent->mode)
			parent->mode = S_IFDIR | 0755;
		if (parent->mode && !S_ISDIR(parent->mode))
			return explain(
				why, -EBADMSG,
				"%.300s lies below %.300s, which the archive makes a symlink "
				"or a file; make it without one of them",
				result->path, parent->path);
	}
	return 0;
}

int set_load(struct result_set *set, struct change_source *source, struct buf *why)
{
	struct change change;
	int err;

	set->spool = check(memfd_create("results", MFD_CLOEXEC));
	set->root = check(open(set->request->base, O_PATH | O_DIRECTORY | O_CLOEXEC));
	err = MIN(set->spool, set->root);
	if (err < 0)
		return explain(why, err, "cannot prepare to read changes: %s; see runsbx doctor",
			       strerror(-err));
	add_passage(set, NULL, "/");
	while ((err = source->next(source, &change, why)) > 0) {
		err = take_change(set, source, &change, why);
		if (err == 0)
			err = check_room(set, why);
		if (err < 0)
			return err;
	}
	return err < 0 ? err : check_parents(set, why);
}

void set_free(struct result_set *set)
{
	for (size_t i = 0; i < set->count; i++) {
		free(set->items[i]->target);
		free(set->items[i]);
	}
	for (size_t i = 0; i < set->borrowed_fds.length / sizeof(int); i++)
		close(((const int *)(const void *)set->borrowed_fds.data)[i]);
	free(set->items);
	hash_clear(&set->by_path);
	buf_free(&set->borrowed_fds);
	close_fd(&set->spool);
	close_fd(&set->root);
}

/* The folder that holds the last name of `path`. The root is "." in itself. */
static int open_parent(const struct result_set *set, const char *path, const char **name)
{
	*name = ".";
	return path[1] ? dest_parent(set->root, path + 1, false, name)
		       : check(fcntl(set->root, F_DUPFD_CLOEXEC, 0));
}

static int open_path(const struct result_set *set, const char *path, int flags)
{
	const char *name;
	autoclose int dir = open_parent(set, path, &name);

	return dir < 0 ? dir : check(openat(dir, name, flags | O_NOFOLLOW | O_CLOEXEC));
}

int set_stat_host(const struct result_set *set, const char *path, struct stat *st)
{
	const char *name;
	autoclose int dir = open_parent(set, path, &name);
	int err = dir < 0 ? dir : check(fstatat(dir, name, st, AT_SYMLINK_NOFOLLOW));

	if (err < 0)
		*st = (struct stat){ 0 };
	return err;
}

int set_open_folder(const struct result_set *set, const struct result *folder)
{
	return open_path(set, folder->path, O_PATH | O_DIRECTORY);
}

bool same_status(const struct stat *a, const struct stat *b)
{
	return a->st_mode == b->st_mode && a->st_ino == b->st_ino && a->st_size == b->st_size &&
	       time_compare(a->st_mtim, b->st_mtim) == 0 &&
	       time_compare(a->st_ctim, b->st_ctim) == 0;
}

int set_open_host(const struct result_set *set, const struct result *result)
{
	autoclose int fd = open_path(set, result->path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
	struct stat st;

	if (fd < 0)
		return fd;
	return fstat(fd, &st) == 0 && same_status(&st, &result->host) ? take_fd(&fd) : -ESTALE;
}

int set_read_host_link(const struct result_set *set, const struct result *result, struct buf *out)
{
	char text[PATH_MAX];
	const char *name;
	autoclose int dir = open_parent(set, result->path, &name);
	const long length = dir < 0 ? dir : check_long(readlinkat(dir, name, text, sizeof(text)));

	if (length >= 0)
		buf_append(out, text, (size_t)length);
	return (int)MIN(length, 0);
}

int contents_read(const struct contents *contents, uint64_t offset, void *out, size_t size)
{
	size_t done = 0;

	for (ssize_t got = 1; done < size && got > 0; done += (size_t)got) {
		got = pread(contents->fd, (char *)out + done, size - done,
			    (off_t)(contents->offset + offset + done));
		if (got < 0)
			return last_error();
	}
	memset((char *)out + done, 0, size - done);
	return 0;
}

/* Small files lie end to end in the spool, where the search for a hole would cross them all. */
static uint64_t find_data(const struct contents *contents, uint64_t *start, uint64_t end)
{
	return contents->size <= SMALL_BYTES ? end - *start
					     : change_find_data(contents->fd, start, end);
}

/* Where data may next start, from `offset` on. */
static uint64_t skip_hole(const struct contents *contents, uint64_t offset)
{
	const off_t data = lseek(contents->fd, (off_t)(contents->offset + offset), SEEK_DATA);

	if (data < 0)
		return errno == ENXIO ? contents->size : offset;
	return (uint64_t)data - contents->offset;
}

bool contents_equal(const struct contents *a, const struct contents *b)
{
	static char ours[COPY_BYTES], theirs[COPY_BYTES];

	for (uint64_t at = 0; at < a->size;) {
		const size_t length = MIN(a->size - at, COPY_BYTES);

		if (contents_read(a, at, ours, length) < 0 ||
		    contents_read(b, at, theirs, length) < 0 || memcmp(ours, theirs, length) != 0)
			return false;
		at += length;
		if (at < a->size) {
			const uint64_t in_a = skip_hole(a, at), in_b = skip_hole(b, at);

			at = MIN(in_a, in_b);
		}
	}
	return true;
}

int contents_write(const struct contents *contents, int fd)
{
	static char block[COPY_BYTES];
	const uint64_t end = contents->offset + contents->size;
	uint64_t start = contents->offset, left = 0, written = 0;

	while (left > 0 || (left = find_data(contents, &start, end)) > 0) {
		const struct stretch stretch = { .data = block,
						 .offset = start - contents->offset,
						 .length = MIN(left, sizeof(block)) };
		int err = contents_read(contents, stretch.offset, block, stretch.length);

		if (err == 0)
			err = stretch_write(fd, &stretch);
		if (err < 0)
			return err;
		start += stretch.length;
		left -= stretch.length;
		written = stretch.offset + stretch.length;
	}
	return written == contents->size ? 0 : check(ftruncate(fd, (off_t)contents->size));
}
