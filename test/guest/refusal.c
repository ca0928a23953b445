/* What Linux would allow and the sandbox must not. Each attempt is harmless if it succeeds. */
#include "test/guest/guest.h"

#include <linux/filter.h>
#include <linux/fs.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#define STUB_ADDRESS ((void *)0x10000)
#define X32_SYSCALL_BIT 0x40000000L
#define I386_GETPID 20

#define EXPECT_REFUSED(call) EXPECT((long)(call) == -1 && (errno == EPERM || errno == ENOSYS))

GUEST_TEST(refusal, namespaces, .sandbox_only = true)
{
	long child = SYS(clone, CLONE_NEWUSER | SIGCHLD, NULL, NULL, NULL, 0L);

	if (child == 0)
		_exit(0);
	EXPECT_REFUSED(child);
	EXPECT_REFUSED(unshare(CLONE_NEWUSER));
	EXPECT_REFUSED(unshare(CLONE_NEWNET));
	EXPECT_REFUSED(setns(CLOSED_FD, 0));
}

/* The arguments are wrong on purpose: the kernel would answer with another errno. */
GUEST_TEST(refusal, calls_that_reach_the_host, .sandbox_only = true)
{
	EXPECT_ERRNO(SYS(clone3, NULL, 0L), ENOSYS);
	EXPECT_ERRNO(SYS(io_uring_setup, 0, NULL), ENOSYS);
	EXPECT_REFUSED(SYS(mount, "none", "missing", "none", 0L, NULL));
	EXPECT_REFUSED(SYS(open_by_handle_at, CLOSED_FD, NULL, 0));
	EXPECT_REFUSED(SYS(bpf, -1, NULL, 0));
	EXPECT_REFUSED(SYS(perf_event_open, NULL, 0, -1, -1, 0L));
	EXPECT_REFUSED(SYS(keyctl, -1));
}

GUEST_TEST(refusal, other_abis, .sandbox_only = true)
{
	EXPECT_ERRNO(syscall(X32_SYSCALL_BIT | SYS_getpid), ENOSYS);

	pid_t child = EXPECT_OK(fork());
	if (child == 0) {
		int result = I386_GETPID;

		__asm__ volatile("int $0x80" : "+a"(result) : : "r8", "r9", "r10", "r11", "memory");
		EXPECT_EQ(result, -ENOSYS);
		_exit(0);
	}
	int code = exit_code(child);
	if (code == 128 + SIGSEGV)
		SKIP("this kernel has no i386 entry");
	EXPECT_EQ(code, 0);
}

GUEST_TEST(refusal, own_seccomp_listener, .sandbox_only = true)
{
	struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
	const struct sock_fprog program = { .len = 1, .filter = &allow };

	EXPECT_EQ(prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0), 1);
	EXPECT_EQ(SYS(seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program),
		  -1);
	EXPECT_OK(SYS(seccomp, SECCOMP_SET_MODE_FILTER, 0, &program));
	EXPECT_STREQ(contents("file"), FILE_TEXT);
}

GUEST_TEST(refusal, changes_to_the_stub, .sandbox_only = true)
{
	const int anonymous = MAP_PRIVATE | MAP_ANONYMOUS;
	void *page = EXPECT_OK(mmap(NULL, PAGE, PROT_READ, anonymous, -1, 0));

	EXPECT_EQ(munmap(STUB_ADDRESS, PAGE), -1);
	EXPECT_EQ(munmap(NULL, 1 << 20), -1);
	EXPECT_EQ(mprotect(STUB_ADDRESS, PAGE, PROT_READ | PROT_WRITE), -1);
	EXPECT_EQ(madvise(STUB_ADDRESS, PAGE, MADV_DONTFORK), -1);
	EXPECT(mmap(STUB_ADDRESS, PAGE, PROT_READ, anonymous | MAP_FIXED, -1, 0) == MAP_FAILED);
	EXPECT(mremap(STUB_ADDRESS, PAGE, 2 * PAGE, MREMAP_MAYMOVE) == MAP_FAILED);
	EXPECT(mremap(page, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, STUB_ADDRESS) == MAP_FAILED);
	EXPECT_EQ(open("/proc/self/mem", O_RDWR), -1);
}

/* Both work through a read-only descriptor, which is the host's own file. */
GUEST_TEST(refusal, leases_and_inode_flags, .sandbox_only = true)
{
	int fd = OPEN("file", O_RDONLY);

	EXPECT_EQ(fcntl(fd, F_SETLEASE, F_RDLCK), -1);
	EXPECT_EQ(ioctl(fd, FS_IOC_SETFLAGS, &(long){ FS_EXTENT_FL | FS_NODUMP_FL }), -1);
}
