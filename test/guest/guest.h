/*
 * The behaviour suite: cases that hold on Linux, and so must hold in the sandbox.
 *
 * A case is a process of its own, so it need not free, close or restore anything. It starts with
 * umask 022 in a folder that holds the tree of fixture.h, and must change nothing outside it.
 */
#pragma once

#include "platform/util.h"
#include "test/guest/fixture.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

struct guest_case {
	const char *id;
	void (*run)(void);
	bool both_trees;   /* see FILE_TEST */
	bool needs_root;   /* skipped unless the suite is run by root */
	bool unprivileged; /* never run as root */
	bool sandbox_only; /* a boundary check, which Linux itself would fail */
	struct guest_case *next;
};

void guest_register(struct guest_case *test);

/* Defines a case. Options follow its name, as in GUEST_TEST(ids, setuid, .needs_root = true). */
#define GUEST_TEST(area, name, ...)                                             \
	static void test_##area##_##name(void);                                 \
	__attribute__((constructor)) static void register_##area##_##name(void) \
	{                                                                       \
		static struct guest_case test = { .id = #area "/" #name,        \
						  .run = test_##area##_##name,  \
						  __VA_ARGS__ };                \
		guest_register(&test);                                          \
	}                                                                       \
	static void test_##area##_##name(void)

/* Also defines NAME-new, which runs on a tree that the case's own process has just made. */
#define FILE_TEST(area, name, ...) GUEST_TEST(area, name, .both_trees = true, __VA_ARGS__)

#define EXIT_SKIPPED 77

/* A failed expectation ends the process with status 1. In a child, check that with exit_code(). */
_Noreturn void guest_fail(const char *file, int line, const char *format, ...) PRINTF_LIKE(3);
_Noreturn void guest_skip(const char *reason);
const char *errno_name(int error);

#define FAIL(...) guest_fail(__FILE__, __LINE__, __VA_ARGS__)
#define SKIP(reason) guest_skip(reason)

struct expectation {
	const char *file;
	int line;
	const char *source;
};

#define HERE(source) ((struct expectation){ __FILE__, __LINE__, source })

long expect_ok(struct expectation at, long result);
void expect_errno(struct expectation at, long result, int expected);
void expect_equal(struct expectation at, long long actual, long long expected);
void expect_same_text(struct expectation at, const char *actual, const char *expected);

#define EXPECT(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))
#define EXPECT_EQ(actual, expected) expect_equal(HERE(#actual), actual, expected)
#define EXPECT_STREQ(actual, expected) expect_same_text(HERE(#actual), actual, expected)

/* For calls that fail with -1 and errno. EXPECT_OK yields the result. */
#define EXPECT_OK(call) ({ (__typeof__(call))expect_ok(HERE(#call), (long)(call)); })
#define EXPECT_ERRNO(call, error) expect_errno(HERE(#call), (long)(call), error)

/* The very syscall named, where libc might choose another. */
#define SYS(name, ...) syscall(SYS_##name, ##__VA_ARGS__)

#define OPEN(path, flags) EXPECT_OK(open(path, flags, 0644))
#define LSTAT(path)                           \
	({                                    \
		struct stat st_;              \
		EXPECT_OK(lstat(path, &st_)); \
		st_;                          \
	})
#define FSTAT(fd)                           \
	({                                  \
		struct stat st_;            \
		EXPECT_OK(fstat(fd, &st_)); \
		st_;                        \
	})
#define PERMISSIONS(path) (LSTAT(path).st_mode & 07777)

#define PAGE 4096L
#define CLOSED_FD 900

/* Made-up ids, for cases that run as root. */
#define ALICE 4101
#define BOB 4102
#define STAFF 4201

/* Files. Those that return text yield an errno's name, such as "ENOENT", when they fail. */
const char *contents(const char *path);
const char *fd_contents(int fd); /* from offset 0 if `fd` can seek, else up to its end */
const char *link_target(const char *path);
const char *listing(const char *path); /* sorted, with spaces between, without . and .. */
bool exists(const char *path);
bool same_file(struct stat a, struct stat b);
void put_text(int fd, const char *text);
void put_file(const char *path, const char *text, mode_t mode);
void copy_file(const char *from, const char *to, mode_t mode);

const char *absolute(const char *name);     /* below the working folder */
const char *fd_path(int fd);                /* /proc/self/fd/N */
const char *program_path(const char *name); /* one of test/guest/programs */
char *repeated(char byte, size_t count);

/* An address that cannot be read, and a copy of `data` that ends just before one. */
void *bad_address(void);
void *before_bad_address(const void *data, size_t size);

/* Waits for a child. Returns its exit status, or 128 + the signal that ended it. */
int exit_code(pid_t child);

/* For root: takes these ids for good, with no further groups. */
void become(uid_t uid, gid_t gid);

/* Tells another process or thread that a point was reached. */
struct event {
	int fds[2];
};

struct event event_new(void);
void event_post(struct event event);
void event_wait(struct event event);
/* Whether nothing is posted for a while. A slow machine can only make this more true. */
bool event_stays_quiet(struct event event);

/*
 * Handles SIGALRM with `sa_flags`, and raises it every `period_us`. Because it repeats, a call
 * that blocks is interrupted however late it starts.
 */
void start_ticks(long period_us, int sa_flags);
void stop_ticks(void);
extern volatile sig_atomic_t ticks;
