/* Making and removing names: hard links, symlinks and unlink(). */
#include "test/guest/guest.h"

FILE_TEST(link, every_form)
{
	int dir = OPEN("dir", O_RDONLY), sub = OPEN("dir/sub", O_PATH);

	EXPECT_OK(SYS(link, "file", "second"));
	EXPECT_OK(SYS(linkat, dir, "../file", sub, "third", 0));
	EXPECT_EQ(LSTAT("file").st_nlink, 3);
	EXPECT(same_file(LSTAT("second"), LSTAT("dir/sub/third")));
	EXPECT_OK(SYS(unlink, "file"));
	EXPECT_OK(SYS(unlinkat, sub, "third", 0));
	EXPECT_EQ(LSTAT("second").st_nlink, 1);
	EXPECT_STREQ(contents("second"), FILE_TEXT);
}

FILE_TEST(link, errors)
{
	EXPECT_ERRNO(link("file", "other"), EEXIST);
	EXPECT_ERRNO(link("file", "dangling"), EEXIST);
	EXPECT_ERRNO(link("file", "."), EEXIST);
	EXPECT_ERRNO(link("missing", "made"), ENOENT);
	EXPECT_ERRNO(link("file", "missing/made"), ENOENT);
	EXPECT_ERRNO(link("dir", "made"), EPERM);
	EXPECT_ERRNO(link("/proc/self/stat", "made"), EXDEV);
	EXPECT_ERRNO(linkat(AT_FDCWD, "file", AT_FDCWD, "made", AT_SYMLINK_NOFOLLOW), EINVAL);
}

FILE_TEST(link, follows_only_when_asked)
{
	EXPECT_OK(link("link", "plain"));
	EXPECT(same_file(LSTAT("plain"), LSTAT("link")));
	EXPECT_OK(linkat(AT_FDCWD, "link", AT_FDCWD, "followed", AT_SYMLINK_FOLLOW));
	EXPECT(same_file(LSTAT("followed"), LSTAT("file")));
}

FILE_TEST(link, by_descriptor, .needs_root = true)
{
	EXPECT_OK(linkat(OPEN("file", O_RDONLY), "", AT_FDCWD, "made", AT_EMPTY_PATH));
	EXPECT(same_file(LSTAT("made"), LSTAT("file")));
}

/* The second name is first looked up only after the change. */
FILE_TEST(link, names_share_changes)
{
	put_text(OPEN("hard1", O_WRONLY | O_APPEND), "more");
	EXPECT_OK(chmod("hard1", 0600));
	EXPECT_OK(link("hard1", "hard3"));
	EXPECT_STREQ(contents("hard2"), FILE_TEXT "more");
	EXPECT_EQ(PERMISSIONS("hard2"), 0600);
	EXPECT_EQ(LSTAT("hard2").st_nlink, 3);
	EXPECT(same_file(LSTAT("hard2"), LSTAT("hard3")));
}

FILE_TEST(link, changes_outlive_the_name_they_came_by)
{
	put_file("hard1", "changed", 0644);
	EXPECT_OK(unlink("hard1"));
	EXPECT_STREQ(contents("hard2"), "changed");
	EXPECT_EQ(LSTAT("hard2").st_nlink, 1);
}

FILE_TEST(link, symlinks)
{
	int dir = OPEN("dir", O_RDONLY);
	char target[8] = "-------";

	EXPECT_OK(SYS(symlink, "any//thing/../", "made"));
	EXPECT_STREQ(link_target("made"), "any//thing/../");
	EXPECT_OK(SYS(symlinkat, "inner", dir, "made"));
	EXPECT_STREQ(contents("dir/made"), "inner");
	EXPECT_EQ(SYS(readlink, "link", target, 2L), 2);
	EXPECT_STREQ(target, "fi-----");
	EXPECT_EQ(SYS(readlinkat, dir, "made", target, 7L), 5);
	EXPECT_STREQ(target, "inner--");
}

FILE_TEST(link, symlink_errors)
{
	char target[8];

	EXPECT_ERRNO(symlink("x", "file"), EEXIST);
	EXPECT_ERRNO(symlink("x", "dangling"), EEXIST);
	EXPECT_ERRNO(symlink("", "made"), ENOENT);
	EXPECT_ERRNO(symlink("x", ""), ENOENT);
	EXPECT_ERRNO(SYS(readlink, "link", target, 0L), EINVAL);
	EXPECT_STREQ(link_target("file"), "EINVAL");
	EXPECT_STREQ(link_target("missing"), "ENOENT");
}

FILE_TEST(link, replaced_symlink_leads_elsewhere)
{
	EXPECT_STREQ(contents("dirlink/inner"), "inner");
	EXPECT_OK(unlink("dirlink"));
	EXPECT_OK(symlink("dir/sub", "dirlink"));
	EXPECT_STREQ(contents("dirlink/inner"), "ENOENT");
	EXPECT_STREQ(contents("dirlink/deep"), "deep");
	EXPECT_STREQ(contents("dir/inner"), "inner");
}

FILE_TEST(link, unlink_errors)
{
	EXPECT_ERRNO(unlink("missing"), ENOENT);
	EXPECT_ERRNO(unlink("emptydir"), EISDIR);
	EXPECT_ERRNO(unlink("."), EISDIR);
	EXPECT_ERRNO(unlinkat(AT_FDCWD, "file", AT_REMOVEDIR), ENOTDIR);
	EXPECT_ERRNO(unlinkat(AT_FDCWD, "file", AT_SYMLINK_NOFOLLOW), EINVAL);
	EXPECT_OK(unlink("file"));
	EXPECT_ERRNO(unlink("file"), ENOENT);
}

FILE_TEST(link, name_can_be_reused)
{
	int old = OPEN("file", O_RDONLY);

	EXPECT_OK(unlink("file"));
	EXPECT_STREQ(contents("link"), "ENOENT");
	EXPECT_STREQ(fd_contents(OPEN("file", O_RDWR | O_CREAT | O_EXCL)), "");
	EXPECT(!same_file(LSTAT("file"), FSTAT(old)));
	EXPECT_OK(unlink("file"));
	EXPECT(!exists("file"));
	EXPECT_OK(mkdir("file", 0755));
	EXPECT_STREQ(listing("file"), "");
	EXPECT_STREQ(fd_contents(old), FILE_TEXT);
}

FILE_TEST(link, unlinked_file_stays_usable)
{
	int fd = OPEN("file", O_RDWR | O_APPEND);
	const char *was = absolute("file");

	EXPECT_OK(unlink("file"));
	put_text(fd, "more");
	EXPECT_OK(fchmod(fd, 0600));
	EXPECT_EQ(FSTAT(fd).st_nlink, 0);
	EXPECT_EQ(FSTAT(fd).st_size, 14);
	EXPECT_EQ(FSTAT(fd).st_mode, S_IFREG | 0600);
	EXPECT_STREQ(contents(fd_path(fd)), FILE_TEXT "more");
	EXPECT_STREQ(link_target(fd_path(fd)), xasprintf("%s (deleted)", was));
	EXPECT_ERRNO(linkat(AT_FDCWD, fd_path(fd), AT_FDCWD, "back", AT_SYMLINK_FOLLOW), ENOENT);
}

FILE_TEST(link, unlinked_file_outlives_its_opener)
{
	int fd = OPEN("file", O_RDONLY);
	struct stat before = FSTAT(fd);
	struct event closed = event_new();

	EXPECT_OK(unlink("file"));
	pid_t child = EXPECT_OK(fork());
	if (child == 0) {
		event_wait(closed);
		EXPECT(same_file(FSTAT(fd), before));
		EXPECT_EQ(FSTAT(fd).st_nlink, 0);
		EXPECT_STREQ(fd_contents(fd), FILE_TEXT);
		_exit(0);
	}
	EXPECT_OK(close(fd));
	/* Gives the file system cause to reclaim what it thinks unused. */
	for (int i = 0; i < 200; i++) {
		put_file("churn", "x", 0644);
		EXPECT_OK(unlink("churn"));
	}
	event_post(closed);
	EXPECT_EQ(exit_code(child), 0);
}
