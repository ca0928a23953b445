/* rename() and its flags. */
#include "test/guest/guest.h"

static int rename_with(const char *from, const char *to, unsigned flags)
{
	return (int)SYS(renameat2, AT_FDCWD, from, AT_FDCWD, to, flags);
}

FILE_TEST(rename, every_form)
{
	int dir = OPEN("dir", O_RDONLY), sub = OPEN("dir/sub", O_PATH);
	struct stat before = LSTAT("file");

	EXPECT_OK(SYS(rename, "file", "dir/one"));
	EXPECT_OK(SYS(renameat, dir, "one", sub, "two"));
	EXPECT_OK(SYS(renameat2, sub, "two", AT_FDCWD, "three", 0));
	EXPECT(!exists("file") && !exists("dir/one") && !exists("dir/sub/two"));
	EXPECT(same_file(LSTAT("three"), before));
	EXPECT_EQ(LSTAT("three").st_mtime, OLD_TIME);
	EXPECT_STREQ(contents("three"), FILE_TEXT);
}

FILE_TEST(rename, replaces)
{
	int replaced = OPEN("hard1", O_RDONLY);

	EXPECT_OK(rename("other", "hard1"));
	EXPECT_STREQ(contents("hard1"), OTHER_TEXT);
	EXPECT_STREQ(fd_contents(replaced), FILE_TEXT);
	EXPECT_EQ(FSTAT(replaced).st_nlink, 1);
	EXPECT_OK(unlink("hard1"));
	EXPECT(!exists("hard1"));
}

FILE_TEST(rename, takes_symlinks_as_they_are)
{
	EXPECT_OK(rename("dangling", "dirlink"));
	EXPECT_STREQ(link_target("dirlink"), "missing");
	EXPECT_OK(rename("other", "link"));
	EXPECT_STREQ(contents("file"), FILE_TEXT);
}

FILE_TEST(rename, onto_itself_does_nothing)
{
	EXPECT_OK(rename("file", "./file"));
	EXPECT_OK(rename("dir", "dir"));
	EXPECT_OK(rename("hard1", "hard2"));
	EXPECT(exists("file") && exists("dir/inner") && exists("hard1"));
	EXPECT_EQ(LSTAT("hard2").st_nlink, 2);
}

FILE_TEST(rename, folder_takes_its_contents)
{
	EXPECT_OK(rename("dir", "emptydir/moved"));
	EXPECT(!exists("dir"));
	EXPECT_STREQ(listing("emptydir/moved"), "inner sub up");
	EXPECT_STREQ(contents("emptydir/moved/sub/deep"), "deep");
	EXPECT(same_file(LSTAT("emptydir/moved/.."), LSTAT("emptydir")));
	EXPECT_OK(mkdir("dir", 0755));
	EXPECT_STREQ(listing("dir"), "");
	EXPECT_OK(rename("emptydir/moved", "dir"));
	EXPECT_STREQ(contents("dir/up"), FILE_TEXT);
}

FILE_TEST(rename, folder_takes_its_changes)
{
	EXPECT_OK(unlink("dir/inner"));
	put_file("dir/sub/made", "made", 0644);
	EXPECT_OK(rename("dir", "moved"));
	EXPECT_OK(rename("moved/sub", "sub"));
	EXPECT_STREQ(listing("moved"), "up");
	EXPECT_STREQ(listing("sub"), "deep made");
}

FILE_TEST(rename, holders_follow_a_folder)
{
	int top = OPEN(".", O_RDONLY), dir = OPEN("dir", O_RDONLY),
	    file = OPEN("dir/inner", O_RDONLY);
	const char *moved = absolute("moved");

	EXPECT_OK(chdir("dir/sub"));
	EXPECT_OK(renameat(top, "dir", top, "moved"));
	EXPECT_STREQ(absolute("deep"), xasprintf("%s/sub/deep", moved));
	EXPECT_STREQ(contents("deep"), "deep");
	EXPECT_OK(faccessat(dir, "inner", R_OK, 0));
	EXPECT_STREQ(link_target(fd_path(file)), xasprintf("%s/inner", moved));
}

FILE_TEST(rename, onto_an_emptied_folder)
{
	EXPECT_ERRNO(rename("emptydir", "dir/sub"), ENOTEMPTY);
	EXPECT_OK(unlink("dir/sub/deep"));
	EXPECT_OK(rename("emptydir", "dir/sub"));
	EXPECT_STREQ(listing("dir/sub"), "");
}

FILE_TEST(rename, errors)
{
	EXPECT_ERRNO(rename("missing", "made"), ENOENT);
	EXPECT_ERRNO(rename("file", "missing/made"), ENOENT);
	EXPECT_ERRNO(rename("file", "emptydir"), EISDIR);
	EXPECT_ERRNO(rename("dir", "file"), ENOTDIR);
	EXPECT_ERRNO(rename("dir", "dirlink"), ENOTDIR);
	EXPECT_ERRNO(rename("file/", "made"), ENOTDIR);
	EXPECT_ERRNO(rename("file", "made/"), ENOTDIR);
	EXPECT_ERRNO(rename("dir/.", "made"), EBUSY);
	EXPECT_ERRNO(rename("emptydir", "dir/sub/.."), EBUSY);
	EXPECT_ERRNO(rename("file", "/proc/made"), EXDEV);
	EXPECT_ERRNO(rename_with("file", "other", RENAME_EXCHANGE | RENAME_NOREPLACE), EINVAL);
	EXPECT_ERRNO(rename_with("file", "other", 1U << 20), EINVAL);
	EXPECT_OK(rename("dir/", "made/"));
}

FILE_TEST(rename, into_itself)
{
	EXPECT_ERRNO(rename("dir", "dir/made"), EINVAL);
	EXPECT_ERRNO(rename("dir", "sublink/made"), EINVAL);
	EXPECT_ERRNO(rename("dir/sub", "dir"), ENOTEMPTY);
	EXPECT_ERRNO(rename("dir/inner", "dir"), ENOTEMPTY);
	EXPECT_ERRNO(rename_with("dir", "dir/sub", RENAME_EXCHANGE), EINVAL);
	EXPECT_ERRNO(rename_with("dir/sub", "dir", RENAME_EXCHANGE), EINVAL);
}

FILE_TEST(rename, noreplace)
{
	EXPECT_ERRNO(rename_with("file", "other", RENAME_NOREPLACE), EEXIST);
	EXPECT_ERRNO(rename_with("file", "dangling", RENAME_NOREPLACE), EEXIST);
	EXPECT_ERRNO(rename_with("file", "file", RENAME_NOREPLACE), EEXIST);
	EXPECT_OK(unlink("other"));
	EXPECT_OK(rename_with("file", "other", RENAME_NOREPLACE));
	EXPECT_STREQ(contents("other"), FILE_TEXT);
}

FILE_TEST(rename, exchange)
{
	EXPECT_ERRNO(rename_with("file", "missing", RENAME_EXCHANGE), ENOENT);
	EXPECT_OK(rename_with("file", "other", RENAME_EXCHANGE));
	EXPECT_STREQ(contents("file"), OTHER_TEXT);
	EXPECT_STREQ(contents("other"), FILE_TEXT);
	EXPECT_OK(rename_with("file", "dir/sub", RENAME_EXCHANGE));
	EXPECT_STREQ(contents("file/deep"), "deep");
	EXPECT_STREQ(contents("dir/sub"), OTHER_TEXT);
	EXPECT(same_file(LSTAT("file/.."), LSTAT(".")));
}

FILE_TEST(rename, is_atomic_to_readers)
{
	pid_t child = EXPECT_OK(fork());

	for (int round = 0; round < 200; round++) {
		if (child == 0) {
			put_file("next", FILE_TEXT, 0644);
			EXPECT_OK(rename("next", "file"));
		} else {
			EXPECT_STREQ(contents("file"), FILE_TEXT);
		}
	}
	if (child != 0)
		EXPECT_EQ(exit_code(child), 0);
}
