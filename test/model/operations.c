/* The model's operations. Each prints the arguments that it drew, its call and the outcome. */
#include "test/model/model.h"

#include <dirent.h>
#include <sys/mman.h>

#define SLOTS 6

/* Descriptors held across operations. */
static struct slot {
	int fd;
	bool writable;
} slots[SLOTS] = { [0 ... SLOTS - 1] = { .fd = -1 } };

static bool one_in(unsigned count)
{
	return roll(count) == 0;
}

static int draw_number(const char *label, int value)
{
	printf(" %s=%#o", label, value);
	return value;
}

static struct slot *draw_slot(void)
{
	return &slots[draw_number("slot", (int)roll(SLOTS))];
}

/* Mostly open to their owner, or an unprivileged run would soon lock itself out. */
static mode_t draw_mode(void)
{
	static const int modes[] = { 0755, 0755, 0755, 0700, 0777, 01777,
				     0750, 0711, 0644, 0555, 0333, 0 };

	return (mode_t)draw_number("mode", PICK(modes));
}

struct place {
	int dir;
	const char *path;
};

enum wish {
	TAKEN,
	VACANT
};

static bool fits(int dir, const char *path, enum wish wish)
{
	const char *slash = strrchr(path, '/');
	autofree char *parent = xasprintf("%.*s.", slash ? (int)(slash + 1 - path) : 0, path);
	struct stat st;

	if (fstatat(dir, path, &st, AT_SYMLINK_NOFOLLOW) == 0)
		return wish == TAKEN;
	return wish == VACANT && fstatat(dir, parent, &st, 0) == 0;
}

/* A blind draw nearly always ends in ENOENT or ENOTDIR, so most get some more tries. */
static const char *draw_path(int dir, enum wish wish)
{
	static const char *const endings[] = { "/", "/", "/.", "/..", "/../a", "//b", "/./c" };
	const char *path = draw_names();

	for (int tries = one_in(5) ? 0 : 20; tries > 0 && !fits(dir, path, wish); tries--)
		path = draw_names();
	if (one_in(12))
		path = xasprintf("%s%s", path, PICK(endings));
	printf(" %s", path);
	return path;
}

static struct place draw_place(enum wish wish)
{
	int dir = one_in(8) ? draw_slot()->fd : AT_FDCWD;

	return (struct place){ dir, draw_path(dir, wish) };
}

static int draw_nofollow(void)
{
	return draw_number("flags", one_in(2) ? AT_SYMLINK_NOFOLLOW : 0);
}

static int draw_open_flags(void)
{
	static const int choices[] = {
		O_RDONLY,
		O_RDONLY,
		O_RDONLY | O_DIRECTORY,
		O_RDONLY | O_NOFOLLOW,
		O_PATH,
		O_PATH | O_NOFOLLOW,
		O_RDWR,
		O_RDWR | O_APPEND,
		O_RDWR | O_CREAT,
		O_RDWR | O_CREAT | O_EXCL,
		O_WRONLY | O_CREAT | O_TRUNC,
	};

	return draw_number("flags", PICK(choices));
}

static void do_open(void)
{
	int flags = draw_open_flags();
	struct place at = draw_place((flags & O_CREAT) && one_in(2) ? VACANT : TAKEN);
	mode_t mode = draw_mode();
	struct slot *slot = draw_slot();
	int fd = (int)TRY(openat(at.dir, at.path, flags, mode));

	if (fd < 0)
		return;
	close_fd(&slot->fd);
	*slot = (struct slot){ .fd = fd, .writable = (flags & O_ACCMODE) != O_RDONLY };
}

static void do_close(void)
{
	struct slot *slot = draw_slot();

	TRY(close(take_fd(&slot->fd)));
}

static void do_write(void)
{
	int fd = draw_slot()->fd;
	const char *text = xasprintf("<%u>", roll(1000000));
	off_t offset = draw_number("offset", (int)roll(MAX_OFFSET));

	if (one_in(2))
		TRY(write(fd, text, strlen(text)));
	else
		TRY(pwrite(fd, text, strlen(text), offset));
}

static void do_read_held(void)
{
	const struct slot *slot = draw_slot();

	if (slot->writable)
		print_contents(slot->fd);
}

static void do_read(void)
{
	struct place at = draw_place(TAKEN);
	autoclose int fd = (int)TRY(openat(at.dir, at.path, O_RDONLY));
	struct stat st;

	if (fd >= 0 && fstat(fd, &st) == 0 && S_ISREG(st.st_mode))
		print_contents(fd);
}

/* File systems disagree on whether a mapped write or a vain truncation dates a file. */
static void settle_time(int fd)
{
	TRY(futimens(fd, NULL));
}

static void do_write_mapped(void)
{
	const struct slot *slot = draw_slot();
	char byte = (char)('A' + roll(26));
	struct stat st;

	if (!slot->writable || fstat(slot->fd, &st) < 0 || st.st_size == 0)
		return;
	char *map = mmap(NULL, 1, PROT_WRITE, MAP_SHARED, slot->fd, 0);
	if (report("mmap", (long)map) < 0)
		return;
	map[0] = byte;
	munmap(map, 1);
	settle_time(slot->fd);
}

static void do_truncate(void)
{
	off_t size = draw_number("size", one_in(3) ? 0 : (int)roll(MAX_OFFSET));
	const char *path = draw_path(AT_FDCWD, TAKEN);

	if (TRY(truncate(path, size)) == 0)
		TRY(utimensat(AT_FDCWD, path, NULL, 0));
}

static void do_ftruncate(void)
{
	off_t size = draw_number("size", (int)roll(MAX_OFFSET));
	int fd = draw_slot()->fd;

	if (TRY(ftruncate(fd, size)) == 0)
		settle_time(fd);
}

static void do_mkdir(void)
{
	struct place at = draw_place(VACANT);
	mode_t mode = draw_mode();

	TRY(mkdirat(at.dir, at.path, mode));
}

static void do_unlink(void)
{
	struct place at = draw_place(TAKEN);

	if (one_in(2))
		TRY(unlinkat(at.dir, at.path, 0));
	else
		TRY(unlinkat(at.dir, at.path, AT_REMOVEDIR));
}

static bool ends_in_slash(const char *path)
{
	return path[0] && path[strlen(path) - 1] == '/';
}

static void do_rename(void)
{
	static const int choices[] = { 0, 0, 0, RENAME_NOREPLACE, RENAME_EXCHANGE };
	struct place from = draw_place(TAKEN);
	struct place to = draw_place(one_in(2) ? VACANT : TAKEN);
	int flags = draw_number("flags", PICK(choices));

	int result = renameat2(from.dir, from.path, to.dir, to.path, flags);

	/* Kernels differ in which they check first: a trailing slash, or a move into itself. */
	if (result < 0 && (errno == ENOTEMPTY || errno == EINVAL) &&
	    (ends_in_slash(from.path) || ends_in_slash(to.path)))
		errno = ENOTDIR;
	report("renameat2(from, to, flags)", result);
}

static void do_link(void)
{
	struct place from = draw_place(TAKEN);
	struct place to = draw_place(VACANT);
	int flags = draw_number("flags", one_in(2) ? AT_SYMLINK_FOLLOW : 0);

	TRY(linkat(from.dir, from.path, to.dir, to.path, flags));
}

static void do_symlink(void)
{
	const char *target = draw_names();

	printf(" target=%s", target);
	struct place at = draw_place(VACANT);
	TRY(symlinkat(target, at.dir, at.path));
}

static void do_readlink(void)
{
	struct place at = draw_place(TAKEN);
	char target[64] = "";

	if (TRY(readlinkat(at.dir, at.path, target, sizeof(target) - 1)) > 0)
		printf(" %s", target);
}

static void do_stat(void)
{
	struct place at = draw_place(TAKEN);
	int flags = draw_nofollow();
	struct stat st;

	if (TRY(fstatat(at.dir, at.path, &st, flags)) == 0)
		print_stat(&st);
}

static void do_fstat(void)
{
	int fd = draw_slot()->fd;
	struct stat st;

	if (TRY(fstat(fd, &st)) == 0)
		print_stat(&st);
}

static void do_access(void)
{
	struct place at = draw_place(TAKEN);
	int wanted = draw_number("wanted", (int)roll(8));

	TRY(faccessat(at.dir, at.path, wanted, 0));
}

static void do_chmod(void)
{
	mode_t mode = draw_mode();

	if (one_in(3)) {
		int fd = draw_slot()->fd;

		TRY(fchmod(fd, mode));
	} else {
		struct place at = draw_place(TAKEN);

		TRY(fchmodat(at.dir, at.path, mode, 0));
	}
}

static void do_chown(void)
{
	struct place at = draw_place(TAKEN);
	int flags = draw_nofollow();
	uid_t id = (uid_t)draw_number("id", 04000 + (int)roll(3));

	TRY(fchownat(at.dir, at.path, id, id, flags));
}

static void do_set_times(void)
{
	struct place at = draw_place(TAKEN);
	int flags = draw_nofollow();
	const struct timespec times[2] = { { .tv_nsec = UTIME_OMIT },
					   { .tv_sec = OLD_TIME + roll(1000) } };

	TRY(utimensat(at.dir, at.path, times, flags));
}

static void do_xattr(void)
{
	const char *path = draw_path(AT_FDCWD, TAKEN);
	const char *name = PICK(xattr_names);
	int flags = draw_number("flags", (int)roll(3));
	char value[8] = { (char)('a' + roll(26)) };

	if (!has_xattrs)
		return;
	printf(" %s", name);
	if (one_in(2))
		TRY(setxattr(path, name, value, 1, flags));
	else if (one_in(3))
		TRY(removexattr(path, name));
	else if (TRY(getxattr(path, name, value, sizeof(value) - 1)) >= 0)
		printf(" %s", value);
}

static void do_list(void)
{
	struct place at = draw_place(TAKEN);
	struct dirent **entries;
	long count = TRY(scandirat(at.dir, at.path, &entries, NULL, alphasort));

	for (long i = 0; i < count; i++)
		printf(" %s:%d", entries[i]->d_name, entries[i]->d_type);
}

/* An operation that is listed more often is drawn more often. */
static void (*const operations[])(void) = {
	do_open,    do_open,     do_open,      do_open,         do_close,    do_write,
	do_write,   do_read,     do_read_held, do_write_mapped, do_truncate, do_ftruncate,
	do_open,    do_mkdir,    do_mkdir,     do_unlink,       do_unlink,   do_unlink,
	do_unlink,  do_rename,   do_rename,    do_rename,       do_rename,   do_link,
	do_symlink, do_readlink, do_stat,      do_stat,         do_fstat,    do_access,
	do_chmod,   do_chown,    do_set_times, do_xattr,        do_xattr,    do_list,
};

void apply_random_operation(void)
{
	PICK(operations)();
}
