/* open(), creat() and their flags. */
#include "test/guest/guest.h"

#include <sys/resource.h>

FILE_TEST(open, every_form)
{
	int dir = OPEN("dir", O_RDONLY | O_DIRECTORY);

	EXPECT_STREQ(fd_contents(EXPECT_OK(SYS(open, "file", O_RDONLY))), FILE_TEXT);
	EXPECT_STREQ(fd_contents(EXPECT_OK(SYS(openat, AT_FDCWD, "file", O_RDONLY))), FILE_TEXT);
	EXPECT_STREQ(fd_contents(EXPECT_OK(SYS(openat, dir, "inner", O_RDONLY))), "inner");

	int fd = EXPECT_OK(SYS(creat, "file", 0600));
	EXPECT_EQ(fcntl(fd, F_GETFL) & O_ACCMODE, O_WRONLY);
	EXPECT_STREQ(contents("file"), "");
	EXPECT_EQ(PERMISSIONS("file"), 0644);
}

FILE_TEST(open, bad_folder_descriptor)
{
	EXPECT_ERRNO(openat(CLOSED_FD, "file", O_RDONLY), EBADF);
	EXPECT_ERRNO(openat(-1, "file", O_RDONLY), EBADF);
	EXPECT_ERRNO(openat(OPEN("file", O_RDONLY), "x", O_RDONLY), ENOTDIR);
	EXPECT_ERRNO(openat(event_new().fds[0], "x", O_RDONLY), ENOTDIR);
	EXPECT_OK(openat(CLOSED_FD, absolute("file"), O_RDONLY));
}

FILE_TEST(open, access_mode_binds)
{
	int reader = OPEN("file", O_RDONLY), writer = OPEN("other", O_WRONLY);
	char byte;

	EXPECT_ERRNO(write(reader, "x", 1), EBADF);
	EXPECT_ERRNO(read(writer, &byte, 1), EBADF);
	EXPECT_ERRNO(write(OPEN("made", O_RDONLY | O_CREAT), "x", 1), EBADF);
	EXPECT_OK(fcntl(reader, F_SETFL, O_RDWR));
	EXPECT_ERRNO(write(reader, "x", 1), EBADF);
}

FILE_TEST(open, create)
{
	EXPECT_ERRNO(open("missing", O_RDWR), ENOENT);
	EXPECT_ERRNO(open("missing/x", O_RDWR | O_CREAT, 0644), ENOENT);
	EXPECT_ERRNO(open("file/x", O_RDWR | O_CREAT, 0644), ENOTDIR);
	EXPECT_STREQ(fd_contents(OPEN("file", O_RDWR | O_CREAT)), FILE_TEXT);

	struct stat st = FSTAT(EXPECT_OK(open("dir/made", O_RDWR | O_CREAT, S_IFDIR | 0666)));
	EXPECT_EQ(st.st_mode, S_IFREG | 0644);
	EXPECT_EQ(st.st_nlink, 1);
	EXPECT_EQ(st.st_size, 0);
	EXPECT_EQ(st.st_uid, geteuid());
	EXPECT_EQ(st.st_gid, getegid());
}

FILE_TEST(open, exclusive)
{
	const int flags = O_WRONLY | O_CREAT | O_EXCL;

	EXPECT_ERRNO(open("file", flags, 0644), EEXIST);
	EXPECT_ERRNO(open("dir", flags, 0644), EEXIST);
	EXPECT_ERRNO(open("dangling", flags, 0644), EEXIST);
	OPEN("missing", flags);
	EXPECT_ERRNO(open("missing", flags, 0644), EEXIST);
}

FILE_TEST(open, creates_through_dangling_link)
{
	put_text(OPEN("dangling", O_WRONLY | O_CREAT), "made");
	EXPECT_STREQ(contents("missing"), "made");
	EXPECT(S_ISLNK(LSTAT("dangling").st_mode));
}

FILE_TEST(open, truncates)
{
	OPEN("file", O_WRONLY | O_TRUNC);
	EXPECT_EQ(LSTAT("file").st_size, 0);
	OPEN("other", O_RDONLY | O_TRUNC);
	EXPECT_STREQ(contents("other"), "");
}

FILE_TEST(open, appends)
{
	int first = OPEN("file", O_WRONLY | O_APPEND), second = OPEN("file", O_WRONLY | O_APPEND);

	put_text(first, "a");
	put_text(second, "b");
	EXPECT_OK(lseek(first, 0, SEEK_SET));
	put_text(first, "c");
	EXPECT_STREQ(contents("file"), FILE_TEXT "abc");
}

FILE_TEST(open, folders)
{
	EXPECT_ERRNO(open("dir", O_WRONLY), EISDIR);
	EXPECT_ERRNO(open("dir", O_RDWR), EISDIR);
	EXPECT_ERRNO(open("dir", O_RDONLY | O_CREAT, 0644), EISDIR);
	EXPECT_ERRNO(open("dir", O_RDONLY | O_TRUNC), EISDIR);
	EXPECT_ERRNO(open("file", O_RDONLY | O_DIRECTORY), ENOTDIR);
	EXPECT(S_ISDIR(FSTAT(OPEN("dirlink", O_RDONLY | O_DIRECTORY)).st_mode));
}

FILE_TEST(open, nofollow)
{
	EXPECT_ERRNO(open("link", O_RDONLY | O_NOFOLLOW), ELOOP);
	EXPECT_ERRNO(open("dangling", O_WRONLY | O_CREAT | O_NOFOLLOW, 0644), ELOOP);
	EXPECT_ERRNO(open("dirlink", O_RDONLY | O_DIRECTORY | O_NOFOLLOW), ENOTDIR);
	OPEN("dirlink/inner", O_RDONLY | O_NOFOLLOW);
	OPEN("dirlink/", O_RDONLY | O_NOFOLLOW);
	OPEN("file", O_RDWR | O_NOFOLLOW);
}

FILE_TEST(open, flags_are_reported)
{
	const int kept = O_ACCMODE | O_APPEND | O_NONBLOCK | O_SYNC;
	const int flags = O_RDWR | O_APPEND | O_NONBLOCK | O_SYNC;

	EXPECT_EQ(fcntl(OPEN("other", O_RDONLY), F_GETFL) & kept, O_RDONLY);
	EXPECT_EQ(fcntl(OPEN("dir", O_RDONLY), F_GETFL) & kept, O_RDONLY);
	EXPECT_EQ(fcntl(OPEN("other", O_RDONLY | O_NONBLOCK), F_GETFL) & kept, O_NONBLOCK);
	EXPECT_EQ(fcntl(OPEN("file", flags), F_GETFL) & kept, flags);
	EXPECT_EQ(fcntl(OPEN("file", O_RDONLY), F_GETFD), 0);
	EXPECT_EQ(fcntl(OPEN("file", O_RDONLY | O_CLOEXEC), F_GETFD), FD_CLOEXEC);
	EXPECT_EQ(fcntl(OPEN("dir", O_RDONLY | O_CLOEXEC), F_GETFD), FD_CLOEXEC);
}

FILE_TEST(open, each_has_its_own_offset)
{
	int first = OPEN("file", O_RDWR), second = OPEN("file", O_RDWR);
	int copy = EXPECT_OK(dup(first));

	put_text(first, "abc");
	EXPECT_EQ(lseek(second, 0, SEEK_CUR), 0);
	EXPECT_EQ(lseek(copy, 0, SEEK_CUR), 3);
}

GUEST_TEST(open, takes_lowest_descriptor)
{
	int low = OPEN("file", O_RDONLY);

	OPEN("file", O_RDONLY);
	EXPECT_OK(close(low));
	EXPECT_EQ(OPEN("dir", O_RDONLY), low);
	EXPECT_OK(close(STDIN_FILENO));
	EXPECT_EQ(OPEN("made", O_RDWR | O_CREAT), STDIN_FILENO);
}

GUEST_TEST(open, descriptor_limit)
{
	int last = OPEN("file", O_RDONLY);

	EXPECT_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ last + 1, last + 1 }));
	EXPECT_ERRNO(open("file", O_RDONLY), EMFILE);
	EXPECT_ERRNO(open("dir", O_RDONLY), EMFILE);
	EXPECT_OK(close(last));
	EXPECT_EQ(OPEN("other", O_RDONLY), last);
}

FILE_TEST(open, path_only_allows_no_io)
{
	int fd = OPEN("file", O_PATH | O_RDWR | O_TRUNC);
	char buffer[256];

	EXPECT(same_file(FSTAT(fd), LSTAT("file")));
	EXPECT_EQ(FSTAT(fd).st_size, strlen(FILE_TEXT));
	EXPECT_ERRNO(read(fd, buffer, 1), EBADF);
	EXPECT_ERRNO(write(fd, "x", 1), EBADF);
	EXPECT_ERRNO(fchmod(fd, 0600), EBADF);
	EXPECT_ERRNO(fchown(fd, -1, -1), EBADF);
	EXPECT_ERRNO(ftruncate(fd, 0), EBADF);
	EXPECT_ERRNO(SYS(getdents64, OPEN("dir", O_PATH), buffer, sizeof(buffer)), EBADF);
	EXPECT_ERRNO(open("missing", O_PATH | O_CREAT, 0644), ENOENT);
}

FILE_TEST(open, path_only_is_reported)
{
	EXPECT_EQ(fcntl(OPEN("file", O_PATH), F_GETFL) & (O_PATH | O_ACCMODE), O_PATH);
}

FILE_TEST(open, path_only_names_a_place)
{
	int dir = OPEN("dir", O_PATH | O_DIRECTORY), link = OPEN("link", O_PATH | O_NOFOLLOW);
	int file = OPEN("file", O_PATH);
	char target[16] = "";

	EXPECT(S_ISLNK(FSTAT(link).st_mode));
	EXPECT_EQ(readlinkat(link, "", target, sizeof(target)), 4);
	EXPECT_STREQ(target, "file");
	EXPECT_OK(fchownat(file, "", -1, -1, AT_EMPTY_PATH));
	EXPECT_OK(chmod(fd_path(file), 0600));
	EXPECT_EQ(PERMISSIONS("file"), 0600);
	EXPECT_STREQ(contents(fd_path(file)), FILE_TEXT);
	EXPECT_STREQ(fd_contents(EXPECT_OK(openat(dir, "inner", O_RDONLY))), "inner");
	EXPECT_OK(fchdir(dir));
	EXPECT(exists("inner"));
}

static int open_tmpfile(const char *folder, int flags)
{
	int fd = open(folder, O_TMPFILE | flags, 0666);

	if (fd < 0 && errno == EOPNOTSUPP)
		SKIP("this file system lacks O_TMPFILE");
	return EXPECT_OK(fd);
}

FILE_TEST(open, tmpfile_can_be_linked)
{
	int fd = open_tmpfile("emptydir", O_RDWR);

	put_text(fd, "early");
	EXPECT_EQ(FSTAT(fd).st_nlink, 0);
	EXPECT_EQ(FSTAT(fd).st_mode, S_IFREG | 0644);
	EXPECT_STREQ(listing("emptydir"), "");
	EXPECT_OK(linkat(AT_FDCWD, fd_path(fd), AT_FDCWD, "named", AT_SYMLINK_FOLLOW));
	put_text(fd, " late");
	EXPECT_EQ(FSTAT(fd).st_nlink, 1);
	EXPECT_OK(close(fd));
	EXPECT_STREQ(contents("named"), "early late");
}

FILE_TEST(open, tmpfile_errors)
{
	int fd = open_tmpfile("dir", O_WRONLY | O_EXCL);

	EXPECT_ERRNO(linkat(AT_FDCWD, fd_path(fd), AT_FDCWD, "named", AT_SYMLINK_FOLLOW), ENOENT);
	EXPECT_ERRNO(open("dir", O_TMPFILE | O_RDONLY, 0600), EINVAL);
	EXPECT_ERRNO(open("dir", O_TMPFILE | O_RDWR | O_CREAT, 0600), EINVAL);
	EXPECT_ERRNO(open("file", O_TMPFILE | O_RDWR, 0600), ENOTDIR);
	EXPECT_ERRNO(open("missing", O_TMPFILE | O_RDWR, 0600), ENOENT);
}
