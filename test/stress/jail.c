/*
 * jail SECONDS COMMAND...: runs a command that may go wild, as an unprivileged user, in fresh
 * network, PID, IPC and mount namespaces where only the working folder can be written.
 *
 * Process 2 is a bystander. The jail fails if the command touches it, or leaves a process or an
 * IPC object behind. It exits with 77 where it cannot be built, and otherwise as the command does.
 * RUNSBX_TEST_JAIL tells the command where it is. After SECONDS, it counts as hung.
 */
#include "platform/util.h"

#include <err.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#if !__GLIBC_PREREQ(2, 36)
#include <linux/mount.h>
#include <sys/syscall.h>
#define mount_setattr(...) ((int)syscall(SYS_mount_setattr, __VA_ARGS__))
#endif

#define EXIT_UNAVAILABLE 77
#define NOBODY_ID 65534
#define MAX_FILE_SIZE (64 << 20)
#define MAX_PROCESSES 4096

static void need(int result, const char *what)
{
	if (result < 0)
		err(EXIT_UNAVAILABLE, "no namespaces to be had: %s", what);
}

static void write_setting(const char *path, const char *text)
{
	autoclose int fd = open(path, O_WRONLY | O_CLOEXEC);

	need(fd < 0 ? -1 : write_all(fd, text, strlen(text)), path);
}

/* The ids stay as they are, so the capabilities end at the next exec. */
static void enter_user_namespace(void)
{
	autofree char *users = xasprintf("%u %u 1", geteuid(), geteuid());
	autofree char *groups = xasprintf("%u %u 1", getegid(), getegid());

	need(unshare(CLONE_NEWUSER), "unshare");
	write_setting("/proc/self/setgroups", "deny");
	write_setting("/proc/self/uid_map", users);
	write_setting("/proc/self/gid_map", groups);
}

static void build_mounts(void)
{
	struct mount_attr closed = { .attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID };
	struct mount_attr writable = { .attr_clr = MOUNT_ATTR_RDONLY };
	char here[PATH_MAX];

	need(getcwd(here, sizeof(here)) ? 0 : -1, "getcwd");
	need(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), "private mounts");
	need(mount(here, here, NULL, MS_BIND, NULL), "bind mount");
	need(mount_setattr(AT_FDCWD, "/", AT_RECURSIVE, &closed, sizeof(closed)), "read-only root");
	need(mount_setattr(AT_FDCWD, here, 0, &writable, sizeof(writable)), here);
	need(mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL), "/proc");
	need(chdir(here), here);
}

static void drop_privilege(void)
{
	need(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ MAX_FILE_SIZE, MAX_FILE_SIZE }), "rlimit");
	need(setrlimit(RLIMIT_NPROC, &(struct rlimit){ MAX_PROCESSES, MAX_PROCESSES }), "rlimit");
	if (geteuid() == 0) {
		need(setgroups(0, NULL), "setgroups");
		need(setgid(NOBODY_ID), "setgid");
		need(setuid(NOBODY_ID), "setuid");
	}
	need(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "no_new_privs");
}

static pid_t start(char *const *argv)
{
	pid_t pid = fork();

	need(pid, "fork");
	if (pid == 0) {
		drop_privilege();
		execvp(argv[0], argv);
		err(1, "%s", argv[0]);
	}
	return pid;
}

static int exit_code(pid_t pid)
{
	int status;

	if (waitpid(pid, &status, 0) < 0)
		err(1, "waitpid");
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

/* The threads' states are all that there is to go by, since a seed does not repeat a hang. */
static void await_exit(pid_t pid, int seconds)
{
	autoclose int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);

	need(pidfd, "pidfd_open");
	if (poll(&(struct pollfd){ .fd = pidfd, .events = POLLIN }, 1, seconds * 1000) == 1)
		return;
	errx(1, "it hangs%s",
	     system("ps -eLo pid,tid,ppid,pgid,stat,time,wchan:24,comm >&2;"
		    "grep '' /proc/[0-9]*/task/*/syscall | cut -d ' ' -f 1-4 >&2")
		     ? ""
		     : ", as shown above");
}

static void dismiss_bystander(pid_t pid)
{
	if (waitpid(pid, NULL, WNOHANG | WUNTRACED) != 0)
		errx(1, "the bystander was signalled");
	if (getpriority(PRIO_PROCESS, pid) != getpriority(PRIO_PROCESS, 0))
		errx(1, "the bystander's priority was changed");
	kill(pid, SIGKILL);
	exit_code(pid);
}

/* Each table starts with a line of headings. */
static void expect_empty(const char *table)
{
	char text[1024];

	if (read_small_file(AT_FDCWD, table, text, sizeof(text)) > 0 &&
	    strchr(text, '\n') != strrchr(text, '\n'))
		errx(1, "something was left in %s:\n%s", table, text);
}

/* When this returns, the kernel ends whatever is left in the namespace. */
static int run_as_init(int seconds, char *const *argv)
{
	need(prctl(PR_SET_PDEATHSIG, SIGKILL), "prctl");
	build_mounts();
	need(setenv("RUNSBX_TEST_JAIL", "1", 1), "setenv");

	pid_t bystander = start((char *const[]){ (char[]){ "sleep" }, (char[]){ "1d" }, NULL });
	pid_t command = start(argv);

	await_exit(command, seconds);
	int code = exit_code(command);
	if (code != 0)
		return code;
	dismiss_bystander(bystander);
	if (waitpid(-1, NULL, WNOHANG | __WALL) >= 0)
		errx(1, "a process was left behind");
	expect_empty("/proc/sysvipc/shm");
	expect_empty("/proc/sysvipc/sem");
	expect_empty("/proc/sysvipc/msg");
	return 0;
}

int main(int argc, char **argv)
{
	if (argc < 3 || parse_index(argv[1]) <= 0)
		errx(1, "usage: jail SECONDS COMMAND...");
	if (geteuid() != 0)
		enter_user_namespace();
	need(unshare(CLONE_NEWNET | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWNS), "unshare");

	pid_t init = fork();
	need(init, "fork");
	return init == 0 ? run_as_init(parse_index(argv[1]), argv + 2) : exit_code(init);
}
