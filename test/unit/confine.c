/* The sentry's own confinement, tried on a child process. */
#include "sentry/confine.h"

#include "platform/landlock.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* Returns what `steps` does: the number of the first that went wrong, or 0. */
static int in_child(int (*steps)(void))
{
	pid_t child = fork();
	int status;

	if (child == 0)
		syscall(SYS_exit_group, steps());
	cr_assert_eq(waitpid(child, &status, 0), child);
	cr_assert(WIFEXITED(status));
	return WEXITSTATUS(status);
}

static bool refused(long result, int error)
{
	return result < 0 && errno == error;
}

static int try_calls(void)
{
	int pair[2];

	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	confine_calls();
	if (!refused(socket(AF_INET, SOCK_STREAM, 0), ENOSYS) ||
	    !refused(socket(AF_UNIX, SOCK_STREAM, 0), ENOSYS))
		return 1;
	if (!refused(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair), ENOSYS))
		return 2;
	if (!refused(syscall(SYS_execve, "/absent", NULL, NULL), ENOSYS))
		return 3;
	return socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0 ? 0 : 4;
}

Test(confine, sentry_has_no_sockets_and_no_exec)
{
	cr_assert_eq(in_child(try_calls), 0);
}

static int try_writes(void)
{
	int share = open("share", O_PATH);

	confine_files(&share, 1, NULL, 0);
	if (!refused(mkdir("outside", 0700), EACCES))
		return 1;
	return mkdir("share/inside", 0700) == 0 ? 0 : 2;
}

Test(confine, sentry_writes_only_to_shares)
{
	char folder[] = "/tmp/runsbx-unit.XXXXXX";

	if (landlock_abi() < 2)
		cr_skip_test("this kernel lacks Landlock, or has only its first ABI");
	cr_assert(mkdtemp(folder) && chdir(folder) == 0 && mkdir("share", 0700) == 0);

	int failed_step = in_child(try_writes);
	rmdir("outside");
	rmdir("share/inside");
	rmdir("share");
	rmdir(folder);
	cr_assert_eq(failed_step, 0);
}
