/*
 * The child shares the sentry's descriptor table until its filter is in place. That is how the
 * listener reaches the sentry without pidfd_getfd(), or a sendmsg() that the filter would catch.
 */
#include "platform/spawn.h"

#include "platform/landlock.h"
#include "platform/stub.h"
#include "platform/trap_internal.h"
#include "platform/x86_64/syscall_nr.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#ifndef SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
#define SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV (1UL << 5)
#endif

/* Shared with the child, until its exec. */
struct progress {
	_Atomic int traced, staying;
	enum spawn_step step;
	int error, listener;
};

static int start_session(const struct spawn_request *request)
{
	if (setsid() < 0 || (request->terminal >= 0 && ioctl(request->terminal, TIOCSCTTY, 0) < 0))
		return last_error();

	/* Those that the sentry ignores, and those that the command is to. */
	for (int number = 1; number < NSIG; number++) {
		if (request->ignored_signals >> (number - 1) & 1)
			(void)signal(number, SIG_IGN);
		else if (number == SIGPIPE || number == SIGXFSZ)
			(void)signal(number, SIG_DFL);
	}
	return (int)check_long(syscall(__NR_rt_sigprocmask, SIG_SETMASK, &request->blocked_signals,
				       NULL, sizeof(uint64_t)));
}

static int confine(void)
{
	/* A core_pattern that is a pipe ignores every limit but 1, which is too small for a file.
	 */
	const struct rlimit no_core = { 1, 1 }, none = { 0, 0 };
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct no_caps[_LINUX_CAPABILITY_U32S_3] = { 0 };

	/* Under a hard limit of 0, that cannot be had; then no core file is written either. */
	if (setrlimit(RLIMIT_CORE, &no_core) < 0 && setrlimit(RLIMIT_CORE, &none) < 0)
		return last_error();
	if (setrlimit(RLIMIT_RTPRIO, &none) < 0 || setrlimit(RLIMIT_NICE, &none) < 0 ||
	    syscall(__NR_capset, &header, no_caps) < 0 ||
	    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return last_error();
	return landlock_deny_all();
}

static int install_filter(const struct spawn_request *request)
{
	unsigned long flags = 0;

	if (request->wants_listener)
		flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
	return (int)check_long(
		syscall(__NR_seccomp, SECCOMP_SET_MODE_FILTER, flags, &request->filter));
}

bool spawn_uses_number(const struct spawn_request *request, int number)
{
	for (size_t i = 0; i < request->fd_count; i++) {
		if (request->fds[i].number == number)
			return true;
	}
	return false;
}

/* A copy of `fd` at a number that none of the guest's descriptors will take. */
static int move_aside(const struct spawn_request *request, int fd)
{
	while (fd >= 0 && spawn_uses_number(request, fd))
		fd = check(fcntl(fd, F_DUPFD_CLOEXEC, 0));
	return fd;
}

static int arrange_fds(const struct spawn_request *request, int *stub)
{
	int sources[SPAWN_MAX_FDS];

	if (close_range(0, ~0U, CLOSE_RANGE_UNSHARE | CLOSE_RANGE_CLOEXEC) < 0)
		return last_error();
	*stub = move_aside(request, *stub);
	for (size_t i = 0; i < request->fd_count; i++)
		sources[i] = move_aside(request, request->fds[i].source);
	for (size_t i = 0; i < request->fd_count; i++) {
		if (dup2(sources[i], request->fds[i].number) < 0)
			return last_error();
	}
	return check(setrlimit(RLIMIT_NOFILE, &request->open_files));
}

static int exec_stub(const struct spawn_request *request, int stub)
{
	syscall(__NR_execveat, stub, "", request->argv, request->envp, AT_EMPTY_PATH);
	return last_error();
}

int spawn_exec(const struct spawn_request *request, int stub, enum spawn_step *step)
{
	*step = SPAWN_SESSION;

	int err = start_session(request);
	if (err < 0)
		return err;
	*step = SPAWN_DESCRIPTORS;
	err = arrange_fds(request, &stub);
	if (err < 0)
		return err;
	*step = SPAWN_EXEC;
	return exec_stub(request, stub);
}

static int stay(const struct spawn_request *request, struct progress *progress, int stub)
{
	progress->staying = 1;
	/* An exec stops on every platform, and this one then fails. */
	syscall(__NR_execve, NULL, NULL, NULL);
	request->stay(stub);
	return -EPIPE;
}

/* Once the filter is in place, this may make no call that notifies: nobody listens yet. */
static int become_guest(const struct spawn_request *request, struct progress *progress, int stub,
			pid_t sentry)
{
	int err;

	/* Until it is traced, nothing else would end it with the sentry. */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != sentry)
		return -ESRCH;
	progress->step = SPAWN_SESSION;
	err = start_session(request);
	if (err < 0)
		return err;
	progress->step = SPAWN_CONFINE;
	err = confine();
	if (err < 0)
		return err;
	while (!progress->traced)
		syscall(__NR_futex, &progress->traced, FUTEX_WAIT, 0, NULL);
	prctl(PR_SET_PDEATHSIG, 0);

	progress->step = SPAWN_FILTER;
	err = install_filter(request);
	if (err < 0)
		return err;
	progress->listener = request->wants_listener ? err : -1;
	progress->step = SPAWN_DESCRIPTORS;
	err = arrange_fds(request, &stub);
	if (err < 0)
		return err;
	progress->step = SPAWN_EXEC;
	return request->stay ? stay(request, progress, stub) : exec_stub(request, stub);
}

static void discard(pid_t pid)
{
	int status;

	kill(pid, SIGKILL);
	while (waitpid(pid, &status, __WALL) == pid && WIFSTOPPED(status))
		;
}

/* The child runs the sentry's own code up to its exec, so its calls need no checking. */
static int follow_to_exec(pid_t pid, struct progress *progress)
{
	int status;

	if (ptrace(PTRACE_SEIZE, pid, NULL, TRACE_OPTIONS) < 0) {
		int err = last_error();

		discard(pid);
		progress->step = SPAWN_TRACE;
		return err;
	}
	progress->traced = 1;
	syscall(__NR_futex, &progress->traced, FUTEX_WAKE, 1);

	while (waitpid(pid, &status, __WALL) == pid && WIFSTOPPED(status)) {
		int event = status >> 16;

		if (event == PTRACE_EVENT_EXEC ||
		    (event == PTRACE_EVENT_SECCOMP && progress->staying))
			return 0;
		ptrace(PTRACE_CONT, pid, NULL, event ? 0L : (long)WSTOPSIG(status));
	}
	return progress->error < 0 ? progress->error : -ECHILD;
}

int spawn_guest(const struct spawn_request *request, struct spawn_result *result)
{
	pid_t sentry = getpid();
	autoclose int stub = stub_create();

	result->failed_step = SPAWN_STUB;
	if (stub < 0)
		return stub;
	result->failed_step = SPAWN_FORK;
	struct progress *progress = mmap(NULL, sizeof(*progress), PROT_READ | PROT_WRITE,
					 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (progress == MAP_FAILED)
		return last_error();
	progress->step = SPAWN_FORK;
	progress->listener = -1;

	pid_t pid =
		(pid_t)check_long(syscall(__NR_clone, CLONE_FILES | SIGCHLD, NULL, NULL, NULL, 0));
	if (pid == 0) {
		progress->error = become_guest(request, progress, stub, sentry);
		syscall(__NR_exit_group, 1);
	}
	int err = pid < 0 ? pid : follow_to_exec(pid, progress);
	if (err < 0)
		close_fd(&progress->listener);
	*result = (struct spawn_result){ pid, progress->listener, progress->step };
	munmap(progress, sizeof(*progress));
	return err;
}
