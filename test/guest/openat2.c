/* openat2() and its limits on the walk. */
#include "test/guest/guest.h"

#include <linux/openat2.h>

static long open_how(int dir, const char *path, struct open_how how)
{
	long fd;

	/* A rename anywhere on the host makes a confined walk ask for another try. */
	do
		fd = SYS(openat2, dir, path, &how, sizeof(how));
	while (fd < 0 && errno == EAGAIN);
	return fd;
}

static const char *resolved(int dir, const char *path, uint64_t resolve)
{
	long fd = open_how(dir, path, (struct open_how){ .resolve = resolve });

	return fd < 0 ? errno_name(errno) : fd_contents((int)fd);
}

FILE_TEST(openat2, opens_and_creates)
{
	const struct open_how create = { .flags = O_WRONLY | O_CREAT, .mode = 0600 };

	EXPECT_STREQ(resolved(AT_FDCWD, "link", 0), FILE_TEXT);
	EXPECT_OK(open_how(OPEN("dir", O_PATH), "made", create));
	EXPECT_EQ(PERMISSIONS("dir/made"), 0600);
}

GUEST_TEST(openat2, is_strict)
{
	static const struct open_how invalid[] = {
		{ .flags = 1ULL << 62 },
		{ .resolve = 1ULL << 62 },
		{ .mode = 0644 },
		{ .flags = O_CREAT, .mode = 010000 },
		{ .flags = O_PATH | O_RDWR },
		{ .resolve = RESOLVE_BENEATH | RESOLVE_IN_ROOT },
	};

	for (size_t i = 0; i < ARRAY_SIZE(invalid); i++)
		EXPECT_ERRNO(open_how(AT_FDCWD, "file", invalid[i]), EINVAL);
}

GUEST_TEST(openat2, argument_size)
{
	uint64_t how[32] = { 0 };

	EXPECT_ERRNO(SYS(openat2, AT_FDCWD, "file", how, 16L), EINVAL);
	EXPECT_ERRNO(SYS(openat2, AT_FDCWD, "file", bad_address(), 24L), EFAULT);
	EXPECT_OK(SYS(openat2, AT_FDCWD, "file", how, sizeof(how)));
	how[31] = 1;
	EXPECT_ERRNO(SYS(openat2, AT_FDCWD, "file", how, sizeof(how)), E2BIG);
}

FILE_TEST(openat2, beneath)
{
	int dir = OPEN("dir", O_PATH);

	EXPECT_STREQ(resolved(dir, "sub/../inner", RESOLVE_BENEATH), "inner");
	EXPECT_STREQ(resolved(dir, "../dir/inner", RESOLVE_BENEATH), "EXDEV");
	EXPECT_STREQ(resolved(dir, "up", RESOLVE_BENEATH), "EXDEV");
	EXPECT_STREQ(resolved(dir, absolute("dir/inner"), RESOLVE_BENEATH), "EXDEV");
	EXPECT_STREQ(resolved(AT_FDCWD, "dir/up", RESOLVE_BENEATH), FILE_TEXT);
	EXPECT_STREQ(resolved(AT_FDCWD, "abslink", RESOLVE_BENEATH), "EXDEV");
}

FILE_TEST(openat2, in_root)
{
	int dir = OPEN("dir", O_PATH);

	EXPECT_OK(symlink("/sub/deep", "dir/rooted"));
	EXPECT_STREQ(resolved(dir, "/inner", RESOLVE_IN_ROOT), "inner");
	EXPECT_STREQ(resolved(dir, "../../inner", RESOLVE_IN_ROOT), "inner");
	EXPECT_STREQ(resolved(dir, "rooted", RESOLVE_IN_ROOT), "deep");
	EXPECT_STREQ(resolved(dir, "up", RESOLVE_IN_ROOT), "ENOENT");
}

FILE_TEST(openat2, no_symlinks)
{
	const struct open_how link_itself = { .flags = O_PATH | O_NOFOLLOW,
					      .resolve = RESOLVE_NO_SYMLINKS };

	EXPECT_STREQ(resolved(AT_FDCWD, "dir/inner", RESOLVE_NO_SYMLINKS), "inner");
	EXPECT_STREQ(resolved(AT_FDCWD, "link", RESOLVE_NO_SYMLINKS), "ELOOP");
	EXPECT_STREQ(resolved(AT_FDCWD, "dirlink/inner", RESOLVE_NO_SYMLINKS), "ELOOP");
	EXPECT_OK(open_how(AT_FDCWD, "link", link_itself));
}

GUEST_TEST(openat2, no_magic_links)
{
	const char *magic = fd_path(OPEN("file", O_RDONLY));

	EXPECT_STREQ(resolved(AT_FDCWD, magic, 0), FILE_TEXT);
	EXPECT_STREQ(resolved(AT_FDCWD, magic, RESOLVE_NO_MAGICLINKS), "ELOOP");
	EXPECT_STREQ(resolved(AT_FDCWD, "link", RESOLVE_NO_MAGICLINKS), FILE_TEXT);
}

GUEST_TEST(openat2, no_crossing_of_mounts)
{
	EXPECT_STREQ(resolved(AT_FDCWD, "dirlink/inner", RESOLVE_NO_XDEV), "inner");
	EXPECT_STREQ(resolved(OPEN("/", O_PATH), "proc/self/stat", RESOLVE_NO_XDEV), "EXDEV");
}
