/* Describing a host tree, to show that a guest has not changed it. */
#include "test/e2e/harness.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

static void describe_bytes(struct buf *out, const char *label, const void *data, size_t size)
{
	buf_printf(out, " %s=%016llx", label, (unsigned long long)XXH64(data, size, 0));
}

static void describe_contents(struct buf *out, const char *path)
{
	autoclose int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	autobuf struct buf data = { 0 };

	if (fd < 0 || buf_read_all(&data, fd, 64 << 20) < 0)
		buf_printf(out, " unreadable");
	else
		describe_bytes(out, "contents", data.data, data.length);
}

static void describe_xattrs(struct buf *out, const char *path)
{
	char names[4096], value[4096];
	ssize_t length = llistxattr(path, names, sizeof(names));

	for (ssize_t at = 0; at < length; at += (ssize_t)strlen(names + at) + 1) {
		ssize_t size = lgetxattr(path, names + at, value, sizeof(value));

		describe_bytes(out, names + at, value, (size_t)MAX(size, 0));
	}
}

static void describe(struct buf *out, const char *path);

static void describe_children(struct buf *out, const char *folder)
{
	struct dirent **entries = NULL;
	int count = scandir(folder, &entries, NULL, alphasort);

	for (int i = 0; i < count; i++) {
		autofree struct dirent *entry = entries[i];

		if (!streq(entry->d_name, ".") && !streq(entry->d_name, ".."))
			describe(out, path_in(folder, entry->d_name));
	}
	free(entries);
}

static void describe(struct buf *out, const char *path)
{
	char target[PATH_MAX] = "";
	struct stat st;

	if (lstat(path, &st) < 0) {
		buf_printf(out, "%s: %m\n", path);
		return;
	}
	buf_printf(out, "%s inode=%lu mode=%o owner=%u:%u links=%lu size=%ld", path, st.st_ino,
		   st.st_mode, st.st_uid, st.st_gid, st.st_nlink, st.st_size);
	buf_printf(out, " mtime=%ld.%09ld ctime=%ld.%09ld", st.st_mtim.tv_sec, st.st_mtim.tv_nsec,
		   st.st_ctim.tv_sec, st.st_ctim.tv_nsec);
	if (S_ISREG(st.st_mode))
		describe_contents(out, path);
	if (S_ISLNK(st.st_mode) && readlink(path, target, sizeof(target) - 1) > 0)
		buf_printf(out, " target=%s", target);
	describe_xattrs(out, path);
	buf_printf(out, "\n");
	if (S_ISDIR(st.st_mode))
		describe_children(out, path);
}

const char *snapshot(const char *folder)
{
	struct buf out = { 0 };

	cr_assert(path_exists(folder), "%s is gone", folder);
	describe(&out, folder);
	return out.data;
}

void assert_same_lines(const char *expected, const char *actual, const char *what)
{
	size_t start = 0, at = 0;
	int line = 1;

	for (; expected[at] && expected[at] == actual[at]; at++) {
		if (expected[at] == '\n') {
			start = at + 1;
			line++;
		}
	}
	cr_assert(expected[at] == actual[at], "%s, at line %d\nexpected: %.*s\n  actual: %.*s",
		  what, line, (int)strcspn(expected + start, "\n"), expected + start,
		  (int)strcspn(actual + start, "\n"), actual + start);
}

void assert_unchanged(const char *folder, const char *earlier_snapshot)
{
	assert_same_lines(earlier_snapshot, snapshot(folder), "the host's tree has changed");
}
