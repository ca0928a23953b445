/* The path walk: dots, slashes, symlinks, limits, and arguments that cannot be read. */
#include "test/guest/guest.h"

FILE_TEST(path, dots_and_slashes)
{
	EXPECT_STREQ(contents("./dir//./sub/..///inner"), "inner");
	EXPECT_STREQ(contents(xasprintf("/../..//%s", absolute("file"))), FILE_TEXT);
	EXPECT(same_file(LSTAT("dir/.."), LSTAT(".")));
	EXPECT(same_file(LSTAT("/.."), LSTAT("/")));
	EXPECT_STREQ(contents("missing/../file"), "ENOENT");
	EXPECT_STREQ(contents("file/../file"), "ENOTDIR");
	EXPECT_STREQ(contents("file/."), "ENOTDIR");
	EXPECT_STREQ(contents(""), "ENOENT");
}

FILE_TEST(path, dot_dot_follows_the_real_parent)
{
	EXPECT_STREQ(contents("sublink/../inner"), "inner");
	EXPECT_STREQ(contents("sublink/../file"), "ENOENT");
	EXPECT_STREQ(contents("dirlink/up"), FILE_TEXT);
	EXPECT_STREQ(contents("abslink"), FILE_TEXT);
}

FILE_TEST(path, trailing_slash_wants_a_folder)
{
	struct stat st;

	EXPECT(S_ISDIR(LSTAT("dirlink/").st_mode));
	EXPECT_ERRNO(lstat("file/", &st), ENOTDIR);
	EXPECT_ERRNO(lstat("link/", &st), ENOTDIR);
	EXPECT_ERRNO(lstat("dangling/", &st), ENOENT);
	EXPECT_ERRNO(open("missing/", O_WRONLY | O_CREAT, 0644), EISDIR);
	EXPECT_ERRNO(unlink("file/"), ENOTDIR);
	EXPECT_ERRNO(unlink("dirlink/"), ENOTDIR);
	EXPECT_ERRNO(rmdir("dirlink/"), ENOTDIR);
	EXPECT_ERRNO(symlink("file", "missing/"), ENOENT);
	EXPECT_ERRNO(link("file", "missing/"), ENOENT);
	EXPECT_ERRNO(mkfifo("missing/", 0644), ENOENT);
	EXPECT_ERRNO(mkdir("dangling/", 0755), EEXIST);
	EXPECT_STREQ(link_target("dirlink/"), "EINVAL");
	EXPECT_OK(mkdir("missing//", 0755));
	EXPECT_OK(rmdir("missing/"));
	EXPECT_OK(symlink("file/", "slashed"));
	EXPECT_STREQ(contents("slashed"), "ENOTDIR");
}

FILE_TEST(path, loops)
{
	EXPECT_STREQ(contents("loop"), "ELOOP");
	EXPECT_STREQ(contents("loop/x"), "ELOOP");
	EXPECT_ERRNO(mkdir("loop/x", 0755), ELOOP);
	EXPECT_ERRNO(open("loop", O_WRONLY | O_CREAT, 0644), ELOOP);
	EXPECT_STREQ(link_target("loop"), "loop");
}

GUEST_TEST(path, long_chains_of_links)
{
	EXPECT_OK(symlink("file", "1"));
	for (int i = 2; i <= 41; i++)
		EXPECT_OK(symlink(xasprintf("%d", i - 1), xasprintf("%d", i)));
	/* Linux allows 40, but a walk that it has to redo counts its links twice. */
	EXPECT_STREQ(contents("20"), FILE_TEXT);
	EXPECT_STREQ(contents("41"), "ELOOP");
}

FILE_TEST(path, longest_name)
{
	const char *longest = repeated('n', NAME_MAX), *longer = repeated('n', NAME_MAX + 1);

	put_file(longest, "fits", 0644);
	EXPECT_STREQ(contents(longest), "fits");
	EXPECT_STREQ(contents(longer), "ENAMETOOLONG");
	EXPECT_STREQ(contents(xasprintf("%s/x", longer)), "ENAMETOOLONG");
	EXPECT_STREQ(contents(xasprintf("missing/%s", longer)), "ENOENT");
	EXPECT_ERRNO(mkdir(longer, 0755), ENAMETOOLONG);
	EXPECT_ERRNO(rename("file", longer), ENAMETOOLONG);
}

GUEST_TEST(path, longest_path)
{
	const size_t slashes = PATH_MAX - sizeof(".file");

	EXPECT_STREQ(contents(xasprintf(".%sfile", repeated('/', slashes))), FILE_TEXT);
	EXPECT_STREQ(contents(xasprintf(".%sfile", repeated('/', slashes + 1))), "ENAMETOOLONG");
	EXPECT_ERRNO(symlink(repeated('t', PATH_MAX), "made"), ENAMETOOLONG);
}

GUEST_TEST(path, links_may_expand_beyond_the_longest_path)
{
	EXPECT_OK(symlink(xasprintf("dir%s", repeated('/', 3000)), "long"));
	EXPECT_STREQ(contents(xasprintf("long%sinner", repeated('/', 3000))), "inner");
}

FILE_TEST(path, tree_deeper_than_the_longest_path)
{
	const char *name = repeated('d', 200);
	char cwd[2 * PATH_MAX];

	for (int depth = 0; depth < 25; depth++) {
		EXPECT_OK(mkdir(name, 0755));
		EXPECT_OK(chdir(name));
	}
	put_file("bottom", "reached", 0644);
	EXPECT_STREQ(contents(xasprintf("../%s/bottom", name)), "reached");
	EXPECT_ERRNO(SYS(getcwd, cwd, sizeof(cwd)), ENAMETOOLONG);
}

FILE_TEST(path, names_hold_any_bytes)
{
	const char *name = "emptydir/ \n\t\\*\xff\x01...";

	put_file(name, "odd", 0644);
	EXPECT_STREQ(contents(name), "odd");
	EXPECT_STREQ(listing("emptydir"), strchr(name, '/') + 1);
	/* Layer formats give this name a meaning. A file system must not. */
	put_file("dir/.wh.inner", "", 0644);
	EXPECT_STREQ(listing("dir"), ".wh.inner inner sub up");
}

GUEST_TEST(path, ends_against_a_bad_page)
{
	char *straddling = (char *)before_bad_address(repeated('x', 2 * PAGE), 2 * PAGE) + PAGE - 2;

	EXPECT_STREQ(contents(before_bad_address("file", 5)), FILE_TEXT);
	EXPECT_STREQ(contents(before_bad_address("file", 4)), "EFAULT");
	EXPECT_STREQ(contents(before_bad_address(repeated('x', PATH_MAX), PATH_MAX)),
		     "ENAMETOOLONG");
	EXPECT_STREQ(contents(memcpy(straddling, "file", 5)), FILE_TEXT);
}

static void expect_unreadable(const void *bad)
{
	char out[512];

	EXPECT_ERRNO(SYS(open, bad, O_RDONLY), EFAULT);
	EXPECT_ERRNO(SYS(openat, AT_FDCWD, bad, O_RDONLY), EFAULT);
	EXPECT_ERRNO(SYS(creat, bad, 0644), EFAULT);
	EXPECT_ERRNO(SYS(stat, bad, out), EFAULT);
	EXPECT_ERRNO(SYS(lstat, bad, out), EFAULT);
	EXPECT_ERRNO(SYS(newfstatat, AT_FDCWD, bad, out, 0), EFAULT);
	EXPECT_ERRNO(SYS(statx, AT_FDCWD, bad, 0, 0, out), EFAULT);
	EXPECT_ERRNO(SYS(statfs, bad, out), EFAULT);
	EXPECT_ERRNO(SYS(access, bad, F_OK), EFAULT);
	EXPECT_ERRNO(SYS(readlink, bad, out, sizeof(out)), EFAULT);
	EXPECT_ERRNO(SYS(chdir, bad), EFAULT);
	EXPECT_ERRNO(SYS(mkdir, bad, 0755), EFAULT);
	EXPECT_ERRNO(SYS(mknod, bad, S_IFIFO, 0), EFAULT);
	EXPECT_ERRNO(SYS(rmdir, bad), EFAULT);
	EXPECT_ERRNO(SYS(unlink, bad), EFAULT);
	EXPECT_ERRNO(SYS(rename, bad, "made"), EFAULT);
	EXPECT_ERRNO(SYS(rename, "file", bad), EFAULT);
	EXPECT_ERRNO(SYS(link, bad, "made"), EFAULT);
	EXPECT_ERRNO(SYS(link, "file", bad), EFAULT);
	EXPECT_ERRNO(SYS(symlink, bad, "made"), EFAULT);
	EXPECT_ERRNO(SYS(symlink, "file", bad), EFAULT);
	EXPECT_ERRNO(SYS(chmod, bad, 0644), EFAULT);
	EXPECT_ERRNO(SYS(chown, bad, -1, -1), EFAULT);
	EXPECT_ERRNO(SYS(truncate, bad, 0L), EFAULT);
	EXPECT_ERRNO(SYS(getxattr, bad, "user.x", out, sizeof(out)), EFAULT);
	EXPECT_ERRNO(SYS(getxattr, "file", bad, out, sizeof(out)), EFAULT);
	EXPECT_ERRNO(SYS(memfd_create, bad, 0), EFAULT);
	EXPECT_ERRNO(SYS(execve, bad, (const char *[]){ "x", NULL }, NULL), EFAULT);
}

GUEST_TEST(path, unreadable_arguments)
{
	expect_unreadable(bad_address());
	expect_unreadable(NULL);
	expect_unreadable((void *)-1L);
	EXPECT_STREQ(contents("file"), FILE_TEXT);
	EXPECT(!exists("made"));
}

static void expect_unwritable(void *bad)
{
	EXPECT_ERRNO(SYS(stat, "file", bad), EFAULT);
	EXPECT_ERRNO(SYS(fstat, OPEN("file", O_RDONLY), bad), EFAULT);
	EXPECT_ERRNO(SYS(statx, AT_FDCWD, "file", 0, STATX_BASIC_STATS, bad), EFAULT);
	EXPECT_ERRNO(SYS(statfs, "file", bad), EFAULT);
	EXPECT_ERRNO(SYS(readlink, "link", bad, 100L), EFAULT);
	EXPECT_ERRNO(SYS(getcwd, bad, PAGE), EFAULT);
	EXPECT_ERRNO(SYS(getdents64, OPEN("dir", O_RDONLY), bad, PAGE), EFAULT);
	EXPECT_ERRNO(SYS(getresuid, bad, bad, bad), EFAULT);
}

GUEST_TEST(path, unwritable_results)
{
	static const char constant[PAGE] = "read-only";

	expect_unwritable(bad_address());
	expect_unwritable(before_bad_address("ab", 2));
	expect_unwritable((void *)constant);
	EXPECT_ERRNO(SYS(stat, "missing", bad_address()), ENOENT);
}

GUEST_TEST(path, descriptors_are_32_bits_wide)
{
	const long noise = 0x1234L << 32;
	int dir = OPEN("dir", O_RDONLY);

	EXPECT_OK(SYS(openat, noise | dir, "inner", noise | O_RDONLY));
	EXPECT_OK(SYS(faccessat, noise | (uint32_t)AT_FDCWD, "file", noise | R_OK));
}
