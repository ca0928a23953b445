/*
 * The fast path: answers calls from the view. It gives only the plain answers. For anything odd,
 * from an unknown flag to a bad pointer, it declines, and the sentry gives Linux's error.
 */
#include "platform/x86_64/stub/lookup.h"
#include "platform/x86_64/stub/support.h"
#include "platform/x86_64/stub_abi.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>

#define DECLINED LONG_MIN
#define STAT_FLAGS (AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH | AT_NO_AUTOMOUNT)

/* The program's registers. A result replaces `nr`. */
struct request {
	long nr;
	uint64_t arg[6];
};

/* For entry.S. */
bool fast_answer(struct request *request);
extern const bool fast_calls[STUB_CALL_LIMIT];

#define MARK(name) [__NR_##name] = true,
const bool fast_calls[STUB_CALL_LIMIT] = { VIEW_CALLS(MARK) };

static long result_of(const struct lookup *lookup, long result)
{
	return lookup_holds(lookup) ? result : DECLINED;
}

/* For what lookup_path() gave in place of 0. */
static long failure(const struct lookup *lookup, int err)
{
	return err == UNKNOWN ? DECLINED : result_of(lookup, err);
}

static long give(const struct lookup *lookup, uint64_t to, const void *from, size_t size)
{
	return lookup_holds(lookup) && guarded_copy(to, from, size) == 0 ? 0 : DECLINED;
}

static bool read_status(const struct lookup *lookup, struct view_status *status)
{
	const struct view_node *node = lookup_node(lookup, lookup->node);
	const struct stat *host = &lookup->host;

	*status = node->status;
	if (!lookup->key || lookup->key->descriptor != VIEW_CONTENT)
		return !(node->flags & VIEW_IN_USE);
	status->ctime = view_content_ctime(host, status->ctime, status->mtime, node->content_ctime);
	status->size = host->st_size;
	status->blocks = host->st_blocks;
	status->atime = host->st_atim;
	status->mtime = host->st_mtim;
	return true;
}

/* Not inlined, so that its buffer and the walk's never take up the stack together. */
static __attribute__((noinline)) long give_status(const struct lookup *lookup, uint64_t to,
						  bool extended)
{
	bool mount_root = lookup_node(lookup, lookup->node)->flags & VIEW_MOUNT_ROOT;
	struct view_status status;

	if (!read_status(lookup, &status))
		return DECLINED;
	if (extended) {
		const struct statx st = view_statx(&status, mount_root);

		return give(lookup, to, &st, sizeof(st));
	}
	const struct stat st = view_stat(&status);
	return give(lookup, to, &st, sizeof(st));
}

static long stat_at(struct lookup *lookup, int dirfd, uint64_t path, int flags, uint64_t to,
		    bool extended)
{
	int err = flags & ~STAT_FLAGS ? UNKNOWN : lookup_path(lookup, dirfd, path, flags);

	return err ? failure(lookup, err) : give_status(lookup, to, extended);
}

static long access_at(struct lookup *lookup, int dirfd, uint64_t path, unsigned int want, int flags)
{
	if (want & ~(unsigned int)(R_OK | W_OK | X_OK) ||
	    flags & ~(AT_EACCESS | AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) ||
	    !(flags & AT_EACCESS || lookup->context->flags & VIEW_REAL_IS_FS))
		return DECLINED;

	int err = lookup_path(lookup, dirfd, path, flags);
	if (err)
		return failure(lookup, err);

	const struct view_node *node = lookup_node(lookup, lookup->node);
	if ((want & W_OK && node->flags & VIEW_READ_ONLY) || !lookup_permits(lookup, node, want))
		return DECLINED;
	return result_of(lookup, 0);
}

/* Gives part of a text that the view held when lookup_holds() was last asked. */
static bool give_text(const struct lookup *lookup, uint64_t to, const char *from, size_t size)
{
	return guarded_copy(to, from, size) == 0 && lookup_texts_hold(lookup);
}

/* give_text() can fail after it has written, and the sentry must then find the path as it was. */
static bool overwrites_path(uint64_t path, uint64_t to, uint32_t length)
{
	return path < to + length && to <= path + (uint64_t)guarded_length(path, PATH_MAX);
}

static long readlink_at(struct lookup *lookup, int dirfd, uint64_t path, uint64_t to, int size)
{
	int err = size <= 0 ? UNKNOWN : lookup_path(lookup, dirfd, path, AT_SYMLINK_NOFOLLOW);

	if (err)
		return failure(lookup, err);

	const struct view_node *node = lookup_node(lookup, lookup->node);
	view_ref target = node->text;
	uint32_t length;

	if (!S_ISLNK(node->status.mode))
		return result_of(lookup, -EINVAL);
	const char *text = lookup_text(lookup, target, &length);
	if (length > (uint32_t)size)
		length = (uint32_t)size;
	if (!target || overwrites_path(path, to, length) || !lookup_holds(lookup))
		return DECLINED;
	return give_text(lookup, to, text, length) ? length : DECLINED;
}

static long open_at(struct lookup *lookup, int dirfd, uint64_t path, int flags)
{
	if (flags & (O_CREAT | (O_TMPFILE & ~O_DIRECTORY)) || lookup->context->flags & VIEW_AUDITED)
		return DECLINED;

	int err = lookup_path(lookup, dirfd, path, flags & O_NOFOLLOW ? AT_SYMLINK_NOFOLLOW : 0);
	return err ? failure(lookup, err) : DECLINED;
}

/* A run of whole records in a listing, and the position after it. */
struct page {
	uint32_t start, end;
	int64_t position;
};

static bool find_page(const char *records, uint32_t length, uint32_t room, struct page *page)
{
	bool found = page->position == 0;

	for (uint32_t at = 0; at < length;) {
		const volatile struct dirent64 *record = (const void *)(records + at);
		uint32_t size = record->d_reclen;
		int64_t next = record->d_off;

		if (size == 0 || size % sizeof(uint64_t) || size > length - at)
			return false;
		at += size;
		if (!found) {
			found = next == page->position;
			page->start = page->end = at;
		} else if (at - page->start <= room) {
			page->end = at;
			page->position = next;
		} else {
			return page->end > page->start;
		}
	}
	return found;
}

static long list_folder(struct lookup *lookup, int fd, uint64_t to, uint32_t room)
{
	if (lookup_descriptor(lookup, fd) != 0 || lookup->key->descriptor != VIEW_FOLDER)
		return DECLINED;

	view_ref listing = lookup_node(lookup, lookup->node)->text;
	int64_t start = listing ? call(__NR_lseek, (uint64_t)fd, 0, SEEK_CUR) : -1;
	struct page page = { .position = start };
	uint32_t length;
	const char *records = lookup_text(lookup, listing, &length);

	if (start < 0 || !find_page(records, length, room, &page) || !lookup_holds(lookup))
		return DECLINED;
	if (page.end == page.start)
		return 0;
	if (!give_text(lookup, to, records + page.start, page.end - page.start))
		return DECLINED;

	/* By a step, which shows whether another reader of this open folder has come between. */
	int64_t step = page.position - start;
	int64_t reached = call(__NR_lseek, (uint64_t)fd, (uint64_t)step, SEEK_CUR);

	if (reached == page.position)
		return page.end - page.start;
	if (reached >= 0)
		call(__NR_lseek, (uint64_t)fd, (uint64_t)-step, SEEK_CUR);
	return DECLINED;
}

/* Returns the length of the working folder's path. Unless `end` is 0, writes it to end there. */
static long spell_cwd(const struct lookup *lookup, uint64_t end, long room)
{
	long total = 0;

	for (view_ref ref = lookup->context->cwd; ref != lookup->context->root;) {
		const struct view_node *node = lookup_node(lookup, ref);
		uint32_t length;
		const char *name = lookup_text(lookup, node->name, &length);

		total += length + 1;
		if (!ref || !(node->flags & VIEW_VALID) || !node->name || total > room)
			return DECLINED;
		if (end && (guarded_copy(end - (uint64_t)total, "/", 1) < 0 ||
			    guarded_copy(end - (uint64_t)total + 1, name, length) < 0))
			return DECLINED;
		ref = node->parent;
	}
	return total;
}

static long get_cwd(const struct lookup *lookup, uint64_t to, uint64_t size)
{
	long length = spell_cwd(lookup, 0, PATH_MAX - 1);

	if (length == DECLINED || !lookup->context->root || size < 2 || (uint64_t)length >= size)
		return DECLINED;
	if (length == 0) {
		const struct view_node *root = lookup_node(lookup, lookup->context->root);

		return root->flags & VIEW_VALID && root->status.nlink && !give(lookup, to, "/", 2)
			       ? 2
			       : DECLINED;
	}
	if (!to || spell_cwd(lookup, to + (uint64_t)length, length) != length ||
	    give(lookup, to + (uint64_t)length, "", 1) < 0)
		return DECLINED;
	return length + 1;
}

static long get_status_flags(struct lookup *lookup, int fd)
{
	if (lookup_descriptor(lookup, fd) != 0)
		return DECLINED;
	if (lookup->key->descriptor == VIEW_FOLDER || lookup->key->descriptor == VIEW_PATH)
		return result_of(lookup, lookup->key->status_flags);
	return result_of(lookup, call(__NR_fcntl, (uint64_t)fd, F_GETFL, VIEW_IDENTIFY));
}

static long get_ids(const struct lookup *lookup, const struct view_ids *from, const uint64_t *to)
{
	const struct view_ids ids = *from;

	if (give(lookup, to[0], &ids.real, sizeof(uint32_t)) < 0 ||
	    give(lookup, to[1], &ids.effective, sizeof(uint32_t)) < 0)
		return DECLINED;
	return give(lookup, to[2], &ids.saved, sizeof(uint32_t));
}

static long answer(struct lookup *lookup, long nr, const uint64_t *arg)
{
	const struct view_context *context = lookup->context;
	int fd = (int)arg[0];

	switch (nr) {
	case __NR_stat:
		return stat_at(lookup, AT_FDCWD, arg[0], 0, arg[1], false);
	case __NR_lstat:
		return stat_at(lookup, AT_FDCWD, arg[0], AT_SYMLINK_NOFOLLOW, arg[1], false);
	case __NR_fstat:
		return lookup_descriptor(lookup, fd) ? DECLINED
						     : give_status(lookup, arg[1], false);
	case __NR_newfstatat:
		return stat_at(lookup, fd, arg[1], (int)arg[3], arg[2], false);
	case __NR_statx:
		return arg[3] & STATX__RESERVED
			       ? DECLINED
			       : stat_at(lookup, fd, arg[1], (int)arg[2], arg[4], true);
	case __NR_access:
		return access_at(lookup, AT_FDCWD, arg[0], (unsigned int)arg[1], 0);
	case __NR_faccessat:
		return access_at(lookup, fd, arg[1], (unsigned int)arg[2], 0);
	case __NR_faccessat2:
		return access_at(lookup, fd, arg[1], (unsigned int)arg[2], (int)arg[3]);
	case __NR_readlink:
		return readlink_at(lookup, AT_FDCWD, arg[0], arg[1], (int)arg[2]);
	case __NR_readlinkat:
		return readlink_at(lookup, fd, arg[1], arg[2], (int)arg[3]);
	case __NR_open:
		return open_at(lookup, AT_FDCWD, arg[0], (int)arg[1]);
	case __NR_openat:
		return open_at(lookup, fd, arg[1], (int)arg[2]);
	case __NR_getdents64:
		return list_folder(lookup, fd, arg[1], (uint32_t)arg[2]);
	case __NR_getcwd:
		return get_cwd(lookup, arg[0], arg[1]);
	case __NR_fcntl:
		return (int)arg[1] == F_GETFL ? get_status_flags(lookup, fd) : DECLINED;
	case __NR_getuid:
		return result_of(lookup, context->uid.real);
	case __NR_geteuid:
		return result_of(lookup, context->uid.effective);
	case __NR_getgid:
		return result_of(lookup, context->gid.real);
	case __NR_getegid:
		return result_of(lookup, context->gid.effective);
	case __NR_getresuid:
		return get_ids(lookup, &context->uid, arg);
	case __NR_getresgid:
		return get_ids(lookup, &context->gid, arg);
	default:
		return DECLINED;
	}
}

bool fast_answer(struct request *request)
{
	struct lookup lookup;
	long result = lookup_begin(&lookup) ? answer(&lookup, request->nr, request->arg) : DECLINED;

	if (result != DECLINED)
		request->nr = result;
	return result != DECLINED;
}
