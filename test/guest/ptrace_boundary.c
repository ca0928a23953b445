/* What a tracer must not gain over its tracee's own powers. */
#include "platform/x86_64/stub_abi.h"
#include "test/guest/ptrace.h"

#include <sys/mman.h>

GUEST_TEST(ptrace, cannot_write_the_stub, .sandbox_only = true)
{
	static const long addresses[] = { STUB_START,   STUB_START - 4,
					  STUB_END - 8, STUB_END - 1,
					  -4,           STUB_START | 1L << 57 };
	pid_t child = fork_traced(0);

	if (child == 0)
		_exit(0);
	long before = ptrace(PTRACE_PEEKTEXT, child, (long)STUB_EXEC_PATH, 0);
	EXPECT(memcmp(&before, "/proc/th", sizeof(before)) == 0);
	for (size_t i = 0; i < ARRAY_SIZE(addresses); i++) {
		EXPECT_ERRNO(ptrace(PTRACE_POKETEXT, child, addresses[i], 0L), EIO);
		EXPECT_ERRNO(ptrace(PTRACE_POKEDATA, child, addresses[i], 0L), EIO);
	}
	EXPECT_EQ(ptrace(PTRACE_PEEKTEXT, child, (long)STUB_EXEC_PATH, 0), before);
	EXPECT_EQ(run_to_end(child), 0);
}

/* The case's parent is the sentry. */
GUEST_TEST(ptrace, cannot_reach_outside, .sandbox_only = true)
{
	EXPECT_ERRNO(ptrace(PTRACE_SEIZE, getppid(), 0, 0), ESRCH);
	EXPECT_ERRNO(ptrace(PTRACE_PEEKUSER, getppid(), 0, 0), ESRCH);
	EXPECT_ERRNO(ptrace(PTRACE_TRACEME, 0, 0, 0), EPERM);
}

GUEST_TEST(ptrace, changed_calls_meet_the_filter, .sandbox_only = true)
{
	pid_t child = fork_traced(0);

	if (child == 0)
		_exit((int)SYS(getpid));

	struct user_regs_struct regs = next_syscall_stop(child);
	regs.orig_rax = SYS_mprotect;
	regs.rdi = STUB_START;
	regs.rsi = PAGE;
	regs.rdx = PROT_READ | PROT_WRITE;
	TRACE(SETREGS, child, 0, &regs);
	EXPECT((long)next_syscall_stop(child).rax < 0);
	TRACE(KILL, child, 0, 0);
	EXPECT_EQ(exit_code(child), 128 + SIGKILL);
}

GUEST_TEST(ptrace, cannot_stop_after_the_filter, .sandbox_only = true)
{
	pid_t child = fork_traced(0);

	if (child == 0)
		_exit(0);
	EXPECT_ERRNO(ptrace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_TRACESECCOMP), EINVAL);
	EXPECT_ERRNO(ptrace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_SUSPEND_SECCOMP), EPERM);
	EXPECT_ERRNO(ptrace(PTRACE_SYSEMU, child, 0, 0), EIO);
	EXPECT_EQ(run_to_end(child), 0);
}

/* Stops at random times must never land in a substitute or in the stub. */
GUEST_TEST(ptrace, never_stops_in_the_sandboxs_own_calls, .sandbox_only = true)
{
	pid_t child = EXPECT_OK(fork());

	if (child == 0) {
		const char *script = "exec /bin/sh -c \"$0\" \"$0\" </dev/null";

		execl("/bin/sh", "sh", "-c", script, script, NULL);
		_exit(1);
	}
	TRACE(SEIZE, child, 0, PTRACE_O_EXITKILL);
	for (unsigned int i = 0; i < 500; i++) {
		usleep(i);
		if (i % 2)
			TRACE(INTERRUPT, child, 0, 0);
		else
			EXPECT_OK(kill(child, SIGSTOP));
		EXPECT_STOP(child, i % 2 ? EVENT_STOP(STOP, SIGTRAP) : SIGSTOP);

		struct user_regs_struct regs = registers(child);
		EXPECT(regs.rip >= STUB_END);
		EXPECT(regs.orig_rax != SYS_execve || regs.rdi != STUB_EXEC_PATH);
		EXPECT(regs.orig_rax != SYS_recvmsg);
		TRACE(CONT, child, 0, 0);
	}
	TRACE(KILL, child, 0, 0);
	EXPECT_EQ(exit_code(child), 128 + SIGKILL);
}

/* The sandbox must end with the case, though a tracer holds a thread that SIGKILL cannot move. */
GUEST_TEST(ptrace, cannot_outlive_the_sandbox, .sandbox_only = true)
{
	struct event held = event_new();

	if (EXPECT_OK(fork()) == 0) {
		pid_t child = fork_traced(PTRACE_O_TRACEEXIT);

		if (child == 0)
			_exit(0);
		TRACE(CONT, child, 0, 0);
		EXPECT_STOP(child, EVENT_STOP(EXIT, SIGTRAP));
		event_post(held);
		sleep(600);
		_exit(0);
	}
	close(held.fds[1]);
	event_wait(held);
}
