/* The stat family, statfs() and access(). */
#include "test/guest/guest.h"

#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

static void expect_big_file(const struct stat *st)
{
	EXPECT_EQ(st->st_mode, S_IFREG | 0644);
	EXPECT_EQ(st->st_size, BIG_SIZE);
	EXPECT_EQ(st->st_nlink, 1);
	EXPECT_EQ(st->st_uid, geteuid());
	EXPECT_EQ(st->st_gid, getegid());
	EXPECT_EQ(st->st_mtime, OLD_TIME);
	EXPECT(st->st_blocks * 512 >= BIG_SIZE && st->st_blksize > 0);
	EXPECT(same_file(*st, LSTAT("big")));
}

FILE_TEST(stat, every_form)
{
	int fd = OPEN("big", O_RDONLY);
	struct stat st[6] = { 0 };

	EXPECT_OK(SYS(stat, "big", &st[0]));
	EXPECT_OK(SYS(lstat, "big", &st[1]));
	EXPECT_OK(SYS(fstat, fd, &st[2]));
	EXPECT_OK(SYS(newfstatat, OPEN("dir", O_RDONLY), "../big", &st[3], 0));
	EXPECT_OK(SYS(newfstatat, fd, "", &st[4], AT_EMPTY_PATH));
	EXPECT_OK(SYS(newfstatat, AT_FDCWD, "big", &st[5], AT_EMPTY_PATH | AT_NO_AUTOMOUNT));
	for (size_t i = 0; i < ARRAY_SIZE(st); i++)
		expect_big_file(&st[i]);
}

FILE_TEST(stat, links_and_folders)
{
	struct stat st;

	EXPECT_OK(stat("link", &st));
	EXPECT(same_file(st, LSTAT("file")));
	EXPECT_OK(fstatat(AT_FDCWD, "link", &st, AT_SYMLINK_NOFOLLOW));
	EXPECT_EQ(st.st_mode, S_IFLNK | 0777);
	EXPECT_EQ(st.st_size, strlen("file"));
	EXPECT_OK(fstatat(AT_FDCWD, "", &st, AT_EMPTY_PATH));
	EXPECT(same_file(st, LSTAT(".")));
	EXPECT_EQ(LSTAT("dir").st_mode, S_IFDIR | 0755);
	EXPECT(same_file(FSTAT(OPEN("dir", O_RDONLY)), LSTAT("dir")));
}

GUEST_TEST(stat, errors)
{
	struct stat st;

	EXPECT_ERRNO(stat("dangling", &st), ENOENT);
	EXPECT_ERRNO(fstatat(AT_FDCWD, "", &st, 0), ENOENT);
	EXPECT_ERRNO(fstatat(AT_FDCWD, "file", &st, 0x40000000), EINVAL);
	EXPECT_ERRNO(fstatat(CLOSED_FD, "", &st, AT_EMPTY_PATH), EBADF);
	EXPECT_ERRNO(SYS(fstat, CLOSED_FD, &st), EBADF);
	EXPECT_ERRNO(SYS(fstat, AT_FDCWD, &st), EBADF);
}

FILE_TEST(stat, inodes_are_distinct)
{
	struct stat seen[2 * MANY_COUNT];

	for (int i = 0; i < 2 * MANY_COUNT; i++) {
		seen[i] = FSTAT(OPEN(xasprintf("many/%d", i), O_RDONLY | O_CREAT));
		EXPECT(seen[i].st_ino != 0);
		for (int earlier = 0; earlier < i; earlier++)
			EXPECT(!same_file(seen[i], seen[earlier]));
	}
}

FILE_TEST(stat, size_follows_writes)
{
	int fd = OPEN("empty", O_WRONLY);

	put_text(fd, "abc");
	EXPECT_EQ(LSTAT("empty").st_size, 3);
	put_text(fd, "de");
	EXPECT_EQ(FSTAT(fd).st_size, 5);
	put_text(fd, "f");
	EXPECT_OK(close(fd));
	EXPECT_EQ(LSTAT("empty").st_size, 6);
}

GUEST_TEST(stat, pipes)
{
	struct event pipe = event_new();

	EXPECT(S_ISFIFO(FSTAT(pipe.fds[0]).st_mode));
	EXPECT(same_file(FSTAT(pipe.fds[0]), FSTAT(pipe.fds[1])));
	EXPECT(!same_file(FSTAT(pipe.fds[0]), FSTAT(event_new().fds[0])));
}

static void expect_statx_agrees(int dir, const char *path, int flags)
{
	struct statx sx;
	struct stat st;

	EXPECT_OK(fstatat(dir, path, &st, flags));
	EXPECT_OK(SYS(statx, dir, path, flags, STATX_BASIC_STATS, &sx));
	EXPECT_EQ(sx.stx_mask & STATX_BASIC_STATS, STATX_BASIC_STATS);
	EXPECT_EQ(sx.stx_mode, st.st_mode);
	EXPECT_EQ(sx.stx_ino, st.st_ino);
	EXPECT_EQ(sx.stx_size, st.st_size);
	EXPECT_EQ(sx.stx_nlink, st.st_nlink);
	EXPECT_EQ(sx.stx_uid, st.st_uid);
	EXPECT_EQ(sx.stx_mtime.tv_sec, st.st_mtime);
	EXPECT_EQ(sx.stx_ctime.tv_nsec, st.st_ctim.tv_nsec);
	EXPECT_EQ(makedev(sx.stx_dev_major, sx.stx_dev_minor), st.st_dev);
	EXPECT_EQ(makedev(sx.stx_rdev_major, sx.stx_rdev_minor), st.st_rdev);
}

FILE_TEST(stat, statx)
{
	struct statx sx;

	expect_statx_agrees(AT_FDCWD, "hard1", 0);
	expect_statx_agrees(AT_FDCWD, "link", 0);
	expect_statx_agrees(AT_FDCWD, "link", AT_SYMLINK_NOFOLLOW);
	expect_statx_agrees(AT_FDCWD, "/dev/null", 0);
	expect_statx_agrees(OPEN("dir", O_RDONLY), "sub", 0);
	expect_statx_agrees(OPEN("big", O_RDWR), "", AT_EMPTY_PATH);
	EXPECT_ERRNO(SYS(statx, AT_FDCWD, "file", AT_STATX_SYNC_TYPE, 0, &sx), EINVAL);
	EXPECT_ERRNO(SYS(statx, AT_FDCWD, "file", 0, STATX__RESERVED, &sx), EINVAL);
	EXPECT_ERRNO(SYS(statx, AT_FDCWD, "", 0, 0, &sx), ENOENT);
}

FILE_TEST(stat, statfs)
{
	struct statfs fs, by_fd;

	EXPECT_OK(statfs(".", &fs));
	EXPECT_EQ(fs.f_namelen, NAME_MAX);
	EXPECT(fs.f_bsize >= 512 && fs.f_bavail > 0 && fs.f_bavail <= fs.f_blocks);
	EXPECT_EQ(fs.f_flags & ST_RDONLY, 0);
	EXPECT_OK(fstatfs(OPEN("file", O_RDONLY), &by_fd));
	EXPECT_EQ(by_fd.f_type, fs.f_type);
	EXPECT_OK(fstatfs(OPEN("made", O_RDWR | O_CREAT), &by_fd));
	EXPECT_EQ(by_fd.f_type, fs.f_type);
	EXPECT_OK(fstatfs(OPEN("dir", O_PATH), &by_fd));
	EXPECT_EQ(by_fd.f_type, fs.f_type);
	EXPECT_ERRNO(statfs("dangling", &fs), ENOENT);
	EXPECT_ERRNO(fstatfs(CLOSED_FD, &fs), EBADF);
}

FILE_TEST(stat, access)
{
	int dir = OPEN("dir", O_RDONLY);

	EXPECT_OK(SYS(access, "file", R_OK | W_OK));
	EXPECT_OK(SYS(access, "exe", X_OK));
	EXPECT_OK(SYS(faccessat, dir, "sub", R_OK | W_OK | X_OK));
	EXPECT_OK(SYS(faccessat2, AT_FDCWD, "dangling", F_OK, AT_SYMLINK_NOFOLLOW));
	EXPECT_OK(SYS(faccessat2, dir, "", X_OK, AT_EMPTY_PATH | AT_EACCESS));
	EXPECT_ERRNO(SYS(access, "file", X_OK), EACCES);
	EXPECT_ERRNO(SYS(access, "dangling", F_OK), ENOENT);
	EXPECT_ERRNO(SYS(access, "file", 8), EINVAL);
	EXPECT_ERRNO(SYS(faccessat2, dir, "sub", F_OK, 0x40000000), EINVAL);
}
