#include "tools/runsbx/helper.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "sentry/control.h"
#include "tools/runsbx/message.h"

#define LIBEXEC "/libexec/runsbx"
#define MAX_CAUSE_BYTES 65536

const char *helper_number(char text[HELPER_NUMBER_SIZE], int64_t number)
{
	format_into(text, HELPER_NUMBER_SIZE, "%jd", (intmax_t)number);
	return text;
}

char *helper_path(const char *name)
{
	autofree char *self = realpath("/proc/self/exe", NULL);

	if (!self)
		return NULL;
	*strrchr(self, '/') = '\0';
	/* One helper finds another beside itself. */
	if (streq(self + strlen(self) - MIN(strlen(self), strlen(LIBEXEC)), LIBEXEC))
		return xasprintf("%s/%s", self, name);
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

static int check_path(const char *path, const char *name, struct buf *why)
{
	if (path && access(path, X_OK) == 0)
		return 0;
	return explain(why, last_error(),
		       "cannot start %s: %s; install runsbx with its libexec folder",
		       path ? path : name, strerror(errno));
}

int helper_check(const char *name, struct buf *why)
{
	autofree char *path = helper_path(name);

	return check_path(path, name, why);
}

pid_t helper_start(const char *const *argv, const int *fds, size_t fd_count, struct buf *why)
{
	autofree char *path = helper_path(argv[0]);
	const pid_t parent = getpid();
	const int err = check_path(path, argv[0], why);

	if (err < 0 || !path)
		return err;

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

/* Its output is runsbx's, so a reader such as head is to end both without a word. */
static void share_broken_pipe(pid_t pid)
{
	siginfo_t info = { 0 };

	if (waitid(P_PID, (id_t)pid, &info, WEXITED | WNOWAIT) == 0 && info.si_code == CLD_KILLED &&
	    info.si_status == SIGPIPE)
		(void)raise(SIGPIPE);
}

int helper_run(const char *name, const struct strlist *words, const int *fds, size_t fd_count,
	       struct buf *why)
{
	autoclose int cause = check(memfd_create("why", MFD_CLOEXEC));
	autofree char *last = xasprintf("%d", cause);
	autofree const char **argv = xcalloc(words->count + 3, sizeof(*argv));
	autofree int *inherited = xcalloc(fd_count + 1, sizeof(*inherited));

	if (cause < 0)
		return explain(why, cause, "cannot make a memfd: %s; see runsbx doctor",
			       strerror(-cause));
	argv[0] = name;
	memcpy(argv + 1, words->items, words->count * sizeof(*argv));
	argv[words->count + 1] = last;
	memcpy(inherited, fds, fd_count * sizeof(*fds));
	inherited[fd_count] = cause;

	const pid_t pid = helper_start(argv, inherited, fd_count + 1, why);
	if (pid < 0)
		return pid;
	share_broken_pipe(pid);

	const int status = helper_wait(pid, why);
	if (status <= 0)
		return status;
	if (lseek(cause, 0, SEEK_END) > 0 && lseek(cause, 0, SEEK_SET) == 0)
		(void)buf_read_all(why, cause, MAX_CAUSE_BYTES);
	else
		explain(why, 0, "%s failed with status %d; install the libraries that it needs",
			name, status);
	return -EIO;
}

int helper_conclude(const char *last_argument, int err, const struct buf *why)
{
	const char *cause = why->length ? why->data : strerror(-err);

	if (err < 0 && write_all(parse_index(last_argument), cause, strlen(cause)) < 0)
		complain(cause);
	return err < 0 ? EXIT_RUNSBX_FAILED : EXIT_SUCCESS;
}
