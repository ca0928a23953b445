#include "tools/serve/store.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "tools/runsbx/dest.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/state.h"

#define DRAFT "draft"
#define MAX_FILE_BYTES (16u << 20)

#define WORK_LOCK "lock"
/* Above the numbers that a verb's descriptors are moved to. */
#define LEAST_LOCK_FD 10
/* A checkpoint that makes no progress gives up after two minutes. */
#define WORK_PATIENCE_NS (180 * NS_PER_SEC)
#define WORK_POLL_NS (10 * NS_PER_MS)

static int folder = -1, work_lock = -1;
static char *folder_path;

/* Ours, and those of a verb that was killed, on a file system without O_TMPFILE. */
static int is_draft(const struct dirent *entry)
{
	return fnmatch("*." DRAFT, entry->d_name, 0) == 0 ||
	       skip_prefix(entry->d_name, DEST_TEMPORARY_PREFIX);
}

static void remove_drafts(void)
{
	autofree struct dirent **entries = NULL;
	const int count = scandirat(folder, ".", &entries, is_draft, NULL);

	for (int i = 0; i < count; i++) {
		(void)unlinkat(folder, entries[i]->d_name, 0);
		free(entries[i]);
	}
}

static int await_work(struct buf *why)
{
	const int64_t deadline = monotonic_ns() + WORK_PATIENCE_NS;
	autoclose int file = openat(folder, WORK_LOCK, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC,
				    S_IRUSR | S_IWUSR);

	if (file < 0 || (work_lock = fcntl(file, F_DUPFD_CLOEXEC, LEAST_LOCK_FD)) < 0)
		return explain(why, -EIO, "cannot open %s/" WORK_LOCK ": %m; make room there",
			       folder_path);
	while (flock(work_lock, LOCK_EX | LOCK_NB) < 0) {
		if (errno != EWOULDBLOCK || monotonic_ns() > deadline)
			return explain(why, -EBUSY,
				       "a process of the last server's still holds %s/" WORK_LOCK
				       "; wait for it, or end it",
				       folder_path);
		nanosleep(&(struct timespec){ .tv_nsec = WORK_POLL_NS }, NULL);
	}
	return 0;
}

int store_work_lock(void)
{
	return work_lock;
}

int store_open(struct buf *why)
{
	autoclose int state = state_open(true, why);

	if (state < 0)
		return state;

	autofree char *link = xasprintf("/proc/self/fd/%d", state);
	autofree char *state_path = realpath(link, NULL);
	if (!state_path)
		return explain(why, last_error(), "cannot find the state folder: %m; mount /proc");
	folder_path = xasprintf("%s/" STORE_FOLDER, state_path);
	(void)mkdirat(state, STORE_FOLDER, S_IRWXU);
	folder =
		check(openat(state, STORE_FOLDER, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
	if (folder < 0)
		return explain(
			why, folder,
			"cannot use %s: %m; set RUNSBX_STATE_DIR to a folder that you can write",
			folder_path);
	if (flock(folder, LOCK_EX | LOCK_NB) < 0)
		return explain(why, last_error(),
			       "another runsbx serve uses the state folder %s; stop it, or set "
			       "RUNSBX_STATE_DIR to another",
			       state_path);

	const int err = await_work(why);
	if (err == 0)
		remove_drafts();
	return err;
}

char *store_path(const char *id, const char *kind)
{
	return xasprintf("%s/%s.%s", folder_path, id, kind);
}

static int write_file(const char *path, const char *text, bool durable)
{
	autoclose int file = check(open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC,
					S_IRUSR | S_IWUSR));
	const int err = file < 0 ? file : write_all(file, text, strlen(text));

	return err == 0 && durable ? check(fsync(file)) : err;
}

/*
 * A rename over a file makes ext4 and btrfs write the new one out first, which an exchange does
 * not. That fails if there is no old one, or the file system cannot do it.
 */
static int replace(const char *draft, const char *path)
{
	if (renameat2(AT_FDCWD, draft, AT_FDCWD, path, RENAME_EXCHANGE) == 0)
		return check(unlink(draft));
	return check(rename(draft, path));
}

int store_write_text(const char *id, const char *kind, const char *text, bool durable,
		     struct buf *why)
{
	autofree char *draft = store_path(id, DRAFT);
	autofree char *path = store_path(id, kind);
	int err = text ? write_file(draft, text, durable) : -EILSEQ;

	if (err == 0)
		err = replace(draft, path);
	if (err == 0 && durable)
		err = check(fsync(folder));
	if (err == 0)
		return 0;
	(void)unlink(draft);
	return explain(why, -EIO, "cannot write %s: %s", path, strerror(-err));
}

int store_write(const char *id, const char *kind, json_t *value, bool durable, struct buf *why)
{
	autojson json_t *owned = value;
	autofree char *text = json_dumps(owned, JSON_COMPACT);

	return store_write_text(id, kind, text, durable, why);
}

int store_read(const char *id, const char *kind, int version, json_t **value, struct buf *why)
{
	autofree char *path = store_path(id, kind);
	autoclose int file = check(open(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC));
	autobuf struct buf text = { 0 };
	const int err = file < 0 ? file : buf_read_all(&text, file, MAX_FILE_BYTES);

	if (err < 0)
		return explain(why, err, "cannot read %s: %s", path, strerror(-err));

	autojson json_t *object = json_loadb(text.data, text.length, 0, NULL);
	const json_int_t found = json_integer_value(json_object_get(object, "version"));
	if (found > version)
		return explain(
			why, -EPROTO,
			"%s is of version %lld, and this runsbx reads up to %d; upgrade runsbx",
			path, found, version);
	if (found < 1)
		return store_damaged(id, kind, why);
	*value = take_ptr(&object);
	return 0;
}

bool store_has(const char *id, const char *kind)
{
	autofree char *path = store_path(id, kind);
	struct stat st;

	return lstat(path, &st) == 0 || errno != ENOENT;
}

uint64_t store_bytes(const char *kind)
{
	autolist struct strlist ids = { 0 };
	uint64_t bytes = 0;

	store_list(kind, &ids);
	for (size_t i = 0; i < ids.count; i++) {
		autofree char *path = store_path(ids.items[i], kind);
		struct stat st;

		if (lstat(path, &st) == 0)
			bytes += (uint64_t)st.st_size;
	}
	return bytes;
}

bool stored_text(const json_t *value, const char *key, char *out, size_t size)
{
	const char *text = json_string_value(json_object_get(value, key));

	return text && format_into(out, size, "%s", text) >= 0;
}

bool stored_number(const json_t *value, const char *key, int64_t *number)
{
	*number = json_integer_value(json_object_get(value, key));
	return *number >= 0 && *number < INT64_MAX / 2 &&
	       json_is_integer(json_object_get(value, key));
}

int store_damaged(const char *id, const char *kind, struct buf *why)
{
	return explain(why, -EBADMSG, "%s/%s.%s is damaged; remove it", folder_path, id, kind);
}

void store_remove(const char *id, const char *kind)
{
	autofree char *path = store_path(id, kind);

	(void)unlink(path);
}

int store_remove_durably(const char *id, const char *kind, struct buf *why)
{
	autofree char *path = store_path(id, kind);

	if (unlink(path) == 0 ? fsync(folder) == 0 : errno == ENOENT)
		return 0;
	return explain(why, -EIO, "cannot remove %s: %m", path);
}

void store_list(const char *kind, struct strlist *ids)
{
	autofree struct dirent **entries = NULL;
	const int count = scandirat(folder, ".", &entries, NULL, alphasort);

	for (int i = 0; i < count; i++) {
		char *rest = entries[i]->d_name;
		const char *id = strsep(&rest, ".");

		if (rest && streq(rest, kind) && state_is_id(id))
			strlist_add(ids, xstrdup(id));
		free(entries[i]);
	}
}
