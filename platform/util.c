#include "platform/util.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#include <sys/ptrace.h>
#endif

void fatal(const char *format, ...)
{
	char message[1024];
	va_list args;

	va_start(args, format);
	(void)vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	(void)fprintf(stderr, "runsbx: %s\n", message);
	_exit(125);
}

static void *must_have(void *memory)
{
	if (!memory)
		fatal("out of memory; free some, or raise the limit that runsbx runs under");
	return memory;
}

void *xcalloc(size_t count, size_t size)
{
	return must_have(calloc(MAX(count, 1), MAX(size, 1)));
}

void *xreallocarray(void *old, size_t count, size_t size)
{
	return must_have(reallocarray(old, MAX(count, 1), MAX(size, 1)));
}

void *xmemdup(const void *data, size_t size)
{
	void *copy = must_have(malloc(MAX(size, 1)));

	return size ? memcpy(copy, data, size) : copy;
}

char *xstrdup(const char *text)
{
	return must_have(strdup(text));
}

char *xasprintf(const char *format, ...)
{
	char *text;
	va_list args;

	va_start(args, format);
	if (vasprintf(&text, format, args) < 0)
		text = NULL;
	va_end(args);
	return must_have(text);
}

int format_into(char *out, size_t size, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	int length = vsnprintf(out, size, format, args);
	va_end(args);
	return length < 0 || (size_t)length >= size ? -ENAMETOOLONG : length;
}

int parse_index(const char *text)
{
	long value = 0;

	if (!text[0] || (text[0] == '0' && text[1]))
		return -EINVAL;
	for (; *text; text++) {
		if (*text < '0' || *text > '9')
			return -EINVAL;
		value = value * 10 + (*text - '0');
		if (value > INT_MAX)
			return -EINVAL;
	}
	return (int)value;
}

int64_t monotonic_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NS_PER_SEC + now.tv_nsec;
}

struct timespec wall_clock(void)
{
	struct timespec now;

	/* The host stamps memfds with this clock. A finer one would date a folder after a file
	 * that is written later. */
	clock_gettime(CLOCK_REALTIME_COARSE, &now);
	return now;
}

int write_all(int fd, const void *data, size_t size)
{
	const char *next = data;

	while (size > 0) {
		ssize_t written = write(fd, next, size);

		if (written < 0 && errno == EINTR)
			continue;
		if (written < 0)
			return last_error();
		next += written;
		size -= (size_t)written;
	}
	return 0;
}

ssize_t read_small_file(int dirfd, const char *path, char *out, size_t size)
{
	autoclose int fd = check(openat(dirfd, path, O_RDONLY | O_CLOEXEC));

	if (fd < 0)
		return fd;
	ssize_t length = check_long(read(fd, out, size - 1));
	if (length >= 0)
		out[length] = '\0';
	return length;
}

#ifdef __SANITIZE_ADDRESS__
/* The leak check needs ptrace, and would make a fatal error of a host that forbids it. */
int __lsan_is_turned_off(void)
{
	return ptrace(PTRACE_GETEVENTMSG, 0, NULL, NULL) < 0 && errno != ESRCH;
}
#endif
