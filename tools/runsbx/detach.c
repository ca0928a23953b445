#include "tools/runsbx/detach.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "sentry/control.h"

#define ABOVE_STANDARD (STDERR_FILENO + 1)

/* A closed standard descriptor must stay closed, or it would be taken for the caller's. */
static int move_above_standard(int fd)
{
	autoclose int original = fd;

	return fcntl(original, F_DUPFD_CLOEXEC, ABOVE_STANDARD);
}

static int await_start(pid_t pid, int socket)
{
	int status = 0;
	char byte;

	if (TEMP_FAILURE_RETRY(read(socket, &byte, 1)) == 1)
		return EXIT_SUCCESS;
	/* It has said why. */
	if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid && WIFEXITED(status))
		return WEXITSTATUS(status);
	fatal("the sandbox was killed before it was up; see whether the host ran out of memory");
}

bool detach_begin(struct detachment *detachment, int *status)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		fatal("cannot detach: %m; raise ulimit -n");

	autoclose int first = move_above_standard(ends[0]);
	autoclose int second = move_above_standard(ends[1]);

	/* If it were ignored, the status of a failed start would be lost. */
	(void)signal(SIGCHLD, SIG_DFL);

	const pid_t pid = first < 0 || second < 0 ? -1 : fork();
	if (pid < 0)
		fatal("cannot detach: %m; raise the limits that runsbx runs under");
	if (pid == 0) {
		(void)setsid();
		detachment->starter = take_fd(&second);
		return true;
	}
	close_fd(&second);
	*status = await_start(pid, first);
	return false;
}

bool detach_keeps(int fd)
{
	struct stat stat;

	return fd != STDIN_FILENO && fstat(fd, &stat) == 0 && S_ISREG(stat.st_mode);
}

void detach_hide_stderr(struct detachment *detachment, int null_fd)
{
	if (detachment->starter < 0 || detach_keeps(STDERR_FILENO))
		return;
	detachment->saved_stderr = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, ABOVE_STANDARD);
	(void)dup2(null_fd, STDERR_FILENO);
}

void detach_restore_stderr(struct detachment *detachment)
{
	if (detachment->saved_stderr >= 0)
		(void)dup2(detachment->saved_stderr, STDERR_FILENO);
	close_fd(&detachment->saved_stderr);
}

/* All that runsbx opens is close-on-exec, so the rest came from the caller. */
static void close_inherited(void)
{
	DIR *folder = opendir("/proc/self/fd");

	if (!folder)
		return;
	for (const struct dirent *entry; (entry = readdir(folder));) {
		const int fd = parse_index(entry->d_name);

		if (fd >= ABOVE_STANDARD && fcntl(fd, F_GETFD) == 0)
			close(fd);
	}
	closedir(folder);
}

void detach_complete(struct detachment *detachment, int null_fd)
{
	if (detachment->starter < 0)
		return;
	close_fd(&detachment->saved_stderr);
	for (int fd = STDIN_FILENO; fd < ABOVE_STANDARD; fd++) {
		if (!detach_keeps(fd))
			(void)dup2(null_fd, fd);
	}
	close_inherited();
	(void)send(detachment->starter, "", 1, MSG_NOSIGNAL);
	close_fd(&detachment->starter);
}
