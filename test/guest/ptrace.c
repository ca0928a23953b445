/* Tracing: attaching, signals, job control, waits and death. */
#include "test/guest/ptrace.h"

#include <pthread.h>

static bool status_has(pid_t pid, const char *text)
{
	return strstr(contents(xasprintf("/proc/%d/status", pid)), text) != NULL;
}

static void await_status(pid_t pid, const char *text)
{
	while (!status_has(pid, text))
		usleep(1000);
}

GUEST_TEST(ptrace, traceme_reaches_a_waiting_parent)
{
	pid_t child = EXPECT_OK(fork());

	if (child == 0) {
		await_status(getppid(), "State:\tS");
		TRACE(TRACEME, 0, 0, 0);
		EXPECT_ERRNO(ptrace(PTRACE_TRACEME, 0, 0, 0), EPERM);
		EXPECT_OK(raise(SIGUSR1));
		_exit(7);
	}
	EXPECT_STOP(child, SIGUSR1);
	EXPECT(status_has(child, "State:\tt"));
	EXPECT(status_has(child, xasprintf("TracerPid:\t%d\n", getpid())));
	EXPECT_EQ(run_to_end(child), 7);
	EXPECT_ERRNO(wait(NULL), ECHILD);
}

GUEST_TEST(ptrace, attach_and_detach)
{
	struct event go = event_new();
	pid_t child = fork_waiting(go, 3);

	EXPECT_ERRNO(ptrace(PTRACE_CONT, child, 0, 0), ESRCH);
	EXPECT_ERRNO(ptrace(PTRACE_ATTACH, getpid(), 0, 0), EPERM);
	TRACE(ATTACH, child, 0, 0);
	EXPECT_ERRNO(ptrace(PTRACE_ATTACH, child, 0, 0), EPERM);
	EXPECT_STOP(child, SIGSTOP);
	EXPECT_ERRNO(ptrace(PTRACE_INTERRUPT, child, 0, 0), EIO);
	EXPECT_ERRNO(ptrace(PTRACE_CONT, child, 0, 1000L), EIO);
	EXPECT_ERRNO(ptrace(PTRACE_SETOPTIONS, child, 0, 1L << 30), EINVAL);
	TRACE(DETACH, child, 0, 0);
	EXPECT(status_has(child, "TracerPid:\t0\n"));
	event_post(go);
	EXPECT_EQ(exit_code(child), 3);
}

GUEST_TEST(ptrace, interrupt_resumes_a_blocked_open)
{
	EXPECT_OK(mkfifo("gate", 0600));
	pid_t child = EXPECT_OK(fork());

	if (child == 0)
		_exit(open("gate", O_RDONLY) < 0);
	await_status(child, "State:\tS");
	TRACE(SEIZE, child, 0, PTRACE_O_EXITKILL);
	for (int i = 0; i < 50; i++) {
		EXPECT_ERRNO(ptrace(PTRACE_CONT, child, 0, 0), ESRCH);
		EXPECT_EQ(waitpid(child, NULL, WNOHANG), 0);
		TRACE(INTERRUPT, child, 0, 0);
		EXPECT_STOP(child, EVENT_STOP(STOP, SIGTRAP));
		EXPECT((long)registers(child).orig_rax != SYS_pause);
		TRACE(CONT, child, 0, 0);
	}
	OPEN("gate", O_WRONLY);
	EXPECT_EQ(exit_code(child), 0);
}

GUEST_TEST(ptrace, listen_keeps_a_group_stop)
{
	struct event go = event_new();
	pid_t child = fork_waiting(go, 0);

	TRACE(SEIZE, child, 0, PTRACE_O_EXITKILL);
	EXPECT_OK(kill(child, SIGSTOP));
	EXPECT_STOP(child, SIGSTOP);
	EXPECT_ERRNO(ptrace(PTRACE_LISTEN, child, 0, 0), EIO);
	TRACE(CONT, child, 0, SIGSTOP);
	EXPECT_STOP(child, EVENT_STOP(STOP, SIGSTOP));
	TRACE(LISTEN, child, 0, 0);
	event_post(go);
	EXPECT_ERRNO(ptrace(PTRACE_CONT, child, 0, 0), ESRCH);
	EXPECT_OK(kill(child, SIGCONT));
	EXPECT_STOP(child, EVENT_STOP(STOP, SIGTRAP));
	TRACE(CONT, child, 0, 0);
	EXPECT_STOP(child, SIGCONT);
	EXPECT_EQ(run_to_end(child), 0);
}

GUEST_TEST(ptrace, runs_on_from_a_group_stop)
{
	pid_t child = fork_traced(0);
	siginfo_t info;

	if (child == 0) {
		EXPECT_ERRNO(execl("missing", "missing", NULL), ENOENT);
		close(OPEN("file", O_RDONLY));
		EXPECT_OK(raise(SIGUSR1));
		_exit(4);
	}
	TRACE(CONT, child, 0, SIGSTOP);
	EXPECT_STOP(child, SIGSTOP);
	EXPECT_ERRNO(ptrace(PTRACE_GETSIGINFO, child, 0, &info), EINVAL);
	TRACE(CONT, child, 0, 0);
	EXPECT_STOP(child, SIGUSR1);

	/* Its process never stopped being stopped. */
	TRACE(DETACH, child, 0, 0);
	await_status(child, "State:\tT");
	EXPECT_OK(kill(child, SIGCONT));
	EXPECT_EQ(exit_code(child), 4);
}

static void exit_with_errno(int signal, siginfo_t *info, void *context)
{
	_exit(info->si_errno);
}

GUEST_TEST(ptrace, changes_signals)
{
	const struct sigaction action = { .sa_sigaction = exit_with_errno, .sa_flags = SA_SIGINFO };
	uint64_t mask = 1 << (SIGHUP - 1);
	siginfo_t info;

	EXPECT_OK(sigaction(SIGUSR2, &action, NULL));
	pid_t child = fork_traced(0);
	if (child == 0) {
		EXPECT_OK(kill(getpid(), SIGHUP));
		EXPECT_OK(kill(getpid(), SIGTERM));
		_exit(1);
	}
	TRACE(SETSIGMASK, child, sizeof(mask), &mask);
	TRACE(CONT, child, 0, 0);
	EXPECT_STOP(child, SIGTERM);
	mask = 0;
	TRACE(GETSIGMASK, child, sizeof(mask), &mask);
	EXPECT_EQ(mask, 1 << (SIGHUP - 1));
	TRACE(GETSIGINFO, child, 0, &info);
	EXPECT_EQ(info.si_pid, child);
	info.si_signo = SIGUSR2;
	info.si_errno = 42;
	TRACE(SETSIGINFO, child, 0, &info);
	TRACE(CONT, child, 0, SIGUSR2);
	EXPECT_EQ(exit_code(child), 42);
}

GUEST_TEST(ptrace, sigchld_and_waitid)
{
	struct event go = event_new();
	pid_t child = fork_waiting(go, 0);
	siginfo_t info;
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	EXPECT_OK(sigprocmask(SIG_BLOCK, &set, NULL));
	TRACE(ATTACH, child, 0, 0);
	EXPECT_EQ(sigwaitinfo(&set, &info), SIGCHLD);
	EXPECT_EQ(info.si_pid, child);
	EXPECT_EQ(info.si_status, SIGSTOP);

	EXPECT_OK(waitid(P_PGID, 0, &info, WSTOPPED | WNOWAIT));
	EXPECT_EQ(info.si_pid, child);
	EXPECT_EQ(info.si_code, CLD_TRAPPED);
	EXPECT_OK(waitid(P_PIDFD, (id_t)EXPECT_OK(SYS(pidfd_open, child, 0)), &info, WEXITED));
	EXPECT_EQ(info.si_status, SIGSTOP);
	EXPECT_OK(waitid(P_ALL, 0, &info, WSTOPPED | WNOHANG));
	EXPECT_EQ(info.si_pid, 0);
	TRACE(KILL, child, 0, 0);
	EXPECT_EQ(exit_code(child), 128 + SIGKILL);
}

GUEST_TEST(ptrace, exit_of_a_sibling)
{
	struct event go = event_new(), attached = event_new();
	pid_t sibling = fork_waiting(go, 9), tracer = EXPECT_OK(fork());

	if (tracer == 0) {
		siginfo_t info = { .si_pid = -1 };

		if (ptrace(PTRACE_SEIZE, sibling, 0, 0) < 0)
			_exit(EXIT_SKIPPED);
		EXPECT_OK(waitid(P_ALL, 0, &info, WEXITED | WNOHANG));
		EXPECT_EQ(info.si_pid, 0);
		event_post(attached);
		EXPECT_EQ(exit_code(sibling), 9);
		EXPECT_ERRNO(wait(NULL), ECHILD);
		_exit(0);
	}
	close(attached.fds[1]);
	bool allowed = read(attached.fds[0], &(char){ 0 }, 1) == 1;
	event_post(go);
	EXPECT_EQ(exit_code(sibling), 9);
	EXPECT_EQ(exit_code(tracer), allowed ? 0 : EXIT_SKIPPED);
	if (!allowed)
		SKIP("the host lets only ancestors trace");
}

struct attachment {
	pid_t child;
	long options;
};

static void *attach_and_leave(void *argument)
{
	const struct attachment *attachment = argument;

	TRACE(SEIZE, attachment->child, 0, attachment->options);
	TRACE(INTERRUPT, attachment->child, 0, 0);
	EXPECT_STOP(attachment->child, EVENT_STOP(STOP, SIGTRAP));
	return NULL;
}

static int outlive_tracer(long options)
{
	struct event go = event_new();
	struct attachment attachment = { fork_waiting(go, 5), options };
	pthread_t tracer;

	EXPECT_EQ(pthread_create(&tracer, NULL, attach_and_leave, &attachment), 0);
	EXPECT_EQ(pthread_join(tracer, NULL), 0);
	event_post(go);
	return exit_code(attachment.child);
}

GUEST_TEST(ptrace, death_of_the_tracer)
{
	EXPECT_EQ(outlive_tracer(0), 5);
	EXPECT_EQ(outlive_tracer(PTRACE_O_EXITKILL), 128 + SIGKILL);
}

GUEST_TEST(ptrace, needs_the_same_ids, .needs_root = true)
{
	pid_t child = EXPECT_OK(fork());

	if (child == 0) {
		become(ALICE, STAFF);
		EXPECT_ERRNO(ptrace(PTRACE_ATTACH, getppid(), 0, 0), EPERM);
		EXPECT_ERRNO(ptrace(PTRACE_SEIZE, getppid(), 0, 0), EPERM);
		_exit(0);
	}
	EXPECT_EQ(exit_code(child), 0);
}
