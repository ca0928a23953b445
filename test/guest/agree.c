/* Through libc, which a sandbox patches, random questions get the answers of a bare syscall. */
#include "test/guest/guest.h"

#include <grp.h>
#include <sys/xattr.h>

#define STEPS 1200
#define ANSWER_SIZE 2048

static uint64_t random_state = 0x5eed;

static unsigned int below(size_t limit)
{
	random_state = random_state * 6364136223846793005ULL + 1442695040888963407ULL;
	return (unsigned int)((random_state >> 33) % limit);
}

#define ONE_OF(type, ...)                               \
	({                                              \
		const type choices[] = { __VA_ARGS__ }; \
		choices[below(ARRAY_SIZE(choices))];    \
	})

struct question {
	long nr, arg[5];
};

/* With its number in a register, and behind a branch, this is a site that is never patched. */
static __attribute__((noinline)) long bare(const struct question *question)
{
	long result = question->nr;

	if (result < 0)
		abort();
	register long r10 __asm__("r10") = question->arg[3];
	register long r8 __asm__("r8") = question->arg[4];
	__asm__ volatile("syscall"
			 : "+a"(result)
			 : "D"(question->arg[0]), "S"(question->arg[1]), "d"(question->arg[2]),
			   "r"(r10), "r"(r8)
			 : "rcx", "r11", "memory");
	return result;
}

static long through_libc(const struct question *question)
{
	const long *arg = question->arg;
	long result = syscall(question->nr, arg[0], arg[1], arg[2], arg[3], arg[4]);

	return result < 0 ? -errno : result;
}

/* None of these leads above the working folder, from which paths that change things start. */
static const char *random_name(void)
{
	return ONE_OF(char *, "file", "dir", "dir", "sub", "link", "dirlink", "sublink", "new",
		      "inner", "hard1", "hard2", "emptydir", "dangling", "loop");
}

static const char *plain_path(void)
{
	return below(3) ? random_name() : xasprintf("dir/%s", random_name());
}

static const char *odd_path(void)
{
	const char *path = below(12) ? "" : absolute("");

	for (unsigned int parts = below(4); parts > 0; parts--)
		path = xasprintf("%s%s%s", path,
				 below(4) ? random_name() : ONE_OF(char *, ".", "up", "dir/.."),
				 parts > 1 || !below(6) ? ONE_OF(char *, "/", "/", "//") : "");
	return path;
}

/* Most of these fail, which is as good. */
static void change_something(int *fds, size_t fd_count)
{
	const char *path = plain_path(), *other = plain_path();
	int *fd = &fds[below(fd_count)];

	switch (below(10)) {
	case 0:
		SYS(rename, path, other);
		break;
	case 1:
		SYS(unlinkat, AT_FDCWD, path, ONE_OF(int, 0, AT_REMOVEDIR));
		break;
	case 2:
		SYS(mkdir, path, 0755);
		break;
	case 3:
		SYS(symlink, xasprintf("%s%s", other, below(4) ? "" : "/"), path);
		break;
	case 4:
		SYS(chmod, path, ONE_OF(int, 0755, 0755, 0644, 0070, 0705, 0311));
		break;
	case 5:
		SYS(link, path, other);
		break;
	case 6:
		SYS(write, *fd, "more", 4L);
		break;
	case 7:
		SYS(lchown, path, -1, ONE_OF(int, STAFF, BOB, ALICE));
		break;
	default:
		close(*fd);
		*fd = open(path, ONE_OF(int, O_RDONLY, O_DIRECTORY, O_PATH, O_RDWR | O_CREAT),
			   0644);
	}
}

static struct question random_question(int fd, long path, long answer)
{
	long at = below(2) ? AT_FDCWD : fd, mode = below(8);
	long flags = ONE_OF(long, 0, 0, AT_SYMLINK_NOFOLLOW, AT_EMPTY_PATH);

	return ONE_OF(struct question, { SYS_stat, { path, answer } },
		      { SYS_lstat, { path, answer } }, { SYS_fstat, { fd, answer } },
		      { SYS_newfstatat, { at, path, answer, flags } },
		      { SYS_statx, { at, path, flags, STATX_BASIC_STATS, answer } },
		      { SYS_access, { path, mode } },
		      { SYS_faccessat2, { at, path, mode, flags | AT_EACCESS } },
		      { SYS_readlinkat, { at, path, answer, 1 + mode } },
		      { SYS_openat, { at, path, flags ? O_NOFOLLOW : 0 } },
		      { SYS_getdents64, { fd, answer, mode * mode * 16 } },
		      { SYS_fcntl, { fd, F_GETFL } }, { SYS_getcwd, { answer, mode * 40 } },
		      { SYS_getresgid, { answer, answer + 4, answer + 8 } });
}

struct reply {
	long result, position;
	char bytes[ANSWER_SIZE];
};

static void ask(long (*way)(const struct question *), const struct question *question, int fd,
		off_t position, struct reply *reply)
{
	memset(reply, 0, sizeof(*reply));
	lseek(fd, position, SEEK_SET);
	reply->result = way(question);
	reply->position = lseek(fd, 0, SEEK_CUR);
	if (question->nr == SYS_openat && reply->result >= 0)
		close((int)reply->result);
}

static void compare_answers(void)
{
	static struct reply reply, first, expected;
	int fds[] = { OPEN("dir", O_DIRECTORY), OPEN("many", O_DIRECTORY), OPEN("file", O_RDONLY) };

	for (int step = 0; step < STEPS; step++) {
		int fd = fds[below(ARRAY_SIZE(fds))];
		const char *path = odd_path();
		struct question question = random_question(fd, (long)path, (long)reply.bytes);
		off_t position = below(4) ? lseek(fd, 0, SEEK_CUR) : 0;

		ask(through_libc, &question, fd, position, &reply);
		first = reply;
		ask(bare, &question, fd, position, &reply);
		expected = reply;
		ask(through_libc, &question, fd, position, &reply);
		if (memcmp(&first, &expected, sizeof(reply)) != 0 ||
		    memcmp(&reply, &expected, sizeof(reply)) != 0)
			FAIL("step %d, call %ld on '%s': %ld and %ld, not %ld", step, question.nr,
			     path, first.result, reply.result, expected.result);
		if (!below(5))
			change_something(fds, ARRAY_SIZE(fds));
	}
}

FILE_TEST(agree, as_the_caller, .sandbox_only = true)
{
	compare_answers();
}

/* All through libc first, since a bare call has the sentry publish its answer. */
static void compare_all(int folder, int file, const char *change)
{
	static const char *const paths[] = { ".",     "file", "dir",       "dir/sub/..", "hard1",
					     "hard2", "new",  "dir/inner", "link" };
	static struct reply reply, first[ARRAY_SIZE(paths) + 2];
	const long answer = (long)reply.bytes;
	struct question questions[ARRAY_SIZE(first)] = {
		{ SYS_getdents64, { folder, answer, ANSWER_SIZE } },
		{ SYS_fstat, { file, answer } },
	};

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		questions[i + 2] = (struct question){ SYS_lstat, { (long)paths[i], answer } };
	for (size_t i = 0; i < ARRAY_SIZE(questions); i++) {
		ask(through_libc, &questions[i], folder, 0, &reply);
		first[i] = reply;
	}
	/* Often enough that a changed file is found to be closed. */
	for (size_t i = 0; i < 4 * ARRAY_SIZE(questions); i++) {
		const size_t which = i % ARRAY_SIZE(questions);

		ask(bare, &questions[which], folder, 0, &reply);
		if (memcmp(&first[which], &reply, sizeof(reply)) != 0)
			FAIL("question %zu has an old answer after %s", which, change);
	}
}

#define COMPARE_AFTER(change) ((void)(change), compare_all(folder, file, #change))

FILE_TEST(agree, after_each_kind_of_change, .sandbox_only = true)
{
	const struct timespec times[2] = { { OLD_TIME - 9, 0 }, { OLD_TIME + 9, 0 } };
	const int folder = OPEN("dir/sub", O_DIRECTORY), file = OPEN("file", O_RDONLY);

	COMPARE_AFTER(0);
	COMPARE_AFTER(setxattr("file", "user.a", "b", 1, 0));
	COMPARE_AFTER(EXPECT_OK(truncate("file", 3)));
	COMPARE_AFTER(EXPECT_OK(fchmod(file, 0600)));
	COMPARE_AFTER(put_file("new", "text", 0644));
	COMPARE_AFTER(EXPECT_OK(utimensat(AT_FDCWD, "new", times, 0)));
	COMPARE_AFTER(contents("new"));
	COMPARE_AFTER(EXPECT_OK(truncate("new", 1 << 20)));
	COMPARE_AFTER(EXPECT_OK(link("new", "dir/sub/second")));
	COMPARE_AFTER(EXPECT_OK(unlink("dir/sub/deep")));
	COMPARE_AFTER(EXPECT_OK(rename("dir/inner", "hard1")));
	COMPARE_AFTER(EXPECT_OK(rename("dir/sub", "emptydir/sub")));
	COMPARE_AFTER(EXPECT_OK(renameat2(AT_FDCWD, "dir", AT_FDCWD, "emptydir", RENAME_EXCHANGE)));
	COMPARE_AFTER(EXPECT_OK(unlink("dir/sub/second")));
	COMPARE_AFTER(EXPECT_OK(rmdir("dir/sub")));
}

GUEST_TEST(agree, as_a_member_of_groups, .sandbox_only = true, .needs_root = true)
{
	EXPECT_OK(chmod(".", 0777));
	EXPECT_OK(chown("dir", ALICE, STAFF));
	EXPECT_OK(chown("file", 0, STAFF));
	EXPECT_OK(chmod("file", 0646));
	EXPECT_OK(setgroups(1, (gid_t[]){ STAFF }));
	EXPECT_OK(setresgid(BOB, ALICE, 0));
	EXPECT_OK(setresuid(BOB, ALICE, 0));
	compare_answers();
}
