/* Questions that are asked again and again, as the fast path answers them. */
#include "test/guest/guest.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>

/* More than it takes for an answer to come from the view. */
#define ASK_AGAIN() for (int again = 0; again < 4; again++)

#define RACE_ROUNDS 1500

static const char *cwd(void)
{
	char *path = getcwd(NULL, 0);

	return path ? path : errno_name(errno);
}

static void *shared(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	EXPECT(memory != MAP_FAILED);
	return memory;
}

static void on_fault(int signal)
{
	_exit(3);
}

GUEST_TEST(repeat, bad_pointers_give_efault)
{
	int folder = OPEN("dir", O_RDONLY | O_DIRECTORY);
	void *read_only = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	void *past_end = mmap(NULL, PAGE, PROT_WRITE, MAP_PRIVATE, OPEN("empty", O_RDONLY), 0);
	void *const places[] = { NULL, bad_address(), past_end, (void *)-8L, (void *)(1L << 62) };
	struct stat st;

	EXPECT(signal(SIGSEGV, on_fault) != SIG_ERR && signal(SIGBUS, on_fault) != SIG_ERR);
	ASK_AGAIN() {
		EXPECT_STREQ(link_target("link"), "file");
		EXPECT(exists("file") && cwd()[0] == '/');
		EXPECT_ERRNO(SYS(stat, "file", read_only), EFAULT);
		EXPECT_ERRNO(SYS(stat, before_bad_address("file", 4), &st), EFAULT);
		EXPECT_OK(SYS(stat, before_bad_address("file", 5), &st));
		for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
			EXPECT_ERRNO(SYS(stat, places[i], &st), EFAULT);
			EXPECT_ERRNO(SYS(stat, "file", places[i]), EFAULT);
			EXPECT_ERRNO(SYS(readlink, "link", places[i], 9L), EFAULT);
			EXPECT_ERRNO(SYS(getcwd, places[i], (long)PATH_MAX), EFAULT);
			EXPECT_ERRNO(SYS(getdents64, folder, places[i], PAGE), EFAULT);
			EXPECT_ERRNO(SYS(getresuid, &st, &st, places[i]), EFAULT);
		}
	}
}

FILE_TEST(repeat, writes_show_by_path_and_by_descriptor)
{
	int reader = OPEN("file", O_RDONLY);

	for (off_t size = 11; size < 20; size++) {
		int fd = OPEN("file", O_WRONLY | O_APPEND);

		ASK_AGAIN()
			EXPECT_EQ(LSTAT("file").st_size, size - 1);
		put_text(fd, "x");
		ASK_AGAIN() {
			EXPECT_EQ(LSTAT("file").st_size, size);
			EXPECT_EQ(FSTAT(fd).st_size, size);
		}
		close(fd);
		if (size == 15)
			close(reader);
		ASK_AGAIN()
			EXPECT_EQ(LSTAT("file").st_size, size);
	}
}

/* Once a change has returned, no process may see what was before it. */
FILE_TEST(repeat, another_process_never_sees_the_past)
{
	_Atomic long *done = shared(sizeof(*done));
	pid_t writer = EXPECT_OK(fork());

	for (long round = 1; writer == 0 && round <= RACE_ROUNDS; round++) {
		const struct timespec times[2] = { { OLD_TIME + round, 0 },
						   { OLD_TIME + round, 0 } };

		if (round % 2)
			put_file("next", "", 0644);
		EXPECT_OK(utimensat(AT_FDCWD, round % 2 ? "next" : "dir/inner", times, 0));
		if (round % 2)
			EXPECT_OK(rename("next", "dir/inner"));
		*done = round;
	}
	if (writer == 0)
		_exit(0);
	for (long seen = 0; seen < RACE_ROUNDS; sched_yield()) {
		seen = *done;
		EXPECT(LSTAT("dirlink/inner").st_mtime >= OLD_TIME + seen);
	}
	EXPECT_EQ(exit_code(writer), 0);
}

static void in_thread(void *(*work)(void *), void *argument)
{
	pthread_t thread;

	EXPECT_EQ(pthread_create(&thread, NULL, work, argument), 0);
	EXPECT_EQ(pthread_join(thread, NULL), 0);
}

static void *enter_dir(void *alone)
{
	if (alone)
		EXPECT_OK(unshare(CLONE_FS));
	EXPECT_OK(chdir("dir"));
	ASK_AGAIN()
		EXPECT(exists("inner") && !exists("other"));
	return NULL;
}

GUEST_TEST(repeat, each_thread_has_its_own_working_folder)
{
	const char *start = cwd();

	ASK_AGAIN()
		EXPECT(!exists("inner") && exists("other"));
	in_thread(enter_dir, &(bool){ true });
	ASK_AGAIN() {
		EXPECT(!exists("inner") && exists("other"));
		EXPECT_STREQ(cwd(), start);
	}
	in_thread(enter_dir, NULL);
	ASK_AGAIN()
		EXPECT(exists("inner") && !exists("other"));
}

static int enter_dir_and_end(void *unused)
{
	enter_dir(NULL);
	return 0;
}

static void in_clone(int flags)
{
	static _Alignas(16) char stack[1 << 16];

	EXPECT_EQ(exit_code(EXPECT_OK(
			  clone(enter_dir_and_end, stack + sizeof(stack), flags | SIGCHLD, NULL))),
		  0);
}

GUEST_TEST(repeat, a_child_moves_only_those_that_share_its_folder)
{
	ASK_AGAIN()
		EXPECT(!exists("inner"));
	in_clone(CLONE_VM | CLONE_VFORK);
	ASK_AGAIN()
		EXPECT(!exists("inner"));
	in_clone(CLONE_FS);
	ASK_AGAIN()
		EXPECT(exists("inner"));
}

FILE_TEST(repeat, working_folder_follows_its_parents)
{
	const char *top = cwd();

	EXPECT_OK(chdir("dir/sub"));
	ASK_AGAIN()
		EXPECT_STREQ(cwd(), xasprintf("%s/dir/sub", top));
	EXPECT_OK(rename("../../dir", "../../emptydir/moved"));
	ASK_AGAIN() {
		EXPECT_STREQ(cwd(), xasprintf("%s/emptydir/moved/sub", top));
		EXPECT(exists("../../moved") && !exists("../../file"));
	}
	EXPECT_OK(unlink("deep"));
	EXPECT_OK(rmdir("../sub"));
	ASK_AGAIN()
		EXPECT_STREQ(cwd(), "ENOENT");
}

static void *drop_to_alice(void *unused)
{
	EXPECT_OK(SYS(setresuid, ALICE, ALICE, 0));
	ASK_AGAIN() {
		EXPECT_EQ(geteuid(), ALICE);
		EXPECT_ERRNO(access("dir/inner", F_OK), EACCES);
	}
	return NULL;
}

GUEST_TEST(repeat, each_thread_has_its_own_ids, .needs_root = true)
{
	EXPECT_OK(chmod("dir", 0700));
	ASK_AGAIN()
		EXPECT(geteuid() == 0 && exists("dir/inner"));
	in_thread(drop_to_alice, NULL);
	ASK_AGAIN()
		EXPECT(geteuid() == 0 && exists("dir/inner"));
	drop_to_alice(NULL);
}

GUEST_TEST(repeat, a_new_root_ends_the_way_up, .needs_root = true)
{
	ASK_AGAIN()
		EXPECT(exists("dir/../file") && exists("/usr") && access("dir/up", F_OK) == 0);
	EXPECT_OK(chroot("dir"));
	EXPECT_OK(chdir("/"));
	ASK_AGAIN() {
		EXPECT(!exists("../file") && !exists("/usr") && exists("/../inner"));
		EXPECT_ERRNO(access("up", F_OK), ENOENT);
		EXPECT_STREQ(cwd(), "/");
	}
}

GUEST_TEST(repeat, a_filter_sees_every_call)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_access, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EDOM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog filter = { ARRAY_SIZE(steps), steps };

	EXPECT_OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	ASK_AGAIN()
		EXPECT_OK(SYS(access, "file", F_OK));
	pid_t child = EXPECT_OK(fork());
	EXPECT_OK(child ? prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)
			: SYS(seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter));
	ASK_AGAIN()
		EXPECT_ERRNO(SYS(access, "file", F_OK), EDOM);
	if (child)
		EXPECT_EQ(exit_code(child), 0);
}
