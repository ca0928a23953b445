/* Guards that test/guest/refusal.c leaves out. Each attempt is harmless if it succeeds. */
#include "platform/x86_64/stub_abi.h"
#include "test/guest/guest.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/uio.h>

#define STUB ((char *)STUB_START)

/* As with a program that tidies up descriptors it knows nothing of. */
GUEST_TEST(boundary, sweep_of_unknown_descriptors_breaks_nothing)
{
	for (int fd = 3; fd < 2048; fd++) {
		int copy = dup(fd);

		setsockopt(fd, SOL_SOCKET, SO_PEEK_OFF, &(int){ 1 }, sizeof(int));
		shutdown(fd, SHUT_RDWR);
		shutdown(copy, SHUT_RDWR);
		close(copy);
	}
	EXPECT_STREQ(contents("file"), FILE_TEXT);
}

/* Had the socket no data, Linux would wait with the pipe locked against the sentry. */
GUEST_TEST(boundary, pipe_cannot_be_locked_by_a_wait, .sandbox_only = true)
{
	int pair[2], ends[2];

	EXPECT_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
	EXPECT_OK(pipe(ends));
	put_text(pair[1], "ab");
	put_text(ends[1], "c");
	EXPECT_ERRNO(sendfile(ends[1], pair[0], NULL, 1), EINVAL);
	EXPECT_ERRNO(splice(pair[0], NULL, ends[1], NULL, 1, 0), EINVAL);
	EXPECT_ERRNO(splice(ends[0], NULL, pair[0], NULL, 1, 0), EINVAL);
	EXPECT_ERRNO(sendfile(ends[1], pair[0], &(off_t){ 0 }, 1), ESPIPE);
	EXPECT_ERRNO(splice(pair[0], &(off_t){ 0 }, ends[1], NULL, 1, 0), EINVAL);
	EXPECT_ERRNO(splice(ends[0], NULL, pair[0], &(off_t){ 0 }, 1, 0), EINVAL);
}

GUEST_TEST(boundary, transfers_without_an_offset_move_the_position)
{
	int in = OPEN("file", O_RDONLY), out = OPEN("new", O_WRONLY | O_CREAT), ends[2];

	EXPECT_OK(pipe(ends));
	EXPECT_EQ(sendfile(out, in, NULL, 1), 1);
	EXPECT_EQ(splice(in, NULL, ends[1], NULL, 2, 0), 2);
	EXPECT_EQ(splice(ends[0], NULL, out, NULL, 2, 0), 2);
	EXPECT_EQ(sendfile(out, in, NULL, PAGE), strlen(FILE_TEXT) - 3);
	EXPECT_STREQ(contents("new"), FILE_TEXT);
}

/* The kernel takes only the lower half of the number, so the filter must too. */
GUEST_TEST(boundary, unknown_numbers, .sandbox_only = true)
{
	static const long numbers[] = { -1, -2, 400, 511, 512, 547, 1000, INT_MAX, INT_MIN };

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		EXPECT_ERRNO(syscall(numbers[i], 0L, 0L, 0L), ENOSYS);
	EXPECT_ERRNO(syscall(1L << 32 | SYS_clone3, NULL, 0L), ENOSYS);
}

/* Linux refuses these pairs with EINVAL whatever the caller's privilege, and before it makes any.
 */
GUEST_TEST(boundary, each_namespace_flag, .sandbox_only = true)
{
	static const long flags[] = { CLONE_NEWNS,   CLONE_NEWCGROUP, CLONE_NEWUTS, CLONE_NEWIPC,
				      CLONE_NEWUSER, CLONE_NEWPID,    CLONE_NEWNET };

	for (size_t i = 0; i < ARRAY_SIZE(flags); i++) {
		EXPECT_ERRNO(SYS(clone, flags[i] | CLONE_THREAD, NULL, NULL, NULL, 0L), EPERM);
		EXPECT_ERRNO(SYS(unshare, flags[i] | CLONE_VFORK), EPERM);
	}
}

/* An untraced child would be unknown to the sentry, which could neither serve nor end it. */
GUEST_TEST(boundary, untraced_clone_is_served)
{
	pid_t child = EXPECT_OK(SYS(clone, CLONE_UNTRACED | SIGCHLD, NULL, NULL, NULL, 0L));

	if (child == 0) {
		EXPECT_STREQ(contents("file"), FILE_TEXT);
		execl("/bin/true", "true", NULL);
		_exit(1);
	}
	EXPECT_EQ(exit_code(child), 0);
}

static void expect_stub_intact(void)
{
	const char *volatile constant = STUB;

	EXPECT_STREQ(constant, "/proc/thread-self/exe");
}

GUEST_TEST(boundary, stub_is_guarded_to_its_last_page, .sandbox_only = true)
{
	const int fixed = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;

	for (char *page = STUB; page < (char *)STUB_END; page += PAGE) {
		EXPECT_EQ(munmap(page, PAGE), -1);
		EXPECT_EQ(mprotect(page, PAGE, PROT_READ), -1);
		EXPECT_EQ(SYS(pkey_mprotect, page, PAGE, PROT_READ, -1), -1);
		EXPECT_EQ(madvise(page, PAGE, MADV_DONTNEED), -1);
		EXPECT(mmap(page, PAGE, PROT_READ, fixed, -1, 0) == MAP_FAILED);
		EXPECT(mremap(page, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, 1L << 40) ==
		       MAP_FAILED);
	}
	expect_stub_intact();
}

GUEST_TEST(boundary, stub_cannot_be_written, .sandbox_only = true)
{
	const struct iovec from = { (char[]){ "x" }, 1 }, to = { STUB, 1 };
	int segment = shmget(IPC_PRIVATE, PAGE, 0600);

	EXPECT_EQ(SYS(shmat, segment, STUB, SHM_REMAP), -1);
	EXPECT_EQ(SYS(shmat, segment, STUB + 1, SHM_REMAP | SHM_RND), -1);
	shmctl(segment, IPC_RMID, NULL);
	EXPECT_ERRNO(process_vm_writev(getpid(), &from, 1, &to, 1, 0), EFAULT);
	/* The sentry writes these results itself. */
	EXPECT_ERRNO(SYS(stat, "file", STUB), EFAULT);
	EXPECT_ERRNO(SYS(getcwd, STUB, PAGE), EFAULT);
	expect_stub_intact();
}
