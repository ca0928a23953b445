/* Extended attributes. */
#include "test/guest/guest.h"

#include <sys/xattr.h>

/* The fixture leaves this file where it could set no attribute. */
static void require_xattrs(void)
{
	if (exists("no-xattrs"))
		SKIP("this file system lacks user xattrs");
}

static const char *value_of(const char *path, const char *name)
{
	char value[64];
	ssize_t size = getxattr(path, name, value, sizeof(value));

	return size < 0 ? errno_name(errno) : xasprintf("%.*s", (int)size, value);
}

/* A host may add names of its own, such as a security label. */
static bool is_listed(const char *path, const char *name)
{
	char names[1024];
	ssize_t size = EXPECT_OK(listxattr(path, names, sizeof(names)));

	EXPECT_EQ(listxattr(path, NULL, 0), size);
	return memmem(names, size, name, strlen(name) + 1);
}

FILE_TEST(xattr, every_form)
{
	int fd = OPEN("other", O_RDONLY);
	char out[1024];

	require_xattrs();
	EXPECT_OK(setxattr("other", "user.a", "1", 1, 0));
	EXPECT_OK(lsetxattr("other", "user.b", "22", 2, 0));
	EXPECT_OK(fsetxattr(fd, "user.c", "", 0, 0));
	EXPECT_EQ(fgetxattr(fd, "user.a", out, sizeof(out)), 1);
	EXPECT_EQ(lgetxattr("other", "user.b", NULL, 0), 2);
	EXPECT_STREQ(value_of("other", "user.c"), "");
	EXPECT(is_listed("other", "user.a") && is_listed("other", "user.c"));
	EXPECT_EQ(flistxattr(fd, out, sizeof(out)), EXPECT_OK(llistxattr("other", NULL, 0)));
	EXPECT_OK(fremovexattr(fd, "user.a"));
	EXPECT_OK(removexattr("other", "user.b"));
	EXPECT_OK(lremovexattr("other", "user.c"));
	EXPECT(!is_listed("other", "user.a") && !is_listed("other", "user.b"));
	EXPECT_STREQ(value_of("other", "user.c"), "ENODATA");
}

FILE_TEST(xattr, survive_other_changes)
{
	require_xattrs();
	EXPECT_STREQ(value_of("dir", "user.origin"), "fixture");
	put_file("file", "rewritten", 0644);
	EXPECT_OK(setxattr("file", "user.added", "x", 1, 0));
	EXPECT_OK(rename("file", "moved"));
	EXPECT_OK(link("moved", "linked"));
	EXPECT_STREQ(value_of("linked", "user.origin"), "fixture");
	EXPECT_STREQ(value_of("linked", "user.added"), "x");
	put_file("file", "", 0644);
	EXPECT_STREQ(value_of("file", "user.origin"), "ENODATA");
}

FILE_TEST(xattr, create_replace_and_remove)
{
	require_xattrs();
	EXPECT_ERRNO(setxattr("file", "user.origin", "x", 1, XATTR_CREATE), EEXIST);
	EXPECT_ERRNO(setxattr("file", "user.absent", "x", 1, XATTR_REPLACE), ENODATA);
	EXPECT_OK(setxattr("link", "user.origin", "x", 1, XATTR_REPLACE));
	EXPECT_STREQ(value_of("file", "user.origin"), "x");
	EXPECT_OK(removexattr("dir", "user.origin"));
	EXPECT(!is_listed("dir", "user.origin"));
	EXPECT_ERRNO(removexattr("dir", "user.origin"), ENODATA);
}

FILE_TEST(xattr, errors)
{
	const size_t too_large = XATTR_SIZE_MAX + 1;
	char small[2];

	require_xattrs();
	EXPECT_ERRNO(getxattr("file", "user.origin", small, sizeof(small)), ERANGE);
	EXPECT_ERRNO(listxattr("file", small, sizeof(small)), ERANGE);
	EXPECT_ERRNO(SYS(getxattr, "file", "user.origin", bad_address(), 64L), EFAULT);
	EXPECT_ERRNO(SYS(setxattr, "file", "user.a", bad_address(), 1L, 0), EFAULT);
	EXPECT_ERRNO(setxattr("file", "", "x", 1, 0), ERANGE);
	EXPECT_ERRNO(setxattr("file", xasprintf("user.%s", repeated('n', 251)), "x", 1, 0), ERANGE);
	EXPECT_ERRNO(setxattr("file", "user.a", repeated('v', too_large), too_large, 0), E2BIG);
	EXPECT_ERRNO(setxattr("file", "user.a", "x", 1, 4), EINVAL);
	EXPECT_ERRNO(setxattr("file", "unknown.a", "x", 1, 0), EOPNOTSUPP);
	EXPECT_ERRNO(lsetxattr("link", "user.a", "x", 1, 0), EPERM);
	EXPECT_ERRNO(lgetxattr("link", "user.origin", NULL, 0), ENODATA);
	EXPECT_STREQ(value_of("dangling", "user.a"), "ENOENT");
}

FILE_TEST(xattr, follow_permissions, .unprivileged = true)
{
	require_xattrs();
	EXPECT_ERRNO(setxattr("readonly", "user.a", "x", 1, 0), EACCES);
	EXPECT_ERRNO(setxattr("file", "trusted.a", "x", 1, 0), EPERM);
	EXPECT_OK(chmod("file", 0200));
	EXPECT_STREQ(value_of("file", "user.origin"), "EACCES");
}
