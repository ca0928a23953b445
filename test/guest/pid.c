/* Every way in which a process learns or gives an id agrees with the others. */
#include "test/guest/guest.h"

#include <linux/netlink.h>
#include <pthread.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <termios.h>

static siginfo_t caught;

static void catch_info(int signal, siginfo_t *info, void *context)
{
	caught = *info;
}

static void catch (int signal)
{
	const struct sigaction action = { .sa_sigaction = catch_info, .sa_flags = SA_SIGINFO };

	EXPECT_OK(sigaction(signal, &action, NULL));
}

static sigset_t block(int signal)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, signal);
	EXPECT_OK(sigprocmask(SIG_BLOCK, &set, NULL));
	return set;
}

static pid_t idle_child(void)
{
	const pid_t child = EXPECT_OK(fork());

	if (child > 0)
		return child;
	for (;;)
		pause();
}

static void end_child(pid_t child)
{
	EXPECT_OK(kill(child, SIGKILL));
	EXPECT_EQ(exit_code(child), 128 + SIGKILL);
}

GUEST_TEST(pid, clone_sets_both_words)
{
	pid_t parent_word = 0, child_word = 0;
	pid_t *seen = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	const long child = EXPECT_OK(SYS(clone, CLONE_PARENT_SETTID | CLONE_CHILD_SETTID | SIGCHLD,
					 NULL, &parent_word, &child_word, 0));

	if (child == 0) {
		*seen = child_word;
		_exit(child_word != getpid() || child_word != gettid() || parent_word != 0 ||
		      child_word != SYS(set_tid_address, NULL));
	}
	EXPECT_EQ(exit_code((pid_t)child), 0);
	EXPECT_EQ(parent_word, child);
	EXPECT_EQ(child_word, 0);
	EXPECT_EQ(*seen, child);
}

GUEST_TEST(pid, waits_name_the_child)
{
	const pid_t child = idle_child();
	siginfo_t info;

	EXPECT_OK(setpgid(child, child));
	EXPECT_OK(waitid(P_PID, (id_t)child, &info, WEXITED | WNOHANG));
	EXPECT_EQ(info.si_pid, 0);
	EXPECT_OK(kill(-child, SIGKILL));
	for (const idtype_t *type = (idtype_t[]){ P_PID, P_PGID, P_ALL };; type++) {
		EXPECT_OK(waitid(*type, (id_t)child, &info, WEXITED | WNOWAIT));
		EXPECT_EQ(info.si_pid, child);
		if (*type == P_ALL)
			break;
	}
	EXPECT_EQ(getpgid(child), child);
	EXPECT_EQ(waitpid(-child, NULL, 0), child);
}

GUEST_TEST(pid, group_outlives_its_leader)
{
	const pid_t leader = idle_child(), member = idle_child();

	EXPECT_OK(setpgid(leader, 0));
	EXPECT_OK(setpgid(member, leader));
	end_child(leader);
	EXPECT_EQ(getpgid(member), leader);
	EXPECT_OK(setpriority(PRIO_PGRP, (id_t)leader, 19));
	EXPECT_EQ(getpriority(PRIO_PROCESS, (id_t)member), 19);
	EXPECT_OK(kill(-leader, SIGTERM));
	EXPECT_EQ(exit_code(member), 128 + SIGTERM);
}

GUEST_TEST(pid, handler_sees_the_sender)
{
	catch (SIGUSR1);
	EXPECT_OK(kill(getpid(), SIGUSR1));
	EXPECT(caught.si_code == SI_USER && caught.si_pid == getpid());
	EXPECT_OK(raise(SIGUSR1));
	EXPECT(caught.si_code == SI_TKILL && caught.si_pid == getpid());

	/* As a crash handler does, which raises its signal again. */
	siginfo_t again = caught;
	caught.si_pid = 0;
	EXPECT_OK(SYS(rt_tgsigqueueinfo, getpid(), gettid(), SIGUSR1, &again));
	EXPECT(caught.si_code == SI_TKILL && caught.si_pid == getpid());
	EXPECT_OK(sigqueue(getpid(), SIGUSR1, (union sigval){ 0 }));
	EXPECT(caught.si_code == SI_QUEUE && caught.si_pid == getpid());
}

GUEST_TEST(pid, sigchld_names_a_child_that_is_gone)
{
	const sigset_t set = block(SIGCHLD);
	const pid_t child = idle_child();

	catch (SIGCHLD);
	end_child(child);
	EXPECT_OK(sigprocmask(SIG_UNBLOCK, &set, NULL));
	EXPECT(caught.si_code == CLD_KILLED && caught.si_pid == child);
}

/* An ignored signal comes first, which under ptrace interrupts the wait. */
static void expect_sender_after_noise(const struct timespec *timeout)
{
	const sigset_t set = block(SIGUSR1);
	const pid_t parent = getpid(), child = EXPECT_OK(fork());
	siginfo_t info;

	if (child == 0) {
		for (int i = 0; i < 200; i++)
			kill(parent, SIGWINCH);
		_exit(kill(parent, SIGUSR1));
	}
	EXPECT_EQ(sigtimedwait(&set, &info, timeout), SIGUSR1);
	EXPECT_EQ(info.si_pid, child);
	EXPECT_EQ(exit_code(child), 0);
}

GUEST_TEST(pid, sigtimedwait_sees_the_sender)
{
	expect_sender_after_noise(NULL);
	expect_sender_after_noise(&(struct timespec){ .tv_sec = 60 });
}

static void *await_timer(void *unused)
{
	const sigset_t set = block(SIGUSR1);
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGUSR1 };
	struct timespec used;
	clockid_t clock;
	timer_t timer;

	event._sigev_un._tid = gettid();
	EXPECT_EQ(pthread_getcpuclockid(pthread_self(), &clock), 0);
	EXPECT_OK(clock_gettime(clock, &used));
	EXPECT_OK(timer_create(clock, &event, &timer));
	EXPECT_OK(timer_create(CLOCK_MONOTONIC, &event, &timer));
	EXPECT_OK(timer_settime(timer, 0, &(struct itimerspec){ .it_value.tv_nsec = 1 }, NULL));
	EXPECT_EQ(sigwaitinfo(&set, NULL), SIGUSR1);
	event._sigev_un._tid = getppid();
	EXPECT_ERRNO(timer_create(CLOCK_MONOTONIC, &event, &timer), EINVAL);
	return NULL;
}

GUEST_TEST(pid, timer_names_a_thread)
{
	pthread_t thread;

	EXPECT_EQ(pthread_create(&thread, NULL, await_timer, NULL), 0);
	EXPECT_EQ(pthread_join(thread, NULL), 0);
}

GUEST_TEST(pid, sleep_on_a_cpu_clock_is_interrupted)
{
	const pid_t child = idle_child();
	clockid_t clock;

	EXPECT_EQ(clock_getcpuclockid(child, &clock), 0);
	start_ticks(2000, 0);
	EXPECT_EQ(clock_nanosleep(clock, 0, &(struct timespec){ .tv_sec = 60 }, NULL), EINTR);
	stop_ticks();
	end_child(child);
}

GUEST_TEST(pid, settings_reach_the_named_process)
{
	const pid_t child = idle_child();
	struct rlimit limit;
	void *list, *own_list;
	size_t size;

	EXPECT_OK(prlimit(child, RLIMIT_NOFILE, &(struct rlimit){ 37, 37 }, NULL));
	EXPECT_OK(prlimit(child, RLIMIT_NOFILE, NULL, &limit));
	EXPECT_EQ(limit.rlim_cur, 37);
	EXPECT_OK(sched_setscheduler(child, SCHED_BATCH, &(struct sched_param){ 0 }));
	EXPECT_EQ(sched_getscheduler(child), SCHED_BATCH);
	EXPECT_OK(SYS(get_robust_list, gettid(), &list, &size));
	EXPECT_OK(SYS(get_robust_list, 0, &own_list, &size));
	EXPECT(list == own_list);
	end_child(child);
}

GUEST_TEST(pid, owner_of_a_descriptor)
{
	const int fd = event_new().fds[0];
	struct f_owner_ex owner = { F_OWNER_PGRP, getpgrp() };

	EXPECT_EQ(SYS(fcntl, fd, F_GETOWN), 0);
	EXPECT_OK(fcntl(fd, F_SETOWN, getpid()));
	EXPECT_EQ(SYS(fcntl, fd, F_GETOWN), getpid());
	EXPECT_OK(fcntl(fd, F_SETOWN_EX, &owner));
	owner = (struct f_owner_ex){ 0 };
	EXPECT_OK(fcntl(fd, F_GETOWN_EX, &owner));
	EXPECT(owner.type == F_OWNER_PGRP && owner.pid == getpgrp());
	EXPECT_ERRNO(fcntl(fd, F_GETOWN_EX, bad_address()), EFAULT);
	EXPECT_ERRNO(SYS(fcntl, CLOSED_FD, F_GETOWN), EBADF);
}

static _Noreturn void lead_terminal(int master)
{
	EXPECT_EQ(setsid(), getpid());

	const int slave = OPEN(ptsname(master), O_RDWR);
	const pid_t job = idle_child();

	EXPECT_EQ(tcgetsid(slave), getpid());
	EXPECT_EQ(getsid(job), getpid());
	EXPECT_EQ(tcgetpgrp(slave), getpid());
	EXPECT_OK(setpgid(job, 0));
	EXPECT_OK(tcsetpgrp(slave, job));
	EXPECT_EQ(tcgetpgrp(master), job);
	end_child(job);
	_exit(0);
}

GUEST_TEST(pid, terminal_names_its_session_and_group)
{
	const int master = EXPECT_OK(posix_openpt(O_RDWR | O_NOCTTY));

	EXPECT_OK(unlockpt(master));

	const pid_t leader = EXPECT_OK(fork());
	if (leader == 0)
		lead_terminal(master);
	EXPECT_EQ(exit_code(leader), 0);
}

GUEST_TEST(pid, proc_names_it)
{
	const int pidfd = (int)EXPECT_OK(SYS(pidfd_open, getpid(), 0));
	const char *stat = contents("/proc/self/stat");

	EXPECT(strstr(contents(xasprintf("/proc/self/fdinfo/%d", pidfd)),
		      xasprintf("\nPid:\t%d\n", getpid())));
	EXPECT(skip_prefix(stat, xasprintf("%d (", getpid())));
	EXPECT(strstr(stat, xasprintf(") R %d %d %d ", getppid(), getpgrp(), getsid(0))));
	EXPECT_STREQ(link_target(fd_path(OPEN("/proc/self/statm", O_RDONLY))),
		     xasprintf("/proc/%d/statm", getpid()));
}

GUEST_TEST(pid, first_netlink_port_is_it)
{
	struct sockaddr_nl address = { .nl_family = AF_NETLINK };
	socklen_t size = sizeof(address);
	const int fd = EXPECT_OK(socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE));

	EXPECT_OK(bind(fd, (struct sockaddr *)&address, size));
	EXPECT_OK(getsockname(fd, (struct sockaddr *)&address, &size));
	EXPECT_EQ(address.nl_pid, getpid());
}
