/* What stands behind the EXPECT macros. */
#include "test/guest/guest.h"

#include <stdarg.h>

void guest_fail(const char *file, int line, const char *format, ...)
{
	char message[2048];
	int error = errno;
	va_list args;

	va_start(args, format);
	(void)vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	dprintf(STDERR_FILENO, "%s:%d: %s (errno: %s)\n", file, line, message, errno_name(error));
	_exit(1);
}

void guest_skip(const char *reason)
{
	dprintf(STDOUT_FILENO, "%s", reason);
	_exit(EXIT_SKIPPED);
}

const char *errno_name(int error)
{
	const char *name = strerrorname_np(error);

	return name ? name : xasprintf("%d", error);
}

long expect_ok(struct expectation at, long result)
{
	if (result == -1)
		guest_fail(at.file, at.line, "%s failed", at.source);
	return result;
}

void expect_errno(struct expectation at, long result, int expected)
{
	if (result != -1)
		guest_fail(at.file, at.line, "%s returned %ld, but should fail with %s", at.source,
			   result, errno_name(expected));
	if (errno != expected)
		guest_fail(at.file, at.line, "%s should fail with %s", at.source,
			   errno_name(expected));
}

void expect_equal(struct expectation at, long long actual, long long expected)
{
	if (actual != expected)
		guest_fail(at.file, at.line, "%s is %lld (%#llo), not %lld (%#llo)", at.source,
			   actual, actual, expected, expected);
}

void expect_same_text(struct expectation at, const char *actual, const char *expected)
{
	if (!actual || !streq(actual, expected))
		guest_fail(at.file, at.line, "%s is \"%.600s\", not \"%.600s\"", at.source,
			   actual ? actual : "(null)", expected);
}
