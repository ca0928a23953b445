#include "tools/runsbx/helper.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "sentry/control.h"
#include "tools/runsbx/message.h"

char *helper_path(const char *name)
{
	autofree char *self = realpath("/proc/self/exe", NULL);

	if (!self)
		return NULL;
	*strrchr(self, '/') = '\0';
	return xasprintf("%s/%.*s/%s", self,
			 (int)(strrchr(SENTRY_RELATIVE_PATH, '/') - SENTRY_RELATIVE_PATH),
			 SENTRY_RELATIVE_PATH, name);
}

static _Noreturn void become(const char *path, const char *const *argv, const int *fds,
			     size_t fd_count, pid_t parent)
{
	sigset_t none;

	for (size_t i = 0; i < fd_count; i++)
		fcntl(fds[i], F_SETFD, 0);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	/* If runsbx died before the prctl(), no signal will come. */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) == 0 && getppid() == parent)
		execve(path, (char *const *)argv, (char *[]){ NULL });
	_exit(EXIT_CANNOT_RUN);
}

pid_t helper_start(const char *const *argv, const int *fds, size_t fd_count, struct buf *why)
{
	autofree char *path = helper_path(argv[0]);
	const pid_t parent = getpid();

	if (!path || access(path, X_OK) < 0)
		return explain(why, last_error(),
			       "cannot start %s: %s; install runsbx with its libexec folder",
			       path ? path : argv[0], strerror(errno));

	const pid_t pid = check(fork());
	if (pid == 0)
		become(path, argv, fds, fd_count, parent);
	if (pid < 0)
		return explain(why, pid,
			       "cannot start %s: %s; raise the limits that runsbx runs under",
			       argv[0], strerror(-pid));
	return pid;
}

int helper_wait(pid_t pid, struct buf *why)
{
	int status;

	while (waitpid(pid, &status, 0) < 0) {
		if (errno != EINTR)
			return explain(why, last_error(), "lost track of a helper program: %s",
				       strerror(errno));
	}
	if (WIFSIGNALED(status))
		return explain(why, -EINTR, "a helper program was ended by signal %d (%s)",
			       WTERMSIG(status), strsignal(WTERMSIG(status)));
	return WEXITSTATUS(status);
}
