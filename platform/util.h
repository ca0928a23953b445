/*
 * Small helpers that every layer uses.
 *
 * The error convention, everywhere: a function that can fail returns a negative errno, and
 * leaves nothing behind when it does. Descriptors and memory are released by scope, and
 * ownership is handed on with take_fd() or take_ptr().
 */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>
#include <time.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define container_of(ptr, type, member) ((type *)(void *)((char *)(ptr)-offsetof(type, member)))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* `unit` is a power of two. */
#define ALIGN_DOWN(value, unit) ((value) & ~((uint64_t)(unit)-1))
#define ALIGN_UP(value, unit) ALIGN_DOWN((value) + (unit)-1, unit)

#define NS_PER_MS 1000000LL
#define NS_PER_SEC 1000000000LL

#define PRINTF_LIKE(index) __attribute__((format(printf, index, (index) + 1)))

/* The failure that libc just reported, as a negative errno. */
static inline int last_error(void)
{
	int err = -errno;

	return err < 0 ? err : -EIO;
}

/* Turns libc's "-1 and errno" into a negative errno. */
static inline int check(int result)
{
	return result < 0 ? last_error() : result;
}

static inline long check_long(long result)
{
	return result < 0 ? last_error() : result;
}

/* Closes *fd unless it is negative, and leaves -1 there. */
static inline void close_fd(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

static inline void free_indirect(void *pointer)
{
	free(*(void **)pointer);
}

#define autoclose __attribute__((cleanup(close_fd)))
#define autofree __attribute__((cleanup(free_indirect)))

static inline int take_fd(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

#define take_ptr(pointer)                                   \
	({                                                  \
		__typeof__(*(pointer)) taken_ = *(pointer); \
		*(pointer) = NULL;                          \
		taken_;                                     \
	})

static inline bool streq(const char *a, const char *b)
{
	return strcmp(a, b) == 0;
}

/* What follows `prefix` in `text`, or NULL if `text` starts otherwise. */
static inline const char *skip_prefix(const char *text, const char *prefix)
{
	size_t length = strlen(prefix);

	return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

/* Prints "runsbx: MESSAGE" and exits with status 125. For states that cannot be survived. */
_Noreturn void fatal(const char *format, ...) PRINTF_LIKE(1);

/*
 * Allocation that ends the process rather than fail. Whatever a guest can make the sentry
 * allocate is bounded first, so a failure here is the host's doing.
 */
void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull, malloc));
void *xreallocarray(void *old, size_t count, size_t size) __attribute__((returns_nonnull));
void *xmemdup(const void *data, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xasprintf(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));

/* snprintf() that returns the length, or -ENAMETOOLONG if the text was cut. */
int format_into(char *out, size_t size, const char *format, ...) PRINTF_LIKE(3);

/* The value of a canonical decimal number ("0", "17", never "017" or "+1"), or -EINVAL. */
int parse_index(const char *text);

int64_t monotonic_ns(void);

/* The wall clock as file systems stamp it. */
struct timespec wall_clock(void);

/* Below, at or above zero, as `a` is before, at or after `b`. */
static inline int time_compare(struct timespec a, struct timespec b)
{
	if (a.tv_sec != b.tv_sec)
		return a.tv_sec < b.tv_sec ? -1 : 1;
	return (a.tv_nsec > b.tv_nsec) - (a.tv_nsec < b.tv_nsec);
}

/* Writes all of `data` to a blocking descriptor. */
int write_all(int fd, const void *data, size_t size);

/* Reads a small file with one read() and terminates it. Returns its length. */
ssize_t read_small_file(int dirfd, const char *path, char *out, size_t size);
