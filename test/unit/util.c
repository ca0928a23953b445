#include "platform/util.h"

#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>

Test(util, alignment)
{
	cr_assert_eq(ALIGN_UP(0, 4096), 0);
	cr_assert_eq(ALIGN_UP(1, 4096), 4096);
	cr_assert_eq(ALIGN_UP(4096, 4096), 4096);
	cr_assert_eq(ALIGN_DOWN((1ULL << 40) + 4095, 4096U), 1ULL << 40);
}

Test(util, check_makes_errors_negative)
{
	cr_assert_eq(check(3), 3);
	cr_assert_eq(check(close(-1)), -EBADF);
	cr_assert_eq(check_long(1L << 40), 1L << 40);
	errno = 0;
	cr_assert_eq(last_error(), -EIO);
}

Test(util, scope_closes_what_was_not_taken)
{
	int dropped, taken;

	{
		autoclose int first = memfd_create("first", MFD_CLOEXEC);
		autoclose int second = memfd_create("second", MFD_CLOEXEC);

		dropped = first;
		taken = take_fd(&second);
	}
	cr_assert_eq(check(fcntl(dropped, F_GETFD)), -EBADF);
	cr_assert_eq(close(taken), 0);
}

Test(util, take_ptr_hands_over)
{
	autofree char *first = xasprintf("%s %d", "text", 1);
	autofree char *second = take_ptr(&first);

	cr_assert_null(first);
	cr_assert_str_eq(second, "text 1");
}

Test(util, skip_prefix)
{
	cr_assert_str_eq(skip_prefix("name=value", "name="), "value");
	cr_assert_str_eq(skip_prefix("name", "name"), "");
	cr_assert_null(skip_prefix("nam", "name"));
}

Test(util, format_into_reports_a_cut)
{
	char out[4];

	cr_assert_eq(format_into(out, sizeof(out), "%d", 123), 3);
	cr_assert_str_eq(out, "123");
	cr_assert_eq(format_into(out, sizeof(out), "%d", 1234), -ENAMETOOLONG);
}

Test(util, parse_index_takes_only_canonical_numbers)
{
	static const char *const bad[] = {
		"", "00", "017", "+1", "-1", " 1", "1 ", "0x1", "2147483648", "18446744073709551617"
	};

	cr_assert_eq(parse_index("0"), 0);
	cr_assert_eq(parse_index("170"), 170);
	cr_assert_eq(parse_index("2147483647"), INT_MAX);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		cr_assert_eq(parse_index(bad[i]), -EINVAL, "\"%s\"", bad[i]);
}

Test(util, small_files_are_cut_and_terminated)
{
	autoclose int fd = memfd_create("small", MFD_CLOEXEC);
	autofree char *path = xasprintf("/proc/self/fd/%d", fd);
	char out[8];

	cr_assert_eq(write_all(fd, "abc", 3), 0);
	cr_assert_eq(read_small_file(AT_FDCWD, path, out, sizeof(out)), 3);
	cr_assert_str_eq(out, "abc");
	cr_assert_eq(write_all(fd, "defghij", 7), 0);
	cr_assert_eq(read_small_file(AT_FDCWD, path, out, sizeof(out)), 7);
	cr_assert_str_eq(out, "abcdefg");
	cr_assert_eq(read_small_file(fd, "x", out, sizeof(out)), -ENOTDIR);
	cr_assert_eq(write_all(-1, "x", 1), -EBADF);
}

Test(util, fatal_exits_with_125, .init = cr_redirect_stderr, .exit_code = 125)
{
	fatal("no way on");
}
