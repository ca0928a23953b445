#include "test/guest/guest.h"

#include <ftw.h>
#include <sys/xattr.h>

static int make_old(const char *path, const struct stat *st, int type, struct FTW *where)
{
	const struct timespec old[2] = { { .tv_sec = OLD_TIME }, { .tv_sec = OLD_TIME } };

	return EXPECT_OK(utimensat(AT_FDCWD, path, old, AT_SYMLINK_NOFOLLOW));
}

static void mark_origin(const char *path)
{
	if (setxattr(path, "user.origin", "fixture", 7, 0) == 0)
		return;
	EXPECT_EQ(errno, EOPNOTSUPP);
	put_file("no-xattrs", "", 0644);
}

static void make_files(void)
{
	static char big[BIG_SIZE + 1];

	for (size_t i = 0; i < BIG_SIZE; i++)
		big[i] = big_byte(i);
	put_file("big", big, 0644);
	put_file("file", FILE_TEXT, 0644);
	put_file("other", OTHER_TEXT, 0644);
	put_file("empty", "", 0644);
	put_file("readonly", FILE_TEXT, 0444);
	put_file("hard1", FILE_TEXT, 0644);
	EXPECT_OK(link("hard1", "hard2"));
	put_file("script", "#!/bin/sh\necho script \"$@\"\n", 0755);
	copy_file(program_path("probe"), "exe", 0755);
}

static void make_folders(void)
{
	EXPECT_OK(mkdir("dir", 0755));
	EXPECT_OK(mkdir("dir/sub", 0755));
	EXPECT_OK(mkdir("emptydir", 0755));
	EXPECT_OK(mkdir("many", 0755));
	put_file("dir/inner", "inner", 0644);
	put_file("dir/sub/deep", "deep", 0644);
	for (int i = 0; i < MANY_COUNT; i++)
		put_file(xasprintf("many/%d", i), "", 0644);
}

static void make_symlinks(void)
{
	EXPECT_OK(symlink("file", "link"));
	EXPECT_OK(symlink(absolute("file"), "abslink"));
	EXPECT_OK(symlink("dir", "dirlink"));
	EXPECT_OK(symlink("dir/sub", "sublink"));
	EXPECT_OK(symlink("missing", "dangling"));
	EXPECT_OK(symlink("loop", "loop"));
	EXPECT_OK(symlink("../file", "dir/up"));
}

void fixture_make(void)
{
	EXPECT_STREQ(listing("."), "");
	make_files();
	make_folders();
	make_symlinks();
	mark_origin("file");
	mark_origin("dir");
	EXPECT_OK(nftw(".", make_old, 8, FTW_PHYS | FTW_DEPTH));
}
