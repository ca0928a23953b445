#include "tools/runsbx/dest.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/random.h>

#include "platform/buf.h"

#define FOLDER_FLAGS (O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

bool dest_path_is_valid(const char *path)
{
	for (;; path++) {
		const size_t length = strcspn(path, "/");

		if (length <= 2 && strspn(path, ".") == length)
			return false;
		path += length;
		if (!*path)
			return true;
	}
}

mode_t dest_permissions(mode_t mode)
{
	return mode & (S_ISDIR(mode) ? ACCESSPERMS | S_ISVTX : ACCESSPERMS);
}

static int enter(int dir, const char *name, bool create)
{
	int fd = check(openat(dir, name, O_PATH | FOLDER_FLAGS));

	if (fd != -ENOENT || !create)
		return fd;
	if (mkdirat(dir, name, ACCESSPERMS) < 0 && errno != EEXIST)
		return last_error();
	return check(openat(dir, name, O_PATH | FOLDER_FLAGS));
}

int dest_parent(int root, const char *path, bool create, const char **name)
{
	autoclose int dir = dest_path_is_valid(path) ? enter(root, ".", false) : -EINVAL;

	*name = path;
	for (const char *end; dir >= 0 && (end = strchr(*name, '/')); *name = end + 1) {
		char component[NAME_MAX + 1];
		int next = format_into(component, sizeof(component), "%.*s", (int)(end - *name),
				       *name);

		if (next >= 0)
			next = enter(dir, component, create);
		close(dir);
		dir = next;
	}
	return take_fd(&dir);
}

int dest_name_temporary(char temporary[DEST_TEMPORARY_SIZE])
{
	uint64_t random;

	if (getrandom(&random, sizeof(random), 0) < 0)
		return last_error();
	format_into(temporary, DEST_TEMPORARY_SIZE, DEST_TEMPORARY_PREFIX "%016lx", random);
	return 0;
}

int dest_create(int dir, mode_t mode, char temporary[DEST_TEMPORARY_SIZE])
{
	int fd = check(openat(dir, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, mode));

	temporary[0] = '\0';
	if (fd != -EOPNOTSUPP && fd != -EISDIR)
		return fd;
	fd = dest_name_temporary(temporary);
	if (fd == 0)
		fd = check(openat(dir, temporary, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode));
	if (fd < 0)
		temporary[0] = '\0';
	return fd;
}

int dest_finish(int dir, int fd, char temporary[DEST_TEMPORARY_SIZE])
{
	int err = 0;

	if (!temporary[0]) {
		autofree char *self = xasprintf("/proc/self/fd/%d", fd);

		err = dest_name_temporary(temporary);
		if (err == 0)
			err = check(linkat(AT_FDCWD, self, dir, temporary, AT_SYMLINK_FOLLOW));
		if (err < 0)
			temporary[0] = '\0';
	}
	/* Some file systems report a full disk only now. */
	return close(fd) < 0 && err == 0 ? last_error() : err;
}

static int stage_file(int dir, const struct dest_entry *entry, char temporary[DEST_TEMPORARY_SIZE])
{
	autoclose int fd = dest_create(dir, S_IRUSR | S_IWUSR, temporary);
	int err = fd < 0 ? fd : entry->fill(fd, entry->context);

	if (err == 0)
		err = check(fchmod(fd, dest_permissions(entry->mode)));
	return err < 0 ? err : dest_finish(dir, take_fd(&fd), temporary);
}

static int stage_link(int dir, const char *target, char temporary[DEST_TEMPORARY_SIZE])
{
	int err = dest_name_temporary(temporary);

	if (err == 0)
		err = check(symlinkat(target, dir, temporary));
	if (err < 0)
		temporary[0] = '\0';
	return err;
}

int dest_stage(int dir, const struct dest_entry *entry, char temporary[DEST_TEMPORARY_SIZE])
{
	const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, entry->mtime };

	if (!S_ISREG(entry->mode) && !S_ISLNK(entry->mode))
		return -EPERM;

	int err = S_ISREG(entry->mode) ? stage_file(dir, entry, temporary)
				       : stage_link(dir, entry->target, temporary);
	if (err == 0)
		err = check(utimensat(dir, temporary, times, AT_SYMLINK_NOFOLLOW));
	if (err < 0 && temporary[0])
		unlinkat(dir, temporary, 0);
	return err;
}

static int put_folder(int dir, const char *name, mode_t mode)
{
	if (mkdirat(dir, name, dest_permissions(mode) | S_IRWXU) == 0)
		return 0;
	if (errno != EEXIST)
		return last_error();

	autoclose int existing = enter(dir, name, false);
	return MIN(existing, 0);
}

int dest_put(int root, const char *path, const struct dest_entry *entry)
{
	char temporary[DEST_TEMPORARY_SIZE];
	const char *name;
	autoclose int dir = dest_parent(root, path, true, &name);

	if (dir < 0)
		return dir;
	if (S_ISDIR(entry->mode))
		return put_folder(dir, name, entry->mode);

	int err = dest_stage(dir, entry, temporary);
	if (err < 0)
		return err;
	err = check(renameat(dir, temporary, dir, name));
	if (err < 0)
		unlinkat(dir, temporary, 0);
	return err;
}

int dest_set_folder_mode(int root, const char *path, mode_t mode)
{
	const char *name;
	autoclose int parent = dest_parent(root, path, false, &name);
	autoclose int dir = parent < 0 ? parent : enter(parent, name, false);
	autofree char *self = xasprintf("/proc/self/fd/%d", dir);
	struct stat st;

	if (dir < 0)
		return dir;
	if (fstat(dir, &st) < 0)
		return last_error();
	return check(chmod(self, dest_permissions(mode) | (st.st_mode & S_ISGID)));
}

static int compare_names(const void *left, const void *right)
{
	return strcmp(*(char *const *)left, *(char *const *)right);
}

int dest_list(int dir, struct strlist *names)
{
	autoclose int fd = check(openat(dir, ".", O_RDONLY | FOLDER_FLAGS));
	_Alignas(struct dirent64) char entries[16384];
	ssize_t size;

	if (fd < 0)
		return fd;
	while ((size = check_long(getdents64(fd, entries, sizeof(entries)))) > 0) {
		for (ssize_t at = 0; at < size;) {
			const struct dirent64 *entry = (const void *)(entries + at);

			if (dest_path_is_valid(entry->d_name))
				strlist_add(names, xstrdup(entry->d_name));
			at += entry->d_reclen;
		}
	}
	if (names->count > 0)
		qsort(names->items, names->count, sizeof(char *), compare_names);
	return (int)size;
}

/* Fails with -ENOTEMPTY for a folder that holds something, and -EBUSY for a mount point. */
static int remove_one(int dir, const char *name)
{
	int err = check(unlinkat(dir, name, 0));

	if (err == -EISDIR)
		err = check(unlinkat(dir, name, AT_REMOVEDIR));
	return err == -ENOENT ? 0 : err;
}

/* Empties the folder at `path`, or else extends `path` to a folder in it that is not empty. */
static int clear_or_descend(int root, struct buf *path)
{
	const char *name;
	autoclose int dir = dest_parent(root, path->data, false, &name);
	autoclose int fd = dir < 0 ? dir : check(openat(dir, name, O_RDONLY | FOLDER_FLAGS));
	autolist struct strlist names = { 0 };

	if (fd < 0)
		return fd;
	if (faccessat(fd, ".", W_OK | X_OK, 0) < 0 && fchmod(fd, S_IRWXU) < 0)
		return last_error();

	int err = dest_list(fd, &names);
	for (size_t i = 0; i < names.count && err == 0; i++) {
		err = remove_one(fd, names.items[i]);
		if (err == -ENOTEMPTY)
			buf_printf(path, "/%s", names.items[i]);
	}
	return err;
}

/* It holds no descriptor for each level, so that no tree is too deep for it. */
int dest_remove_tree(int dir, const char *name)
{
	autobuf struct buf path = { 0 };
	int err = dest_path_is_valid(name) && !strchr(name, '/') ? remove_one(dir, name) : -EINVAL;

	if (err != -ENOTEMPTY)
		return err;
	buf_printf(&path, "%s", name);
	while ((err = clear_or_descend(dir, &path)) == 0 || err == -ENOTEMPTY) {
		const char *slash = strrchr(path.data, '/');

		if (!slash)
			return remove_one(dir, name);
		if (err == 0)
			buf_truncate(&path, (size_t)(slash - path.data));
	}
	return err;
}
