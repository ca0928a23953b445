/* Tracing: calls, steps, registers, memory, and the events of the life cycle. */
#include "test/guest/ptrace.h"

#include <elf.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/uio.h>

#define BREAKPOINT 0xcc
#define USER_OFFSET(name) offsetof(struct user, regs.name)

static void expect_call(pid_t child, long nr, long result)
{
	struct __ptrace_syscall_info info;
	struct user_regs_struct entry = next_syscall_stop(child);

	TRACE(GET_SYSCALL_INFO, child, sizeof(info), &info);
	EXPECT_EQ(info.op, PTRACE_SYSCALL_INFO_ENTRY);
	EXPECT_EQ(info.entry.nr, nr);

	struct user_regs_struct after = next_syscall_stop(child);
	TRACE(GET_SYSCALL_INFO, child, sizeof(info), &info);
	EXPECT_EQ(info.op, PTRACE_SYSCALL_INFO_EXIT);
	EXPECT_EQ(info.exit.rval, result);
	EXPECT_EQ(after.orig_rax, nr);
	EXPECT_EQ(after.rdi, entry.rdi);
	EXPECT_EQ(after.rip, entry.rip);
}

/* One of each way in which the sandbox may treat a call. */
static _Noreturn void make_calls(void)
{
	long fd = SYS(open, "file", O_RDONLY);

	SYS(flock, fd, LOCK_SH);
	SYS(close, fd);
	SYS(mkdir, "dir", 0700);
	SYS(getpgid, 0);
	fd = SYS(open, "dir", O_RDONLY);
	SYS(read, fd, &fd, 1);
	SYS(execve, "file", NULL, NULL);
	_exit(6);
}

GUEST_TEST(ptrace, sees_the_calls_as_made)
{
	int fd = OPEN("file", O_RDONLY);

	close(fd);
	pid_t child = fork_traced(0);
	if (child == 0)
		make_calls();
	expect_call(child, SYS_open, fd);
	expect_call(child, SYS_flock, 0);
	expect_call(child, SYS_close, 0);
	expect_call(child, SYS_mkdir, -EEXIST);
	expect_call(child, SYS_getpgid, getpgid(0));
	expect_call(child, SYS_open, fd);
	expect_call(child, SYS_read, -EISDIR);
	expect_call(child, SYS_execve, -EACCES);
	EXPECT_EQ(next_syscall_stop(child).orig_rax, SYS_exit_group);
	EXPECT_EQ(run_to_end(child), 6);
}

GUEST_TEST(ptrace, steps_over_calls)
{
	const long syscall_instruction = 0x050f;
	pid_t child = fork_traced(0);
	int calls = 0;

	if (child == 0)
		make_calls();
	for (;;) {
		struct user_regs_struct before = registers(child);
		long text = ptrace(PTRACE_PEEKTEXT, child, before.rip, 0);
		bool is_call = (text & 0xffff) == syscall_instruction;

		if (is_call && before.rax == SYS_exit_group)
			break;
		TRACE(SINGLESTEP, child, 0, 0);
		EXPECT_STOP(child, SIGTRAP);
		if (is_call)
			EXPECT_EQ(registers(child).rip, before.rip + 2);
		calls += is_call;
	}
	EXPECT_EQ(calls, 8);
	EXPECT_EQ(run_to_end(child), 6);
}

GUEST_TEST(ptrace, changes_a_call_and_its_result)
{
	pid_t child = fork_traced(0);

	if (child == 0)
		_exit((int)SYS(mkdir, "file", 0700));
	EXPECT_EQ(next_syscall_stop(child).orig_rax, SYS_mkdir);
	TRACE(POKEUSER, child, USER_OFFSET(orig_rax), SYS_unlink);
	next_syscall_stop(child);
	EXPECT_EQ(ptrace(PTRACE_PEEKUSER, child, USER_OFFSET(rax), 0), 0);
	TRACE(POKEUSER, child, USER_OFFSET(rax), 12);
	EXPECT_EQ(run_to_end(child), 12);
	EXPECT(!exists("file"));
}

static volatile long addend;

static void exit_with_sum(long number)
{
	_exit((int)(number + addend));
}

GUEST_TEST(ptrace, breakpoint)
{
	void (*volatile target)(long) = exit_with_sum;
	struct user_regs_struct regs[2];
	struct user_fpregs_struct floats;
	struct iovec set = { regs, sizeof(regs) };
	pid_t child = fork_traced(0);

	if (child == 0)
		target(1);
	long text = ptrace(PTRACE_PEEKTEXT, child, target, 0);
	TRACE(POKETEXT, child, target, (text & ~0xffL) | BREAKPOINT);
	TRACE(CONT, child, 0, 0);
	EXPECT_STOP(child, SIGTRAP);

	TRACE(GETREGSET, child, NT_PRSTATUS, &set);
	EXPECT_EQ(set.iov_len, sizeof(regs[0]));
	EXPECT_EQ(--regs[0].rip, (long)target);
	regs[0].rdi = 20;
	TRACE(SETREGSET, child, NT_PRSTATUS, &set);
	TRACE(GETFPREGS, child, 0, &floats);
	TRACE(SETFPREGS, child, 0, before_bad_address(&floats, sizeof(floats)));
	EXPECT_ERRNO(ptrace(PTRACE_GETREGS, child, 0, bad_address()), EFAULT);
	EXPECT_ERRNO(ptrace(PTRACE_PEEKDATA, child, 0, 0), EIO);
	TRACE(POKETEXT, child, target, text);
	TRACE(POKEDATA, child, &addend, 3);
	EXPECT_EQ(run_to_end(child), 23);
}

static uint64_t auxiliary_value(pid_t pid, uint64_t type)
{
	int fd = OPEN(xasprintf("/proc/%d/auxv", pid), O_RDONLY);
	Elf64_auxv_t entry;

	do
		EXPECT_EQ(read(fd, &entry, sizeof(entry)), sizeof(entry));
	while (entry.a_type != type);
	return entry.a_un.a_val;
}

static _Noreturn void exec_shell(void)
{
	execl("/bin/sh", "sh", "-c", "exit 8", NULL);
	_exit(1);
}

GUEST_TEST(ptrace, exec_stops_at_the_entry_point)
{
	pid_t child = fork_traced(PTRACE_O_TRACEEXEC);

	if (child == 0)
		exec_shell();
	EXPECT_EQ(next_syscall_stop(child).orig_rax, SYS_execve);
	TRACE(SYSCALL, child, 0, 0);
	EXPECT_STOP(child, EVENT_STOP(EXEC, SIGTRAP));
	EXPECT_EQ(event_message(child), child);

	struct user_regs_struct regs = next_syscall_stop(child);
	uint64_t base = auxiliary_value(child, AT_BASE);
	long entry = ptrace(PTRACE_PEEKDATA, child, base + offsetof(Elf64_Ehdr, e_entry), 0);

	EXPECT_EQ(regs.orig_rax, SYS_execve);
	EXPECT_EQ(regs.rax, 0);
	EXPECT_EQ(regs.rip, base ? base + entry : auxiliary_value(child, AT_ENTRY));
	EXPECT_EQ(ptrace(PTRACE_PEEKDATA, child, regs.rsp, 0), 3);
	EXPECT_EQ(run_to_end(child), 8);
}

GUEST_TEST(ptrace, exec_raises_sigtrap)
{
	pid_t child = fork_traced(0);
	siginfo_t info;

	if (child == 0)
		exec_shell();
	TRACE(CONT, child, 0, 0);
	EXPECT_STOP(child, SIGTRAP);
	TRACE(GETSIGINFO, child, 0, &info);
	EXPECT_EQ(info.si_code, SI_USER);
	EXPECT_EQ(info.si_pid, child);
	EXPECT_EQ(run_to_end(child), 8);
}

/* Runs `parent` up to the birth of a thread or process, and returns that, stopped. */
static pid_t next_birth(pid_t parent, int code)
{
	TRACE(CONT, parent, 0, 0);
	EXPECT_STOP(parent, code);

	pid_t born = (pid_t)event_message(parent);
	EXPECT_STOP(born, SIGSTOP);
	return born;
}

GUEST_TEST(ptrace, follows_forks)
{
	pid_t child =
		fork_traced(PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEVFORKDONE);
	sigset_t all;

	if (child == 0) {
		sigfillset(&all);
		EXPECT_OK(sigprocmask(SIG_BLOCK, &all, NULL));
		if (fork() == 0)
			_exit(1);
		if (vfork() == 0) /* NOLINT(*vfork) */
			_exit(2);
		_exit(3);
	}
	EXPECT_EQ(run_to_end(next_birth(child, EVENT_STOP(FORK, SIGTRAP))), 1);

	pid_t borrower = next_birth(child, EVENT_STOP(VFORK, SIGTRAP));
	TRACE(CONT, child, 0, 0);
	EXPECT_EQ(run_to_end(borrower), 2);
	EXPECT_STOP(child, EVENT_STOP(VFORK_DONE, SIGTRAP));
	EXPECT_EQ(event_message(child), borrower);
	EXPECT_EQ(run_to_end(child), 3);
}

static void *exec_from_thread(void *unused)
{
	exec_shell();
}

GUEST_TEST(ptrace, exec_by_a_second_thread)
{
	pid_t child = fork_traced(PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC);
	pthread_t thread;

	if (child == 0) {
		EXPECT_EQ(pthread_create(&thread, NULL, exec_from_thread, NULL), 0);
		pthread_join(thread, NULL);
		_exit(1);
	}
	pid_t second = next_birth(child, EVENT_STOP(CLONE, SIGTRAP));
	TRACE(CONT, child, 0, 0);
	TRACE(CONT, second, 0, 0);
	EXPECT_STOP(child, EVENT_STOP(EXEC, SIGTRAP));
	EXPECT_EQ(event_message(child), second);
	EXPECT_EQ(run_to_end(child), 8);
	EXPECT_ERRNO(wait(NULL), ECHILD);
}

GUEST_TEST(ptrace, stops_before_exit)
{
	pid_t child = fork_traced(PTRACE_O_TRACEEXIT);

	if (child == 0)
		_exit(11);
	TRACE(CONT, child, 0, 0);
	EXPECT_STOP(child, EVENT_STOP(EXIT, SIGTRAP));
	EXPECT_EQ(event_message(child), W_EXITCODE(11, 0));
	EXPECT_EQ(run_to_end(child), 11);
}
