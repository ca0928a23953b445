/* Modes, owners and what they allow. */
#include "test/guest/guest.h"

#include <grp.h>
#include <sys/sysmacros.h>

/* Newer than some C libraries. */
#define NR_FCHMODAT2 452

FILE_TEST(permission, chmod_in_every_form)
{
	int dir = OPEN("dir", O_RDONLY);

	EXPECT_OK(SYS(chmod, "link", S_IFDIR | 04711));
	EXPECT_OK(SYS(fchmod, OPEN("other", O_RDONLY), 0600));
	EXPECT_OK(SYS(fchmodat, dir, "inner", 0400));
	EXPECT_OK(SYS(fchmod, dir, 01700));
	EXPECT_EQ(LSTAT("file").st_mode, S_IFREG | 04711);
	EXPECT_EQ(PERMISSIONS("other"), 0600);
	EXPECT_EQ(PERMISSIONS("dir/inner"), 0400);
	EXPECT_EQ(PERMISSIONS("dir"), 01700);
	EXPECT_ERRNO(chmod("dangling", 0600), ENOENT);
	EXPECT_ERRNO(lchmod("link", 0600), EOPNOTSUPP);
}

FILE_TEST(permission, fchmodat2)
{
	long result = syscall(NR_FCHMODAT2, AT_FDCWD, "file", 0600, AT_SYMLINK_NOFOLLOW);

	if (result < 0 && errno == ENOSYS)
		SKIP("this kernel lacks fchmodat2");
	EXPECT_EQ(PERMISSIONS("file"), 0600);
	EXPECT_OK(syscall(NR_FCHMODAT2, OPEN("other", O_PATH), "", 0400, AT_EMPTY_PATH));
	EXPECT_EQ(PERMISSIONS("other"), 0400);
	EXPECT_ERRNO(syscall(NR_FCHMODAT2, AT_FDCWD, "file", 0600, 1), EINVAL);
}

GUEST_TEST(permission, umask)
{
	EXPECT_EQ(umask(07027), 022);
	put_file("made", "", 0666);
	EXPECT_OK(mkdir("folder", 0777));
	EXPECT_OK(mkfifo("fifo", 0666));
	EXPECT_OK(symlink("x", "symlink"));
	EXPECT_EQ(PERMISSIONS("made"), 0640);
	EXPECT_EQ(PERMISSIONS("folder"), 0750);
	EXPECT_EQ(PERMISSIONS("fifo"), 0640);
	EXPECT_EQ(PERMISSIONS("symlink"), 0777);
	EXPECT_EQ(umask(0), 027);
}

FILE_TEST(permission, file_modes_bind_the_owner, .unprivileged = true)
{
	int early = OPEN("file", O_RDWR);

	EXPECT_ERRNO(open("readonly", O_WRONLY), EACCES);
	EXPECT_ERRNO(open("readonly", O_RDONLY | O_TRUNC), EACCES);
	EXPECT_ERRNO(truncate("readonly", 0), EACCES);
	EXPECT_ERRNO(access("readonly", W_OK), EACCES);
	EXPECT_OK(chmod("file", 0066));
	EXPECT_STREQ(contents("file"), "EACCES");
	OPEN("file", O_PATH);
	EXPECT_OK(ftruncate(early, 2));
	EXPECT_STREQ(fd_contents(early), "01");
	EXPECT_OK(chmod("readonly", 0644));
	put_file("readonly", "changed", 0644);
	EXPECT_OK(unlink("file"));
}

GUEST_TEST(permission, creator_is_not_bound_by_the_mode, .unprivileged = true)
{
	int fd = EXPECT_OK(open("made", O_RDWR | O_CREAT, 0));

	put_text(fd, "written");
	EXPECT_STREQ(fd_contents(fd), "written");
	EXPECT_ERRNO(open("made", O_RDWR | O_CREAT, 0), EACCES);
}

FILE_TEST(permission, folder_without_write, .unprivileged = true)
{
	EXPECT_OK(chmod("dir", 0555));
	EXPECT_ERRNO(open("dir/made", O_WRONLY | O_CREAT, 0644), EACCES);
	EXPECT_ERRNO(mkdir("dir/made", 0755), EACCES);
	EXPECT_ERRNO(symlink("x", "dir/made"), EACCES);
	EXPECT_ERRNO(link("file", "dir/made"), EACCES);
	EXPECT_ERRNO(unlink("dir/inner"), EACCES);
	EXPECT_ERRNO(rename("dir/inner", "made"), EACCES);
	EXPECT_ERRNO(rename("file", "dir/made"), EACCES);
	EXPECT_ERRNO(mkdir("dir/sub", 0755), EEXIST);
	EXPECT_ERRNO(unlink("dir/missing"), ENOENT);
	put_file("dir/inner", "changed", 0644);
	/* A new parent would mean rewriting its "..". */
	EXPECT_ERRNO(rename("dir", "emptydir/moved"), EACCES);
	EXPECT_OK(rename("dir", "moved"));
}

FILE_TEST(permission, folder_without_search, .unprivileged = true)
{
	int dir = OPEN("dir", O_RDONLY), sub = OPEN("dir/sub", O_RDONLY);

	EXPECT_STREQ(contents("dir/inner"), "inner");
	EXPECT_OK(chmod("dir", 0644));
	EXPECT_STREQ(contents("dir/inner"), "EACCES");
	EXPECT_STREQ(contents("dir/missing"), "EACCES");
	EXPECT_STREQ(contents("dir/../file"), "EACCES");
	EXPECT_ERRNO(chdir("dir"), EACCES);
	EXPECT_ERRNO(fchdir(dir), EACCES);
	EXPECT_ERRNO(openat(dir, "inner", O_RDONLY), EACCES);
	EXPECT_OK(openat(sub, "deep", O_RDONLY));
	EXPECT_STREQ(listing("dir"), "inner sub up");
}

FILE_TEST(permission, folder_without_read, .unprivileged = true)
{
	EXPECT_OK(chmod("dir", 0311));
	EXPECT_STREQ(listing("dir"), "EACCES");
	EXPECT_STREQ(contents("dir/inner"), "inner");
}

FILE_TEST(permission, owner_cannot_give_away, .unprivileged = true)
{
	EXPECT_ERRNO(chown("file", ALICE, -1), EPERM);
	EXPECT_ERRNO(chown("file", -1, STAFF), EPERM);
	EXPECT_OK(chown("file", geteuid(), getegid()));
	EXPECT_ERRNO(mknod("device", S_IFCHR | 0600, makedev(1, 3)), EPERM);
}

FILE_TEST(permission, root_passes_over_modes, .needs_root = true)
{
	EXPECT_OK(chown("dir/inner", ALICE, STAFF));
	EXPECT_OK(chmod("dir/inner", 0));
	EXPECT_OK(chmod("dir", 0));
	put_file("dir/inner", "changed", 0);
	EXPECT_STREQ(contents("dir/inner"), "changed");
	EXPECT_OK(access("dir", X_OK));
	EXPECT_ERRNO(access("dir/inner", X_OK), EACCES);
}

static void expect_owner(const char *path, uid_t uid, gid_t gid)
{
	EXPECT_EQ(LSTAT(path).st_uid, uid);
	EXPECT_EQ(LSTAT(path).st_gid, gid);
}

FILE_TEST(permission, chown_in_every_form, .needs_root = true)
{
	EXPECT_OK(SYS(chown, "link", ALICE, STAFF));
	EXPECT_OK(SYS(lchown, "link", BOB, BOB));
	EXPECT_OK(SYS(fchown, OPEN("other", O_RDONLY), BOB, -1));
	EXPECT_OK(SYS(fchownat, OPEN("dir", O_PATH), "up", -1, STAFF, AT_SYMLINK_NOFOLLOW));
	expect_owner("file", ALICE, STAFF);
	expect_owner("link", BOB, BOB);
	expect_owner("other", BOB, getegid());
	expect_owner("dir/up", 0, STAFF);
	EXPECT_ERRNO(fchownat(AT_FDCWD, "file", 0, 0, 1), EINVAL);
}

FILE_TEST(permission, chown_clears_setuid, .needs_root = true)
{
	EXPECT_OK(chmod("exe", 06755));
	EXPECT_OK(chmod("dir", 06755));
	EXPECT_OK(chown("exe", ALICE, STAFF));
	EXPECT_OK(chown("dir", ALICE, STAFF));
	EXPECT_EQ(PERMISSIONS("exe"), 0755);
	EXPECT_EQ(PERMISSIONS("dir"), 06755);
}

FILE_TEST(permission, strangers_cannot_change_metadata, .needs_root = true)
{
	const struct timespec times[2] = { { 1, 0 }, { 1, 0 } };

	EXPECT_OK(chmod("other", 0666));
	become(ALICE, ALICE);
	EXPECT_ERRNO(chmod("other", 0600), EPERM);
	EXPECT_ERRNO(fchmod(OPEN("other", O_RDWR), 0600), EPERM);
	EXPECT_ERRNO(chown("other", ALICE, -1), EPERM);
	EXPECT_ERRNO(open("other", O_RDONLY | O_NOATIME), EPERM);
	EXPECT_ERRNO(utimensat(AT_FDCWD, "other", times, 0), EPERM);
	EXPECT_ERRNO(utimensat(AT_FDCWD, "file", NULL, 0), EACCES);
	EXPECT_OK(utimensat(AT_FDCWD, "other", NULL, 0));
}

FILE_TEST(permission, groups, .needs_root = true)
{
	EXPECT_OK(chown("file", BOB, STAFF));
	EXPECT_OK(chmod("file", 0624));
	EXPECT_OK(chown("other", ALICE, BOB));
	EXPECT_OK(setgroups(1, (gid_t[]){ STAFF }));
	EXPECT_OK(setgid(ALICE));
	EXPECT_OK(setuid(ALICE));
	OPEN("file", O_WRONLY);
	EXPECT_STREQ(contents("file"), "EACCES");
	EXPECT_OK(chmod("other", 02755));
	EXPECT_EQ(PERMISSIONS("other"), 0755);
	EXPECT_OK(chown("other", -1, STAFF));
}

FILE_TEST(permission, setgid_folder, .needs_root = true)
{
	EXPECT_OK(chown("dir", 0, STAFF));
	EXPECT_OK(chmod("dir", 02777));
	become(ALICE, ALICE);
	put_file("dir/made", "", 02755);
	EXPECT_OK(mkdir("dir/folder", 0755));
	expect_owner("dir/made", ALICE, STAFF);
	expect_owner("dir/folder", ALICE, STAFF);
	EXPECT_EQ(PERMISSIONS("dir/made"), 0755);
	EXPECT_EQ(PERMISSIONS("dir/folder"), 02755);
}

FILE_TEST(permission, sticky_folder, .needs_root = true)
{
	EXPECT_OK(chmod("dir", 01777));
	EXPECT_OK(chown("many", ALICE, ALICE));
	EXPECT_OK(chmod("many", 01777));
	become(ALICE, ALICE);
	put_file("dir/own", "", 0644);
	EXPECT_ERRNO(unlink("dir/inner"), EPERM);
	EXPECT_ERRNO(rename("dir/inner", "dir/taken"), EPERM);
	EXPECT_ERRNO(rename("dir/own", "dir/inner"), EPERM);
	EXPECT_OK(unlink("dir/own"));
	EXPECT_OK(unlink("many/0"));
}
