#include "tools/serve/store.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "tools/runsbx/message.h"
#include "tools/runsbx/state.h"

#define DRAFT "draft"
#define MAX_FILE_BYTES (16u << 20)

static int folder = -1;
static char *folder_path;

static void remove_drafts(void)
{
	autolist struct strlist ids = { 0 };

	store_list(DRAFT, &ids);
	for (size_t i = 0; i < ids.count; i++)
		store_remove(ids.items[i], DRAFT);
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
	remove_drafts();
	return 0;
}

char *store_path(const char *id, const char *kind)
{
	return xasprintf("%s/%s.%s", folder_path, id, kind);
}

static int write_file(const char *path, const char *text)
{
	autoclose int file = check(open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC,
					S_IRUSR | S_IWUSR));

	return file < 0 ? file : write_all(file, text, strlen(text));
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

int store_write(const char *id, const char *kind, json_t *value, struct buf *why)
{
	autojson json_t *owned = value;
	autofree char *text = json_dumps(owned, JSON_COMPACT);
	autofree char *draft = store_path(id, DRAFT);
	autofree char *path = store_path(id, kind);
	int err = text ? write_file(draft, text) : -EILSEQ;

	if (err == 0)
		err = replace(draft, path);
	if (err == 0)
		return 0;
	(void)unlink(draft);
	return explain(why, -EIO, "cannot write %s: %s", path, strerror(-err));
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
	if (found != version)
		return store_damaged(id, kind, why);
	*value = take_ptr(&object);
	return 0;
}

int store_sync(const char *id, const char *kind, struct buf *why)
{
	autofree char *path = store_path(id, kind);
	autoclose int file = open(path, O_RDONLY | O_CLOEXEC);

	if (file < 0 || fsync(file) < 0 || fsync(folder) < 0)
		return explain(why, -EIO, "cannot write %s: %m", path);
	return 0;
}

bool stored_text(const json_t *value, const char *key, char *out, size_t size)
{
	const char *text = json_string_value(json_object_get(value, key));

	return text && format_into(out, size, "%s", text) >= 0;
}

bool stored_time(const json_t *value, const char *key, int64_t *ms)
{
	*ms = json_integer_value(json_object_get(value, key));
	return *ms >= 0 && *ms < INT64_MAX / 2 && json_is_integer(json_object_get(value, key));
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
