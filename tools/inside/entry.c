#include "tools/inside/entry.h"

#include <dirent.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "tools/inside/reply.h"
#include "tools/inside/user.h"
#include "tools/runsbx/paths.h"

char *resolve_path(const char *typed)
{
	const bool from_home = typed[0] == '~' && (!typed[1] || typed[1] == '/');

	if (typed[0] == '/')
		return path_normalise(typed);

	autofree char *start = from_home ? xstrdup(user_home()) : getcwd(NULL, 0);
	if (!start)
		fail(last_error(), "find", "the working folder");

	autofree char *joined = xasprintf("%s/%s", start, typed + from_home);
	return path_normalise(joined);
}

void make_parents(const char *path)
{
	autofree char *copy = xstrdup(path);
	struct stat st;

	for (char *slash = copy; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		if (stat(copy, &st) < 0 && mkdir(copy, ACCESSPERMS) < 0 && errno != EEXIST)
			fail(last_error(), "make the folder", copy);
	}
}

void list_metadata(const char *path, struct buf *names)
{
	static char all[XATTR_LIST_MAX];
	const ssize_t size = listxattr(path, all, sizeof(all));

	for (struct reader list = reader_of(all, (size_t)MAX(size, 0));
	     list.left && !list.failed;) {
		const char *name = reader_string(&list);

		if (skip_prefix(name, METADATA_PREFIX))
			buf_put_string(names, name);
	}
}

static void put_metadata(struct buf *out, const char *path)
{
	static char value[WIRE_MAX_METADATA];
	const size_t start = out->length;
	autobuf struct buf names = { 0 };

	list_metadata(path, &names);
	for (struct reader list = reader_of(names.data, names.length); list.left > 0;) {
		const char *name = reader_string(&list);
		const ssize_t size = getxattr(path, name, value, sizeof(value));

		if (size < 0 ||
		    out->length - start + strlen(name) + (size_t)size > WIRE_MAX_METADATA)
			continue;
		buf_printf(out, "%s=%.*s", skip_prefix(name, METADATA_PREFIX), (int)size, value);
		buf_append(out, "", 1);
	}
}

/* Where a link leads in the end; or, if that is nowhere, what it says. */
static void put_target(struct buf *out, const char *path, const struct stat *own)
{
	char target[PATH_MAX] = "";
	struct stat st = { 0 };

	if (S_ISLNK(own->st_mode) && (stat(path, &st) < 0 || !realpath(path, target))) {
		const ssize_t length = readlink(path, target, sizeof(target) - 1);

		target[MAX(length, 0)] = '\0';
	}
	buf_put_string(out, target);
	buf_put_u32(out, st.st_mode);
}

int put_entry_fields(struct buf *out, const char *path)
{
	struct stat st;

	if (lstat(path, &st) < 0)
		return last_error();

	/* First, since these may end the program. */
	const char *owner = user_name(st.st_uid), *group = group_name(st.st_gid);
	buf_put_string(out, path);
	buf_put_u32(out, st.st_mode);
	buf_put_u64(out, (uint64_t)st.st_size);
	buf_put_u64(out, (uint64_t)st.st_mtim.tv_sec);
	buf_put_u32(out, (uint32_t)st.st_mtim.tv_nsec);
	buf_put_string(out, owner);
	buf_put_string(out, group);
	put_target(out, path, &st);
	put_metadata(out, path);
	return 0;
}

void reply_entry(const char *path)
{
	const size_t start = wire_begin(&reply, WIRE_ENTRY);
	const int err = put_entry_fields(&reply, path);

	if (err < 0)
		fail(err, "find", path);
	wire_end(&reply, start);
	reply_flush();
}

static int is_listed(const struct dirent *entry)
{
	return !streq(entry->d_name, ".") && !streq(entry->d_name, "..");
}

static bool is_folder(const struct dirent *entry, const char *path)
{
	struct stat st;

	if (entry->d_type != DT_UNKNOWN)
		return entry->d_type == DT_DIR;
	return lstat(path, &st) == 0 && S_ISDIR(st.st_mode);
}

/* NOLINTNEXTLINE(misc-no-recursion): PATH_MAX bounds the depth. */
int walk_folder(const char *path, uint32_t depth, void (*visit)(const char *path, bool is_folder))
{
	autofree struct dirent **entries = NULL;
	const int count = check(scandir(path, &entries, is_listed, alphasort));

	for (int i = 0; i < count; i++) {
		autofree struct dirent *entry = entries[i];
		autofree char *child = path_join(path, entry->d_name);
		const bool folder = is_folder(entry, child);

		visit(child, folder);
		if (folder && depth > 1)
			(void)walk_folder(child, depth - 1, visit);
	}
	return MIN(count, 0);
}
