/* Hosts that lack something, made by putting a seccomp filter around runsbx. */
#include "platform/x86_64/syscall_nr.h"
#include "test/e2e/invariant.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/personality.h>
#include <sys/prctl.h>

/* Returns the listener, if `flags` ask for one. */
static int add_filter(int nr, uint32_t action, unsigned int flags)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, nr, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, action),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return -1;
	return (int)syscall(__NR_seccomp, SECCOMP_SET_MODE_FILTER, flags,
			    &(struct sock_fprog){ ARRAY_SIZE(steps), steps });
}

static int without_landlock(void)
{
	return add_filter(__NR_landlock_create_ruleset, SECCOMP_RET_ERRNO | ENOSYS, 0);
}

PLATFORM_TEST(fallback, without_landlock_the_host_is_unreachable)
{
	assert_descriptors_are_tame(platform, without_landlock);
	assert_outsider_is_unreachable(platform, without_landlock);
}

/* The filter is the test's own from here on, so that the harness's helpers run under it. */
PLATFORM_TEST(fallback, without_landlock_the_boundary_cases_pass)
{
	const struct mode mode = { .sandboxed = true, .flags = WORDS("--platform", platform) };
	const char *guest = guest_program("guest");
	char *list = RUN(.argv = WORDS(guest, "--list"))->out.data;
	int count = 0;

	cr_assert(without_landlock() == 0);
	for (char *line; (line = strsep(&list, "\n"));) {
		if (!skip_prefix(line, "boundary/") && !skip_prefix(line, "refusal/"))
			continue;
		const char *folder = scratch_folder(USER_CALLER), *id = strsep(&line, " \t");

		assert_output(RUN(.argv = WORDS(guest, "--prepare"), .folder = folder), "");
		const struct process *run = run_in_mode(
			&mode, (struct command){ .argv = WORDS(guest, id), .folder = folder });
		/* 77 is a skip. */
		assert_status(run, run->status == 77 ? 77 : 0);
		count++;
	}
	cr_assert(count > 10, "only %d cases were found", count);
}

PLATFORM_TEST(fallback, without_landlock_the_host_is_unchanged)
{
	const struct mode mode = { .sandboxed = true,
				   .flags = WORDS("--platform", platform, "--hide", "secret") };
	const char *folder = scratch_folder(USER_CALLER);
	const char *script = "echo x >>file && chmod 0 file && mv file moved && mkdir new && ls";

	write_file(path_in(folder, "file"), "text", 0644);
	write_file(path_in(folder, "secret"), "made up", 0644);
	assert_output(run_in_mode(&mode, (struct command){ .argv = WORDS("sh", "-c", script),
							   .folder = folder,
							   .before_exec = without_landlock }),
		      "moved\nnew\n");
}

/* As on WSL2. The test holds the listener, for a call that nothing makes. */
static void listen_around_runsbx(void)
{
	if (add_filter(__NR_vserver, SECCOMP_RET_USER_NOTIF, SECCOMP_FILTER_FLAG_NEW_LISTENER) < 0)
		cr_assert(errno == EBUSY, "cannot make a listener: %m");
}

Test(fallback, auto_uses_ptrace_under_another_listener)
{
	listen_around_runsbx();
	assert_output(RUN(.argv = SANDBOXED_SH("echo text >file && cat file")), "text\n");
	assert_descriptors_are_tame("auto", NULL);
	assert_outsider_is_unreachable("auto", NULL);
}

Test(fallback, notify_refuses_under_another_listener)
{
	listen_around_runsbx();
	assert_complaint(RUN(.argv = RUNSBX_WITH("--platform", "notify", "--", "echo", "ran")), 125,
			 "ptrace");
}

Test(fallback, nothing_runs_without_seccomp)
{
	cr_assert(add_filter(__NR_seccomp, SECCOMP_RET_ERRNO | ENOSYS, 0) == 0);
	assert_complaint(RUN(.argv = RUNSBX_WITH("--", "echo", "ran")), 125, "seccomp");
}

Test(fallback, nothing_runs_without_ptrace)
{
	cr_assert(add_filter(__NR_ptrace, SECCOMP_RET_ERRNO | EPERM, 0) == 0);
	assert_complaint(RUN(.argv = RUNSBX_WITH("--", "echo", "ran")), 125, "trace");
}

/* The sentry goes by the kernel's release, which this personality makes out to be 2.6. */
static int claim_an_old_kernel(void)
{
	return personality(UNAME26) < 0 ? -1 : 0;
}

Test(fallback, calls_take_effect_once_with_secured_replies)
{
	const char *script = "import os, signal\n"
			     "signal.signal(signal.SIGALRM, lambda *_: None)\n"
			     "signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)\n"
			     "for _ in range(2000): os.mkdir('t'); os.rmdir('t')\n"
			     "signal.setitimer(signal.ITIMER_REAL, 0)\n"
			     "print(os.uname().release[:3])";

	assert_output(RUN(.argv = RUNSBX_WITH("--", "python3", "-c", script),
			  .before_exec = claim_an_old_kernel),
		      "2.6\n");
}
