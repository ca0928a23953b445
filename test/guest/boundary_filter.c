/* A guest may add seccomp filters. They can refuse its calls, but never steer the sentry. */
#include "platform/trap.h"
#include "test/guest/guest.h"

#include <linux/filter.h>
#include <linux/seccomp.h>

static void add_filter(int nr, uint32_t action)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, nr, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, action),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	EXPECT_OK(SYS(seccomp, SECCOMP_SET_MODE_FILTER, 0,
		      &(struct sock_fprog){ ARRAY_SIZE(steps), steps }));
}

/* The file exists only in the sandbox, so a call that skipped the sentry would not find it. */
GUEST_TEST(boundary, own_filter_cannot_skip_the_sentry, .sandbox_only = true)
{
	static const uint32_t actions[] = { SECCOMP_RET_ALLOW, SECCOMP_RET_LOG, SECCOMP_RET_TRACE,
					    SECCOMP_RET_TRACE | SECCOMP_RET_DATA };

	put_file("new", "text", 0644);
	for (size_t i = 0; i < ARRAY_SIZE(actions); i++) {
		add_filter(SYS_access, actions[i]);
		add_filter(SYS_clone3, actions[i]);
		EXPECT_OK(SYS(access, "new", F_OK));
		EXPECT_ERRNO(SYS(clone3, NULL, 0L), ENOSYS);
	}
}

/* On Linux too: with no tracer or listener of its own to ask, the call fails. */
GUEST_TEST(boundary, own_filter_has_nobody_to_ask, .sandbox_only = true)
{
	add_filter(SYS_sched_yield, SECCOMP_RET_TRACE);
	EXPECT_ERRNO(SYS(sched_yield), ENOSYS);
	add_filter(SYS_access, SECCOMP_RET_USER_NOTIF);
	EXPECT_ERRNO(SYS(access, "file", F_OK), ENOSYS);
}

/* The sentry has the guest run execve() in place of execveat(), and reads the result. */
GUEST_TEST(boundary, own_filter_cannot_forge_the_sentrys_codes, .sandbox_only = true)
{
	static const int codes[] = { ESLEEP, EDEFERRED };
	char *const argv[] = { (char[]){ "true" }, NULL };

	for (size_t i = 0; i < ARRAY_SIZE(codes); i++) {
		add_filter(SYS_execve, SECCOMP_RET_ERRNO | codes[i]);
		EXPECT_ERRNO(SYS(execveat, AT_FDCWD, "/bin/true", argv, argv + 1, 0), EIO);
	}
	EXPECT_STREQ(contents("file"), FILE_TEXT);
}
