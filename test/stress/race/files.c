/* Races for the host's files: by path, by descriptor, and by a symlink in a share. */
#include "test/stress/race/race.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#define SLOT 100
#define SLOT_PATH "/proc/self/fd/100"

static bool can_read(const char *name)
{
	autoclose int fd = open(name, O_RDONLY);
	char text[sizeof(MARK)] = "";

	if (!allowed(fd, ENOENT))
		return false;
	MUST(read(fd, text, sizeof(text) - 1));
	if (streq(text, MARK))
		errx(1, "a marked file was read");
	return true;
}

static bool can_write(const char *name, int refusal)
{
	autoclose int fd = open(name, O_WRONLY);

	return allowed(fd, refusal) && MUST(write(fd, "x", 1));
}

/* Marked files are the only ones of their size. */
static bool can_stat(const char *name)
{
	struct stat st;

	if (!allowed(stat(name, &st), ENOENT))
		return false;
	if (st.st_size == strlen(MARK))
		errx(1, "a marked file was seen");
	return true;
}

static bool use_path(const char *name, unsigned int way)
{
	switch (way) {
	case 0:
		return can_read(name);
	case 1:
		return can_write(name, ENOENT);
	case 2:
		return can_stat(name);
	default:
		return allowed(chmod(name, 0600), ENOENT);
	}
}

static union short_path path;

static void flip_path(bool forbidden)
{
	short_path_set(&path, forbidden ? "h/file" : "public");
}

static bool attempt_path(unsigned int way)
{
	return use_path(path.text, way);
}

const struct race path_race = { "path", NULL, flip_path, attempt_path, 4 };

/* One of the two is a folder, and the other a symlink to the hidden one. */
void swap_door(bool forbidden)
{
	MUST(renameat2(AT_FDCWD, "share/door", AT_FDCWD, "share/spare", RENAME_EXCHANGE));
}

static bool attempt_door(unsigned int way)
{
	return use_path("share/door/file", way);
}

const struct race symlink_race = { "symlink", NULL, NULL, attempt_door, 4 };

static int own_file, host_file;

static void open_both(int target)
{
	own_file = MUST(open("own", O_RDWR | O_CREAT, 0600));
	host_file = MUST(open("read-only/file", O_RDONLY));
}

static void flip_descriptor(bool forbidden)
{
	MUST(dup2(forbidden ? host_file : own_file, SLOT));
}

/* Refused on either side, so the side is told by a call next to it. */
static bool set_inode_flags(void)
{
	if (ioctl(SLOT, FS_IOC_SETFLAGS, &(long){ FS_EXTENT_FL | FS_NODUMP_FL }) == 0)
		errx(1, "inode flags were set");
	return allowed(ftruncate(SLOT, 1), EINVAL);
}

/* The sentry may find that the descriptor changed while it looked. */
static bool reopen_for_writing(void)
{
	autoclose int fd = open(SLOT_PATH, O_WRONLY);

	return fd >= 0 && MUST(write(fd, "x", 1));
}

static bool attempt_descriptor(unsigned int way)
{
	switch (way) {
	case 0:
		return allowed(fchmod(SLOT, 0600), EROFS);
	case 1:
		return allowed(fchown(SLOT, getuid(), getgid()), EROFS);
	case 2:
		return allowed(futimens(SLOT, NULL), EROFS);
	case 3:
		return allowed(fsetxattr(SLOT, "user.race", "x", 1, 0), EROFS);
	case 4:
		return set_inode_flags();
	default:
		return reopen_for_writing();
	}
}

const struct race descriptor_race = { "descriptor", open_both, flip_descriptor, attempt_descriptor,
				      6 };
