#include "tools/runsbx/outfile.h"

#include <fcntl.h>
#include <stdio.h>

#include "tools/runsbx/message.h"
#include "tools/runsbx/options.h"
#include "tools/runsbx/paths.h"

#define OWNER_ONLY (S_IRUSR | S_IWUSR)

static int refuse(const struct outfile *file, int err, struct buf *why)
{
	return explain(why, err, "cannot write '%s': %s; %s", file->path, strerror(-err),
		       err == -ENOSPC || err == -EDQUOT
			       ? "make room there"
			       : "name a file that you can replace, in a folder that exists");
}

static void discard(struct outfile *file)
{
	if (file->temporary[0])
		unlinkat(file->folder, file->temporary, 0);
	file->temporary[0] = '\0';
	close_fd(&file->fd);
}

static int create(struct outfile *file)
{
	file->fd = dest_create(file->folder, file->confidential ? OWNER_ONLY : DEFFILEMODE,
			       file->temporary);
	return MIN(file->fd, 0);
}

static bool is_standard_output(const char *path)
{
	return streq(path, "-") || streq(path, "/dev/stdout");
}

/* What would make the rename fail, which cannot be tried out. */
static int check_replaceable(const struct outfile *file)
{
	struct statx old, folder;

	if (statx(file->folder, file->name, AT_SYMLINK_NOFOLLOW, STATX_UID, &old) < 0)
		return errno == ENOENT ? 0 : last_error();
	if (faccessat(file->folder, file->name, W_OK, AT_EACCESS) < 0 ||
	    statx(file->folder, "", AT_EMPTY_PATH, STATX_MODE | STATX_UID, &folder) < 0)
		return last_error();
	if (folder.stx_mode & S_ISVTX && geteuid() != 0 && geteuid() != old.stx_uid &&
	    geteuid() != folder.stx_uid)
		return -EPERM;
	return old.stx_attributes & STATX_ATTR_MOUNT_ROOT ? -EBUSY : 0;
}

static int open_folder(struct outfile *file, const char *absolute)
{
	autofree char *real = path_resolve(absolute);
	char *slash = strrchr(real, '/');

	file->name = xstrdup(slash + 1);
	slash[1] = '\0';
	file->folder = check(open(real, O_PATH | O_DIRECTORY | O_CLOEXEC));

	int err = file->folder < 0 ? file->folder : check_replaceable(file);
	if (err == 0)
		err = create(file);
	discard(file);
	return err;
}

int outfile_open(struct outfile *file, const char *path, struct buf *why)
{
	autofree char *absolute = NULL;
	struct stat st;
	int err;

	*file = (struct outfile){ .path = path, .fd = -1, .folder = -1 };
	if (is_standard_output(path))
		err = file->fd = check(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
	else if (path_make_absolute(path, "the archive", &absolute, why) < 0)
		return -EINVAL;
	else if (path[strlen(path) - 1] == '/')
		err = -EISDIR;
	else if (stat(absolute, &st) == 0 && !S_ISREG(st.st_mode))
		err = file->fd = check(open(absolute, O_WRONLY | O_NOCTTY | O_CLOEXEC));
	else
		err = open_folder(file, absolute);
	if (err < 0)
		return refuse(file, err, why);
	if (file->fd >= 0 && isatty(file->fd))
		return explain(why, -ENOTTY,
			       "an archive would garble the terminal; name a file, or redirect it");
	return 0;
}

int outfile_begin(struct outfile *file, struct buf *why)
{
	int err = file->name ? create(file) : 0;
	struct stat old;

	if (err < 0)
		return refuse(file, err, why);
	if (!file->name)
		return 0;
	/* As far as the file system and the user's rights allow. */
	if (file->confidential) {
		(void)fchmod(file->fd, OWNER_ONLY);
	} else if (fstatat(file->folder, file->name, &old, AT_SYMLINK_NOFOLLOW) == 0 &&
		   S_ISREG(old.st_mode)) {
		const bool same_group = fchown(file->fd, old.st_uid, old.st_gid) == 0;

		(void)fchmod(file->fd, old.st_mode & (same_group ? DEFFILEMODE : S_IRWXU));
	}
	return 0;
}

/* Pipes and the like have nothing to sync. */
static int sync_to_disk(int fd)
{
	return fsync(fd) < 0 && errno != EINVAL ? last_error() : 0;
}

int outfile_commit(struct outfile *file, struct buf *why)
{
	int err = sync_to_disk(file->fd);

	if (!file->name)
		return err < 0 ? refuse(file, err, why) : 0;
	if (err == 0)
		err = dest_finish(file->folder, take_fd(&file->fd), file->temporary);
	if (err == 0)
		err = check(renameat(file->folder, file->temporary, file->folder, file->name));
	if (err < 0)
		return refuse(file, err, why);
	file->temporary[0] = '\0';

	/* A folder that may not be read cannot be synced. */
	autoclose int folder = openat(file->folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	err = folder < 0 ? 0 : sync_to_disk(folder);
	return err < 0 ? refuse(file, err, why) : 0;
}

void outfile_close(struct outfile *file)
{
	discard(file);
	close_fd(&file->folder);
	free(take_ptr(&file->name));
}

int outputs_spare(const struct options *options, const char *const *kept, size_t count,
		  const char *what, struct buf *why)
{
	const struct {
		const char *flag, *path;
	} outputs[] = {
		{ "--report", options->report },
		{ "--trace", options->trace },
		{ "--export-tar", options->export_tar },
		{ "--sync-tar", options->sync_tar },
	};

	for (size_t i = 0; i < ARRAY_SIZE(outputs); i++) {
		for (size_t j = 0; j < count; j++) {
			if (path_would_overwrite(outputs[i].path, kept[j]))
				return explain(
					why, -EINVAL,
					"%s %s would overwrite %s; give it a file of its own",
					outputs[i].flag, outputs[i].path, what);
		}
	}
	return 0;
}
