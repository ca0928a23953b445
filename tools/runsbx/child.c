#include "tools/runsbx/child.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "net/settings.h"
#include "tools/runsbx/audit_writer.h"
#include "tools/runsbx/helper.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/signals.h"

/* How long the guests of a dead sentry get to follow it, from one to the next. */
#define ORPHAN_GRACE_NS (250 * NS_PER_MS)

/* Shared with the new process, which runs in this one's memory until its exec. */
struct launch {
	char path[PATH_MAX + sizeof(SENTRY_RELATIVE_PATH)];
	const char *role;
	int null_fd, socket_type, socket;
	pid_t parent;
	uint64_t ignored_signals;
	int err;
};

static int find_program(struct launch *launch, const char *relative_path)
{
	autofree char *path = helper_path(strrchr(relative_path, '/') + 1);

	return path ? MIN(format_into(launch->path, sizeof(launch->path), "%s", path), 0)
		    : last_error();
}

/* Older kernels and container profiles lack close_range(). This allocates nothing. */
static int close_listed_from(int first)
{
	autoclose int dir = check(open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
	_Alignas(struct dirent64) char entries[2048];
	ssize_t size;

	if (dir < 0)
		return dir;
	while ((size = check_long(getdents64(dir, entries, sizeof(entries)))) > 0) {
		for (ssize_t at = 0; at < size;) {
			const struct dirent64 *entry = (const void *)(entries + at);
			int fd = parse_index(entry->d_name);

			if (fd >= first && fd != dir)
				close(fd);
			at += entry->d_reclen;
		}
	}
	return (int)size;
}

static int arrange_fds(const struct launch *launch)
{
	if (dup2(launch->null_fd, STDIN_FILENO) < 0 || dup2(launch->null_fd, STDOUT_FILENO) < 0)
		return last_error();
	if (launch->socket == CONTROL_FD ? fcntl(CONTROL_FD, F_SETFD, 0) < 0
					 : dup2(launch->socket, CONTROL_FD) < 0)
		return last_error();
	if (close_range(CONTROL_FD + 1, ~0u, 0) < 0)
		return close_listed_from(CONTROL_FD + 1);
	return 0;
}

static void reset_signals(uint64_t ignored)
{
	sigset_t set;

	/* Whatever was sent to the caller's group before setsid() has reached runsbx as well. */
	sigfillset(&set);
	while (sigtimedwait(&set, NULL, &(struct timespec){ 0 }) > 0)
		continue;
	for (int signal = 1; signal < NSIG; signal++) {
		if (ignored & signal_bit(signal))
			sigaction(signal, &(struct sigaction){ .sa_handler = SIG_DFL }, NULL);
	}
	sigemptyset(&set);
	sigprocmask(SIG_SETMASK, &set, NULL);
}

static int exec_sentry(struct launch *launch)
{
	if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 || setsid() < 0)
		return last_error();
	/* If runsbx died before the prctl(), no signal will come. */
	if (getppid() != launch->parent)
		return -ESRCH;

	int err = arrange_fds(launch);
	if (err < 0)
		return err;
	reset_signals(launch->ignored_signals);
	execve(launch->path, (char *[]){ launch->path, NULL }, (char *[]){ NULL });
	return last_error();
}

static int run_launch(void *argument)
{
	struct launch *launch = argument;

	launch->err = exec_sentry(launch);
	return EXIT_RUNSBX_FAILED;
}

static int wait_for_exit(pid_t pid)
{
	int status = 0;

	while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
		continue;
	return status;
}

static int spawn(struct child *child, struct launch *launch)
{
	static _Alignas(16) char stack[64 << 10];
	int ends[2];

	/* Should the sentry die, its guests come here, not to an init that may never reap. */
	if (prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0 ||
	    socketpair(AF_UNIX, launch->socket_type | SOCK_CLOEXEC, 0, ends) < 0)
		return last_error();

	autoclose int ours = ends[0];
	autoclose int theirs = ends[1];

	launch->socket = theirs;
	launch->parent = getpid();
	child->pid = check(
		clone(run_launch, stack + sizeof(stack), CLONE_VM | CLONE_VFORK | SIGCHLD, launch));
	if (child->pid < 0)
		return child->pid;
	if (launch->err < 0) {
		wait_for_exit(child->pid);
		return launch->err;
	}
	child->socket = take_fd(&ours);
	return 0;
}

static int start(struct child *child, struct launch *launch, const char *relative_path,
		 struct buf *why)
{
	int err = find_program(launch, relative_path);

	if (err < 0)
		return explain(why, err, "cannot read /proc/self/exe: %s; mount /proc",
			       strerror(-err));
	err = spawn(child, launch);
	if (err < 0)
		child->pid = 0;
	if (err == -EAGAIN || err == -ENOMEM || err == -EMFILE || err == -ENFILE)
		return explain(why, err,
			       "cannot start the %s: %s; raise the limits that runsbx runs under",
			       launch->role, strerror(-err));
	if (err < 0)
		return explain(why, err,
			       "cannot start %s: %s; install runsbx with its libexec folder",
			       launch->path, strerror(-err));
	return 0;
}

int child_start(struct child *child, int null_fd, uint64_t ignored_signals, struct buf *why)
{
	struct launch launch = { .role = "sentry",
				 .null_fd = null_fd,
				 .socket_type = SOCK_STREAM,
				 .ignored_signals = ignored_signals };

	return start(child, &launch, SENTRY_RELATIVE_PATH, why);
}

int child_start_relay(struct child *child, int null_fd, struct buf *why)
{
	struct launch launch = { .role = "relay",
				 .null_fd = null_fd,
				 .socket_type = SOCK_SEQPACKET };

	_Static_assert(RELAY_FD == CONTROL_FD, "both find their socket at one number");
	return start(child, &launch, RELAY_RELATIVE_PATH, why);
}

int child_start_writer(struct child *child, int null_fd, struct buf *why)
{
	struct launch launch = { .role = "audit log's writer",
				 .null_fd = null_fd,
				 .socket_type = SOCK_STREAM };

	return start(child, &launch, "../libexec/runsbx/" AUDIT_HELPER, why);
}

void child_tell(const struct child *child, enum control_type type, const struct buf *payload)
{
	struct pollfd slot = { .fd = child->socket, .events = POLLOUT };

	if (poll(&slot, 1, 0) > 0)
		(void)control_send(slot.fd, type, payload, NULL, 0);
}

int child_connect(const struct child *child)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return last_error();

	autoclose int ours = ends[0];
	autoclose int theirs = ends[1];
	int err = control_send(child->socket, CONTROL_CONNECT, NULL, &theirs, 1);

	return err < 0 ? err : take_fd(&ours);
}

void child_check(const struct child *child)
{
	siginfo_t info = { 0 };

	if (child->pid &&
	    waitid(P_PID, (id_t)child->pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid)
		shutdown(child->socket, SHUT_RD);
}

/* Reaps `pid`, or with -1 any child. Returns false if there is none, or none ends in time. */
static bool reap_within(pid_t pid, int64_t grace_ns, int *status)
{
	const int64_t deadline = monotonic_ns() + grace_ns;
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	/* Signals may have been released by now. */
	sigprocmask(SIG_BLOCK, &set, NULL);
	for (;;) {
		pid_t reaped = waitpid(pid, status, WNOHANG | __WALL);
		int64_t left = deadline - monotonic_ns();

		if (reaped != 0 || left <= 0)
			return reaped > 0;
		(void)sigtimedwait(&set, NULL,
				   &(struct timespec){ left / NS_PER_SEC, left % NS_PER_SEC });
	}
}

int child_finish_alone(struct child *child, int64_t grace_ns)
{
	int status = 0;
	const pid_t pid = child->pid;

	close_fd(&child->socket);
	child->pid = 0;
	/* One that was reaped along with a dead sentry's guests has given up its id. */
	if (pid > 0 && !reap_within(pid, grace_ns, &status) &&
	    waitpid(pid, &status, WNOHANG) == 0) {
		kill(pid, SIGKILL);
		status = wait_for_exit(pid);
	}
	return status;
}

int child_finish(struct child *child, int64_t grace_ns)
{
	const int status = child_finish_alone(child, grace_ns);

	/* The wait is bounded since runsbx may have inherited children that are not guests. */
	while (status != 0 && reap_within(-1, ORPHAN_GRACE_NS, NULL))
		continue;
	return status;
}
