/* Making processes and threads, waiting for them, groups, sessions and job control. */
#include "test/guest/guest.h"

#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#define STACK_SIZE (256L * 1024)

/* A child that lives until it is killed, or its parent is gone. */
static pid_t fork_idler(void)
{
	struct event ready = event_new();
	pid_t child = EXPECT_OK(fork());

	if (child == 0) {
		EXPECT_OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
		event_post(ready);
		for (;;)
			pause();
	}
	event_wait(ready);
	return child;
}

static int move_and_mask(void *unused)
{
	umask(077);
	return EXPECT_OK(chdir("dir"));
}

static void run_cloned(int (*body)(void *), int flags)
{
	char *stack = xcalloc(STACK_SIZE, 1);

	EXPECT_EQ(exit_code(EXPECT_OK(clone(body, stack + STACK_SIZE, flags, NULL))), 0);
}

GUEST_TEST(process, fork_copies_the_working_folder)
{
	pid_t parent = getpid();

	umask(027);
	pid_t child = (pid_t)EXPECT_OK(SYS(fork));
	if (child == 0) {
		EXPECT_EQ(getppid(), parent);
		EXPECT_EQ(umask(0), 027);
		put_file("made", "by the child", 0644);
		_exit(move_and_mask(NULL));
	}
	EXPECT_EQ(exit_code(child), 0);
	EXPECT_STREQ(contents("made"), "by the child");
	EXPECT_EQ(umask(0), 027);
}

GUEST_TEST(process, vfork_holds_the_parent)
{
	static volatile int written;
	/* NOLINTBEGIN(*vfork*,*Vfork*): sharing memory is what is tested. */
	pid_t child = vfork();

	if (child == 0) {
		written = chdir("dir") == 0;
		_exit(3);
	}
	/* NOLINTEND(*vfork*,*Vfork*) */
	EXPECT_EQ(written, 1);
	EXPECT_EQ(exit_code(child), 3);
	EXPECT(exists("hard1"));
}

GUEST_TEST(process, clone_fs_shares_the_working_folder)
{
	run_cloned(move_and_mask, CLONE_VM | CLONE_VFORK | SIGCHLD);
	EXPECT(exists("hard1"));
	run_cloned(move_and_mask, CLONE_FS | SIGCHLD);
	EXPECT(exists("inner"));
	EXPECT_EQ(umask(0), 077);
}

static int unshare_and_move(void *unused)
{
	EXPECT_OK(unshare(CLONE_FS));
	return move_and_mask(NULL);
}

GUEST_TEST(process, unshare_ends_the_sharing)
{
	run_cloned(unshare_and_move, CLONE_FS | SIGCHLD);
	EXPECT(exists("hard1"));
	EXPECT_EQ(umask(0), 022);
}

static int open_at_50(void *unused)
{
	return EXPECT_OK(dup2(OPEN("dir", O_RDONLY), 50)) != 50;
}

GUEST_TEST(process, clone_files_shares_descriptors)
{
	run_cloned(open_at_50, CLONE_FILES | SIGCHLD);
	EXPECT_OK(faccessat(50, "inner", R_OK, 0));
}

static int read_made_file(void *unused)
{
	return !streq(contents("made"), "inside");
}

GUEST_TEST(process, every_kind_of_child_sees_the_same_files)
{
	put_file("made", "inside", 0644);
	run_cloned(read_made_file, 0);
	run_cloned(read_made_file, CLONE_UNTRACED | SIGCHLD);
	run_cloned(read_made_file, CLONE_VM | CLONE_VFORK | CLONE_UNTRACED);
}

static void *move_in_thread(void *unused)
{
	move_and_mask(NULL);
	return NULL;
}

GUEST_TEST(process, threads_share_the_working_folder)
{
	pthread_t thread;

	EXPECT_EQ(pthread_create(&thread, NULL, move_in_thread, NULL), 0);
	EXPECT_EQ(pthread_join(thread, NULL), 0);
	EXPECT(exists("inner"));
	EXPECT_EQ(umask(0), 077);
}

static void *write_and_read_back(void *name)
{
	for (int round = 0; round < 50; round++) {
		put_file(name, name, 0644);
		EXPECT_STREQ(contents(name), name);
		EXPECT_OK(unlink(name));
	}
	return NULL;
}

GUEST_TEST(process, threads_get_their_own_answers)
{
	pthread_t threads[8];

	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		EXPECT_EQ(
			pthread_create(&threads[i], NULL, write_and_read_back, xasprintf("%zu", i)),
			0);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		EXPECT_EQ(pthread_join(threads[i], NULL), 0);
}

static void *outlive(void *first_thread)
{
	EXPECT_EQ(pthread_join(*(pthread_t *)first_thread, NULL), 0);
	put_file("made", "afterwards", 0644);
	EXPECT_EQ(FSTAT(OPEN("made", O_RDONLY)).st_size, 10);
	_exit(5);
}

GUEST_TEST(process, outlives_its_first_thread)
{
	static pthread_t first, second;
	pid_t child = EXPECT_OK(fork());

	if (child == 0) {
		first = pthread_self();
		EXPECT_EQ(pthread_create(&second, NULL, outlive, &first), 0);
		pthread_exit(NULL);
	}
	EXPECT_EQ(exit_code(child), 5);
	EXPECT_STREQ(contents("made"), "afterwards");
}

GUEST_TEST(process, may_be_killed_at_any_point)
{
	for (int round = 0; round < 40; round++) {
		pid_t child = EXPECT_OK(fork());

		while (child == 0 && exists("file"))
			put_file("made", "x", 0644);
		usleep(round * 20);
		EXPECT_OK(kill(child, SIGKILL));
		EXPECT_EQ(exit_code(child), 128 + SIGKILL);
	}
}

GUEST_TEST(process, wait)
{
	siginfo_t info;
	struct rusage usage = { 0 };
	int status;

	EXPECT_ERRNO(wait(NULL), ECHILD);
	pid_t child = fork_idler();
	EXPECT_EQ(waitpid(child, NULL, WNOHANG), 0);
	EXPECT_OK(kill(child, SIGTERM));
	EXPECT_OK(waitid(P_PID, child, &info, WEXITED | WNOWAIT));
	EXPECT(info.si_pid == child && info.si_code == CLD_KILLED && info.si_status == SIGTERM);
	/* A zombie can still be named. */
	EXPECT_OK(kill(child, 0));
	EXPECT_EQ(wait4(-1, &status, 0, &usage), child);
	EXPECT(WIFSIGNALED(status) && usage.ru_maxrss > 0);
	EXPECT_ERRNO(kill(child, 0), ESRCH);
}

GUEST_TEST(process, many_children)
{
	int sum = 0, status;

	for (int i = 1; i <= 50; i++) {
		if (EXPECT_OK(fork()) == 0)
			_exit(exists("file") ? i : 0);
	}
	while (wait(&status) > 0)
		sum += WEXITSTATUS(status);
	EXPECT_EQ(sum, 50 * 51 / 2);
}

GUEST_TEST(process, subreaper_adopts_orphans)
{
	struct event orphaned = event_new();
	pid_t self = getpid();
	int status;

	EXPECT_OK(prctl(PR_SET_CHILD_SUBREAPER, 1));
	pid_t child = EXPECT_OK(fork());
	if (child == 0) {
		if (EXPECT_OK(fork()) == 0) {
			event_wait(orphaned);
			_exit(getppid() == self && exists("file") ? 7 : 1);
		}
		_exit(0);
	}
	EXPECT_EQ(exit_code(child), 0);
	event_post(orphaned);
	EXPECT_OK(wait(&status));
	EXPECT_EQ(WEXITSTATUS(status), 7);
}

GUEST_TEST(process, groups)
{
	pid_t leader = fork_idler(), member = fork_idler(), outsider = fork_idler();

	EXPECT_EQ(getpgid(leader), getpgrp());
	EXPECT_ERRNO(setpgid(member, leader), EPERM);
	EXPECT_ERRNO(setpgid(member, -1), EINVAL);
	EXPECT_OK(setpgid(leader, 0));
	EXPECT_OK(setpgid(member, leader));
	EXPECT_EQ(getpgid(member), leader);
	EXPECT_OK(kill(leader, SIGTERM));
	EXPECT_EQ(waitpid(-leader, NULL, 0), leader);
	/* The group outlives its leader. */
	EXPECT_OK(kill(-leader, SIGUSR1));
	EXPECT_EQ(exit_code(member), 128 + SIGUSR1);
	EXPECT_ERRNO(kill(-leader, 0), ESRCH);
	EXPECT_OK(kill(outsider, SIGTERM));
	EXPECT_EQ(exit_code(outsider), 128 + SIGTERM);
}

GUEST_TEST(process, sessions)
{
	pid_t child = EXPECT_OK(fork());

	if (child == 0) {
		EXPECT_EQ(getsid(0), getsid(getppid()));
		EXPECT_EQ(setsid(), getpid());
		EXPECT(getsid(0) == getpid() && getpgrp() == getpid());
		EXPECT_ERRNO(setsid(), EPERM);
		EXPECT_ERRNO(setpgid(0, getpgid(getppid())), EPERM);
		EXPECT_ERRNO(setpgid(getppid(), 0), ESRCH);
		_exit(0);
	}
	EXPECT_EQ(exit_code(child), 0);
}

static void expect_stop_and_continue(int stop_signal)
{
	struct event go = event_new(), went = event_new();
	pid_t child = EXPECT_OK(fork());
	int status;

	if (child == 0) {
		event_wait(go);
		event_post(went);
		event_wait(go);
		_exit(4);
	}
	/* In an orphaned group, which ours may be, only SIGSTOP stops. */
	EXPECT_OK(setpgid(child, child));
	EXPECT_OK(kill(child, stop_signal));
	EXPECT_EQ(waitpid(child, &status, WUNTRACED), child);
	EXPECT(WIFSTOPPED(status) && WSTOPSIG(status) == stop_signal);
	event_post(go);
	EXPECT(event_stays_quiet(went));
	EXPECT_OK(kill(child, SIGCONT));
	EXPECT_EQ(waitpid(child, &status, WCONTINUED), child);
	EXPECT(WIFCONTINUED(status));
	event_post(go);
	EXPECT_EQ(exit_code(child), 4);
}

GUEST_TEST(process, job_control)
{
	expect_stop_and_continue(SIGSTOP);
	expect_stop_and_continue(SIGTSTP);
}

GUEST_TEST(process, stopped_can_be_killed)
{
	pid_t child = fork_idler();

	EXPECT_OK(kill(child, SIGSTOP));
	EXPECT_EQ(waitpid(child, NULL, WUNTRACED), child);
	EXPECT_OK(kill(child, SIGKILL));
	EXPECT_EQ(exit_code(child), 128 + SIGKILL);
}

GUEST_TEST(process, calls_that_name_a_child)
{
	pid_t child = fork_idler();
	struct rlimit limit = { 64, 64 };
	cpu_set_t cpus;

	EXPECT_OK(prlimit(child, RLIMIT_NOFILE, &limit, NULL));
	limit.rlim_max = 0;
	EXPECT_OK(prlimit(child, RLIMIT_NOFILE, NULL, &limit));
	EXPECT_EQ(limit.rlim_max, 64);
	EXPECT_OK(setpriority(PRIO_PROCESS, child, 19));
	EXPECT_EQ(getpriority(PRIO_PROCESS, child), 19);
	EXPECT_OK(sched_getaffinity(child, sizeof(cpus), &cpus));
	EXPECT(CPU_COUNT(&cpus) > 0);
	long pidfd = EXPECT_OK(SYS(pidfd_open, child, 0));
	EXPECT_OK(SYS(pidfd_send_signal, pidfd, SIGTERM, NULL, 0));
	EXPECT_EQ(exit_code(child), 128 + SIGTERM);
}

GUEST_TEST(process, works_on_when_not_dumpable)
{
	EXPECT_EQ(prctl(PR_GET_DUMPABLE), 1);
	EXPECT_OK(prctl(PR_SET_DUMPABLE, 0));
	EXPECT_EQ(prctl(PR_GET_DUMPABLE), 0);
	EXPECT_EQ(FSTAT(OPEN("file", O_RDONLY)).st_size, strlen(FILE_TEXT));
}

static _Noreturn void fork_until_killed(long after_ns)
{
	struct sigevent fatal_signal = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL };
	const struct itimerspec once = { .it_value.tv_nsec = after_ns };
	timer_t timer;

	EXPECT_OK(timer_create(CLOCK_MONOTONIC, &fatal_signal, &timer));
	EXPECT_OK(timer_settime(timer, 0, &once, NULL));
	for (int i = 0; i < 10; i++) {
		if (EXPECT_OK(fork()) == 0)
			_exit(0);
	}
	for (;;)
		pause();
}

/* The sentry does not see a clone fail, and must not wait for that one to claim the child. */
GUEST_TEST(process, child_of_a_parent_killed_in_fork_does_not_linger)
{
	struct event failed = event_new();
	pid_t bystander = EXPECT_OK(fork());
	int held[2];
	char byte;

	if (bystander == 0) {
		EXPECT_ERRNO(SYS(clone, CLONE_SIGHAND, 0, 0, 0, 0), EINVAL);
		event_post(failed);
		for (;;)
			pause();
	}
	event_wait(failed);
	EXPECT_OK(pipe(held));
	for (long round = 1; round <= 300; round++) {
		pid_t parent = EXPECT_OK(fork());

		if (parent == 0)
			fork_until_killed(round * 2000);
		EXPECT_EQ(exit_code(parent), 128 + SIGKILL);
	}
	close(held[1]);
	EXPECT_EQ(read(held[0], &byte, 1), 0);
	EXPECT_OK(kill(bystander, SIGKILL));
	EXPECT_EQ(exit_code(bystander), 128 + SIGKILL);
}
