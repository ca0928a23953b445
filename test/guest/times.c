/* Setting times, and which operations advance them. */
#include "test/guest/guest.h"

#include <sys/time.h>
#include <utime.h>

static void expect_times(const char *path, time_t atime, time_t mtime, long mtime_ns)
{
	struct stat st = LSTAT(path);

	EXPECT_EQ(st.st_atime, atime);
	EXPECT_EQ(st.st_mtime, mtime);
	EXPECT_EQ(st.st_mtim.tv_nsec, mtime_ns);
}

static int64_t nanoseconds(struct timespec time)
{
	return time.tv_sec * NS_PER_SEC + time.tv_nsec;
}

/* Whether `path` was modified since it was last made old. Makes it old again. */
static bool was_modified(const char *path)
{
	const struct timespec old[2] = { { .tv_sec = OLD_TIME }, { .tv_sec = OLD_TIME } };
	bool modified = LSTAT(path).st_mtime > OLD_TIME;

	EXPECT_OK(utimensat(AT_FDCWD, path, old, 0));
	return modified;
}

/* The file's ctime, returned only once any new stamp is bound to be later. */
static int64_t settled_ctime(const char *path)
{
	int64_t ctime = nanoseconds(LSTAT(path).st_ctim);

	while (nanoseconds(wall_clock()) <= ctime)
		usleep(1000);
	return ctime;
}

FILE_TEST(times, every_form)
{
	const struct timeval micro[2] = { { 3, 0 }, { 4, 5 } };
	const struct timespec nano[2] = { { 6, 0 }, { 7, 123456789 } };
	int dir = OPEN("dir", O_RDONLY);

	EXPECT_OK(SYS(utime, "file", &(struct utimbuf){ .actime = 1, .modtime = 2 }));
	expect_times("file", 1, 2, 0);
	EXPECT_OK(SYS(utimes, "link", micro));
	expect_times("file", 3, 4, 5000);
	EXPECT_OK(SYS(futimesat, dir, "inner", micro));
	expect_times("dir/inner", 3, 4, 5000);
	EXPECT_OK(SYS(utimensat, dir, "sub", nano, 0));
	expect_times("dir/sub", 6, 7, 123456789);
	EXPECT_OK(SYS(utimensat, OPEN("other", O_RDONLY), NULL, nano, 0));
	expect_times("other", 6, 7, 123456789);
	EXPECT_OK(SYS(utimensat, AT_FDCWD, "dangling", nano, AT_SYMLINK_NOFOLLOW));
	expect_times("dangling", 6, 7, 123456789);
}

FILE_TEST(times, now_and_omit)
{
	const struct timespec only_atime[2] = { { .tv_sec = 5 }, { .tv_nsec = UTIME_OMIT } };
	const struct timespec only_mtime[2] = { { .tv_nsec = UTIME_OMIT },
						{ .tv_nsec = UTIME_NOW } };
	time_t start = wall_clock().tv_sec;

	EXPECT_OK(utimensat(AT_FDCWD, "file", only_atime, 0));
	expect_times("file", 5, OLD_TIME, 0);
	EXPECT_OK(utimensat(AT_FDCWD, "file", only_mtime, 0));
	EXPECT(LSTAT("file").st_atime == 5 && LSTAT("file").st_mtime >= start);
	EXPECT_OK(SYS(utime, "other", NULL));
	EXPECT(LSTAT("other").st_atime >= start && LSTAT("other").st_mtime >= start);
}

GUEST_TEST(times, errors)
{
	const struct timespec nano[2] = { { .tv_nsec = NS_PER_SEC } };
	const struct timeval micro[2] = { { .tv_usec = 1000000 } };

	EXPECT_ERRNO(SYS(utimensat, AT_FDCWD, "file", nano, 0), EINVAL);
	EXPECT_ERRNO(SYS(utimes, "file", micro), EINVAL);
	EXPECT_ERRNO(SYS(utimensat, AT_FDCWD, "file", bad_address(), 0), EFAULT);
	EXPECT_ERRNO(SYS(utimensat, AT_FDCWD, "file", NULL, 0x40000000), EINVAL);
	EXPECT_ERRNO(SYS(utimensat, AT_FDCWD, "dangling", NULL, 0), ENOENT);
	EXPECT_ERRNO(SYS(utimensat, CLOSED_FD, NULL, NULL, 0), EBADF);
}

/* tar and cp -p do this. */
FILE_TEST(times, set_while_open_survives_the_close)
{
	const struct timespec times[2] = { { 1, 0 }, { 2, 3 } };
	int fd = OPEN("file", O_WRONLY);

	put_text(fd, "x");
	EXPECT_OK(futimens(fd, times));
	EXPECT_OK(close(fd));
	expect_times("file", 1, 2, 3);
}

FILE_TEST(times, changed_bytes_date_a_file)
{
	int fd = OPEN("file", O_RDWR);

	EXPECT_STREQ(fd_contents(fd), FILE_TEXT);
	EXPECT_OK(chmod("file", 0600));
	EXPECT(!was_modified("file"));
	put_text(fd, "x");
	EXPECT(was_modified("file"));
	EXPECT_OK(ftruncate(fd, 1));
	EXPECT(was_modified("file"));
	put_text(fd, "x");
	EXPECT_OK(close(fd));
	EXPECT(was_modified("file"));
	EXPECT_OK(truncate("file", 5));
	EXPECT(was_modified("file"));
	OPEN("empty", O_WRONLY | O_TRUNC);
	EXPECT(was_modified("empty"));
}

FILE_TEST(times, changed_names_date_a_folder)
{
	put_file("dir/inner", "changed", 0644);
	put_file("dir/sub/made", "", 0644);
	EXPECT(!was_modified("dir"));
	EXPECT(was_modified("dir/sub"));
	EXPECT_OK(unlink("dir/up"));
	EXPECT(was_modified("dir"));
	EXPECT_OK(mkdir("dir/made", 0755));
	EXPECT(was_modified("dir"));
	EXPECT_OK(rename("dir/inner", "emptydir/inner"));
	EXPECT(was_modified("dir") && was_modified("emptydir"));
}

#define EXPECT_CTIME_ADVANCES(path, call)                                      \
	do {                                                                   \
		int64_t before = settled_ctime(path);                          \
		EXPECT_OK(call);                                               \
		expect_equal(HERE("ctime after " #call),                       \
			     nanoseconds(LSTAT(path).st_ctim) > before, true); \
	} while (0)

FILE_TEST(times, any_change_advances_ctime)
{
	int fd = OPEN("file", O_WRONLY);

	EXPECT_CTIME_ADVANCES("file", chmod("file", 0600));
	EXPECT_CTIME_ADVANCES("file", write(fd, "x", 1));
	EXPECT_CTIME_ADVANCES("hard1", link("hard2", "hard3"));
	EXPECT_CTIME_ADVANCES("hard1", unlink("hard2"));
	EXPECT_CTIME_ADVANCES("other", chown("other", geteuid(), getegid()));
	EXPECT_CTIME_ADVANCES("dir", utimes("dir", NULL));
}

/* git takes a changed ctime for a changed file. */
FILE_TEST(times, opening_leaves_ctime)
{
	int64_t before = settled_ctime("file");
	int fd = OPEN("file", O_RDWR);

	EXPECT_EQ(nanoseconds(FSTAT(fd).st_ctim), before);
	EXPECT_OK(close(fd));
	EXPECT_EQ(nanoseconds(LSTAT("file").st_ctim), before);
}

/* make relies on this order. */
GUEST_TEST(times, later_work_is_never_dated_earlier)
{
	int fd = OPEN("file", O_WRONLY);

	for (int round = 0; round < 100; round++) {
		EXPECT_OK(utimes("other", NULL));
		put_text(fd, "x");
		EXPECT(nanoseconds(LSTAT("file").st_mtim) >= nanoseconds(LSTAT("other").st_mtim));
	}
}
