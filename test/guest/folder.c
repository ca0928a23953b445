/* Making, removing and entering folders. */
#include "test/guest/guest.h"

#include <sys/uio.h>

FILE_TEST(folder, every_form)
{
	int dir = OPEN("dir", O_RDONLY);

	EXPECT_OK(SYS(mkdir, "made", 0777));
	EXPECT_OK(SYS(mkdirat, dir, "made", 07700));
	EXPECT_EQ(LSTAT("made").st_mode, S_IFDIR | 0755);
	EXPECT_EQ(LSTAT("dir/made").st_mode, S_IFDIR | 01700);
	EXPECT_OK(SYS(rmdir, "emptydir"));
	EXPECT_OK(SYS(unlinkat, dir, "made", AT_REMOVEDIR));
	EXPECT(!exists("emptydir") && !exists("dir/made"));
}

FILE_TEST(folder, errors)
{
	EXPECT_ERRNO(mkdir("dir", 0755), EEXIST);
	EXPECT_ERRNO(mkdir("file", 0755), EEXIST);
	EXPECT_ERRNO(mkdir("dangling", 0755), EEXIST);
	EXPECT_ERRNO(mkdir("dir/..", 0755), EEXIST);
	EXPECT_ERRNO(mkdir("/", 0755), EEXIST);
	EXPECT_ERRNO(mkdir("missing/x", 0755), ENOENT);
	EXPECT_ERRNO(mkdir("file/x", 0755), ENOTDIR);
	EXPECT_ERRNO(rmdir("dir"), ENOTEMPTY);
	EXPECT_ERRNO(rmdir("emptydir/."), EINVAL);
	EXPECT_ERRNO(rmdir("dir/sub/.."), ENOTEMPTY);
	EXPECT_ERRNO(rmdir("dirlink"), ENOTDIR);
	EXPECT_ERRNO(rmdir("missing"), ENOENT);
}

FILE_TEST(folder, made_again_is_empty)
{
	EXPECT_OK(unlink("dir/sub/deep"));
	EXPECT_OK(rmdir("dir/sub"));
	EXPECT_OK(unlink("dir/inner"));
	EXPECT_ERRNO(rmdir("dir"), ENOTEMPTY);
	EXPECT_OK(unlink("dir/up"));
	EXPECT_OK(rmdir("dir"));
	EXPECT_OK(mkdir("dir", 0755));
	EXPECT_STREQ(listing("dir"), "");
	EXPECT_OK(mkdir("dir/sub", 0755));
	EXPECT(!exists("dir/sub/deep"));
}

FILE_TEST(folder, links_count_subfolders)
{
	if (LSTAT("emptydir").st_nlink == 1)
		SKIP("this file system does not count a folder's links");
	EXPECT_EQ(LSTAT("dir").st_nlink, 3);
	EXPECT_OK(mkdir("dir/made", 0755));
	EXPECT_EQ(LSTAT("dir/made").st_nlink, 2);
	EXPECT_EQ(LSTAT("dir").st_nlink, 4);
	EXPECT_OK(rename("dir/sub", "emptydir/sub"));
	EXPECT_OK(rmdir("dir/made"));
	EXPECT_EQ(LSTAT("dir").st_nlink, 2);
	EXPECT_EQ(LSTAT("emptydir").st_nlink, 3);
}

FILE_TEST(folder, has_no_data)
{
	int dir = OPEN("dir", O_RDONLY);
	char byte;

	EXPECT_ERRNO(write(dir, "x", 1), EBADF);
	EXPECT_ERRNO(ftruncate(dir, 0), EINVAL);
	EXPECT_OK(fsync(dir));
	EXPECT_ERRNO(read(dir, &byte, 1), EISDIR);
	EXPECT_ERRNO(pread(dir, &byte, 1, 0), EISDIR);
	EXPECT_ERRNO(readv(dir, &(struct iovec){ &byte, 1 }, 1), EISDIR);
	EXPECT_ERRNO(read(OPEN("file", O_WRONLY), &byte, 1), EBADF);
	EXPECT_ERRNO(read(OPEN("dir", O_PATH), &byte, 1), EBADF);
}

FILE_TEST(folder, working_folder)
{
	int top = OPEN(".", O_RDONLY);
	const char *sub = absolute("dir/sub");
	char cwd[PATH_MAX];

	EXPECT_ERRNO(chdir("file"), ENOTDIR);
	EXPECT_ERRNO(chdir("dangling"), ENOENT);
	EXPECT_ERRNO(fchdir(OPEN("file", O_RDONLY)), ENOTDIR);
	EXPECT_ERRNO(fchdir(CLOSED_FD), EBADF);
	EXPECT_OK(chdir("sublink"));
	EXPECT_EQ(SYS(getcwd, cwd, strlen(sub) + 1), strlen(sub) + 1);
	EXPECT_STREQ(cwd, sub);
	EXPECT_ERRNO(SYS(getcwd, cwd, strlen(sub)), ERANGE);
	EXPECT_STREQ(link_target("/proc/self/cwd"), sub);
	EXPECT_OK(chdir("/"));
	EXPECT_STREQ(getcwd(cwd, sizeof(cwd)), "/");
	EXPECT_OK(fchdir(top));
	EXPECT(exists("hard1"));
}

FILE_TEST(folder, removed_working_folder)
{
	struct stat top = LSTAT(".");
	char cwd[PATH_MAX];

	EXPECT_OK(chdir("emptydir"));
	EXPECT_OK(rmdir("../emptydir"));
	EXPECT_ERRNO(SYS(getcwd, cwd, sizeof(cwd)), ENOENT);
	EXPECT_EQ(LSTAT(".").st_nlink, 0);
	EXPECT_ERRNO(open("made", O_WRONLY | O_CREAT, 0644), ENOENT);
	EXPECT_ERRNO(mkdir("made", 0755), ENOENT);
	EXPECT_ERRNO(rename("../file", "made"), ENOENT);
	EXPECT_OK(chdir(".."));
	EXPECT(same_file(LSTAT("."), top));
}

FILE_TEST(folder, removed_is_not_its_successor)
{
	int old = OPEN("emptydir", O_RDONLY);

	EXPECT_OK(rmdir("emptydir"));
	EXPECT_OK(mkdir("emptydir", 0755));
	put_file("emptydir/made", "", 0644);
	EXPECT_ERRNO(openat(old, "made", O_RDONLY), ENOENT);
	EXPECT_ERRNO(symlinkat("x", old, "link"), ENOENT);
	EXPECT(!same_file(FSTAT(old), LSTAT("emptydir")));
}
