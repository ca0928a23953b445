#include <fcntl.h>
#include <stdio.h>

#include "tools/runsbx/changes.h"
#include "tools/runsbx/copy.h"
#include "tools/runsbx/dest.h"
#include "tools/runsbx/export.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/paths.h"

struct folder {
	char *path;
	struct timespec mtime;
	mode_t mode; /* 0 for one that was there, and keeps its own */
};

struct copy {
	struct change_source *source;
	struct buf *why;
	/* A change's path follows `prefix` in the folder `top`, which `top_path` names. */
	int top;
	char *top_path, *prefix;
	uint64_t size; /* of the present file */
	/* Of struct folder: finished last, since files change their times and need their write
	 * bits. */
	struct buf folders;
};

static void copy_free(struct copy *copy)
{
	const struct folder *folders = (const void *)copy->folders.data;

	for (size_t i = 0; i < copy->folders.length / sizeof(*folders); i++)
		free(folders[i].path);
	buf_free(&copy->folders);
	change_source_close(&copy->source);
	close_fd(&copy->top);
	free(copy->top_path);
	free(copy->prefix);
}

char *copy_name_of(const char *path)
{
	size_t end = strlen(path);

	while (end > 0 && path[end - 1] == '/')
		end--;

	const char *slash = memrchr(path, '/', end), *start = slash ? slash + 1 : path;
	char *name = xasprintf("%.*s", (int)(path + end - start), start);
	if (!dest_path_is_valid(name))
		name[0] = '\0';
	return name;
}

/* The user's own path is followed, and nothing below it. */
static int find_top(struct copy *copy, const char *guest_path, const char *host_path,
		    bool is_folder)
{
	autofree char *absolute = NULL;
	struct stat st;
	int err = path_make_absolute(host_path, "the destination", &absolute, copy->why);

	if (err < 0)
		return err;
	err = check(stat(absolute, &st));
	copy->top_path = path_resolve(absolute);
	if (err == 0 && S_ISDIR(st.st_mode)) {
		copy->prefix = copy_name_of(guest_path);
	} else {
		char *slash = strrchr(copy->top_path, '/');

		copy->prefix = xstrdup(slash + 1);
		slash[slash == copy->top_path] = '\0';
		if (err == 0 && !S_ISREG(st.st_mode))
			return explain(
				copy->why, -EINVAL,
				"cannot copy to '%s', which is neither a file nor a folder; "
				"use - for a tar on standard output, or runsbx exec with cat",
				host_path);
		if (err == -ENOENT && (is_folder || host_path[strlen(host_path) - 1] != '/'))
			err = 0;
	}
	if (err == 0)
		err = copy->top = check(open(copy->top_path, O_PATH | O_DIRECTORY | O_CLOEXEC));
	return err >= 0 ? 0
			: explain(copy->why, err, "cannot copy to '%s': %s; make the folder first",
				  host_path, strerror(-err));
}

static char *path_from_top(const struct copy *copy, const char *path)
{
	return *copy->prefix ? path_join(copy->prefix, path) : xstrdup(path);
}

static int fill(int fd, void *context)
{
	struct copy *copy = context;

	return changes_copy(copy->source, fd, copy->size, copy->why);
}

static int put_link(const struct copy *copy, const char *path, const struct change *change)
{
	autofree char *target = path_from_top(copy, change->target);
	char temporary[DEST_TEMPORARY_SIZE];
	const char *old_name, *name;
	autoclose int old_dir = dest_parent(copy->top, target, false, &old_name);
	autoclose int dir = old_dir < 0 ? old_dir : dest_parent(copy->top, path, false, &name);
	int err = dir < 0 ? dir : dest_name_temporary(temporary);

	if (err == 0)
		err = check(linkat(old_dir, old_name, dir, temporary, 0));
	if (err < 0)
		return err;
	err = check(renameat(dir, temporary, dir, name));
	/* It stays, too, if both names were already one file's. */
	unlinkat(dir, temporary, 0);
	return err;
}

static bool is_missing(const struct copy *copy, const char *path)
{
	const char *name;
	autoclose int dir = dest_parent(copy->top, path, false, &name);
	struct stat st;

	return dir < 0 || fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0;
}

static int put(struct copy *copy, const struct change *change)
{
	autofree char *path = path_from_top(copy, change->path);
	autofree char *shown = path_join(copy->top_path, path);
	const struct dest_entry entry = { change->mode, change->mtime, change->target, fill, copy };

	if (change->kind > CHANGE_LINK || (!*path && S_ISDIR(change->mode)))
		return 0;
	if (!S_ISREG(change->mode) && !S_ISDIR(change->mode) && !S_ISLNK(change->mode)) {
		autofree char *text =
			xasprintf("passed over '%s', a device, FIFO or socket", shown);

		complain(text);
		return 0;
	}

	const mode_t new_mode = S_ISDIR(change->mode) && is_missing(copy, path) ? change->mode : 0;
	copy->size = change->size;
	int err = change->kind == CHANGE_LINK ? put_link(copy, path, change)
					      : dest_put(copy->top, path, &entry);
	if (err < 0 && !copy->why->length)
		explain(copy->why, err, "cannot write '%s': %s; %s", shown, strerror(-err),
			err == -ENOSPC ? "make room there" : "choose another destination");
	if (err == 0 && S_ISDIR(change->mode))
		buf_append(&copy->folders,
			   &(struct folder){ take_ptr(&path), change->mtime, new_mode },
			   sizeof(struct folder));
	return err;
}

/* Where the folder is another user's, it keeps the present time. */
static void finish_folders(const struct copy *copy)
{
	const struct folder *folders = (const void *)copy->folders.data;

	for (size_t i = copy->folders.length / sizeof(*folders); i-- > 0;) {
		const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, folders[i].mtime };
		const char *name;
		autoclose int dir = dest_parent(copy->top, folders[i].path, false, &name);

		if (dir >= 0)
			(void)utimensat(dir, name, times, AT_SYMLINK_NOFOLLOW);
		if (folders[i].mode)
			(void)dest_set_folder_mode(copy->top, folders[i].path, folders[i].mode);
	}
}

int copy_out(int connection, const char *guest_path, const char *host_path, bool quiet,
	     struct buf *why)
{
	__attribute__((cleanup(copy_free))) struct copy copy = { .why = why, .top = -1 };
	struct change change;
	int err = export_open(connection, EXPORT_TREE, guest_path, why);

	if (err < 0)
		return err;
	copy.source = changes_from_sentry(err);
	copy.source->progress = progress_start(quiet ? -1 : STDERR_FILENO, "copying");
	while ((err = copy.source->next(copy.source, &change, why)) > 0) {
		err = copy.top < 0 ? find_top(&copy, guest_path, host_path, S_ISDIR(change.mode))
				   : 0;
		if (err == 0)
			err = put(&copy, &change);
		if (err < 0)
			return err;
	}
	finish_folders(&copy);
	if (err == 0 && copy.source->left_out)
		return explain(why, -EIO, "the copy lacks what is named above; all else is in '%s'",
			       host_path);
	return err;
}
