/* Signals: who sent them, and what they may and may not interrupt. */
#include "test/guest/guest.h"

#include <pthread.h>
#include <sys/epoll.h>
#include <sys/mman.h>

#define STORM_PERIOD_US 500
#define STORM_TICKS 300
#define WAIT_MS 100

static volatile siginfo_t received;

static void record(int number, siginfo_t *info, void *context)
{
	received = *info;
}

static void catch_signal(int number)
{
	const struct sigaction action = { .sa_sigaction = record, .sa_flags = SA_SIGINFO };

	EXPECT_OK(sigaction(number, &action, NULL));
}

static void block_signal(int number, sigset_t *set)
{
	sigemptyset(set);
	sigaddset(set, number);
	EXPECT_OK(sigprocmask(SIG_BLOCK, set, NULL));
}

/* A signal to oneself is handled before the call that sent it returns. */
static void expect_from_self(int code)
{
	EXPECT_EQ(received.si_signo, SIGUSR1);
	EXPECT_EQ(received.si_code, code);
	EXPECT_EQ(received.si_pid, getpid());
	EXPECT_EQ(received.si_uid, getuid());
	received.si_signo = 0;
}

GUEST_TEST(signal, every_form_names_the_sender)
{
	catch_signal(SIGUSR1);
	EXPECT_OK(kill(getpid(), SIGUSR1));
	expect_from_self(SI_USER);
	EXPECT_OK(SYS(tkill, gettid(), SIGUSR1));
	expect_from_self(SI_TKILL);
	EXPECT_OK(tgkill(getpid(), gettid(), SIGUSR1));
	expect_from_self(SI_TKILL);
	EXPECT_OK(sigqueue(getpid(), SIGUSR1, (union sigval){ .sival_int = 42 }));
	EXPECT_EQ(received.si_value.sival_int, 42);
	expect_from_self(SI_QUEUE);
}

GUEST_TEST(signal, own_group)
{
	pid_t child = EXPECT_OK(fork());

	if (child == 0) {
		EXPECT_OK(setpgid(0, 0));
		EXPECT_EQ(getpgrp(), getpid());
		catch_signal(SIGUSR1);
		EXPECT_OK(kill(0, SIGUSR1));
		expect_from_self(SI_USER);
		_exit(0);
	}
	EXPECT_EQ(exit_code(child), 0);
}

GUEST_TEST(signal, from_a_child)
{
	sigset_t sent, ended;
	siginfo_t info;

	block_signal(SIGUSR1, &sent);
	block_signal(SIGCHLD, &ended);
	pid_t child = EXPECT_OK(fork());
	if (child == 0) {
		EXPECT_OK(kill(getppid(), SIGUSR1));
		_exit(6);
	}
	EXPECT_EQ(sigwaitinfo(&sent, &info), SIGUSR1);
	EXPECT_EQ(info.si_pid, child);
	EXPECT_EQ(sigwaitinfo(&ended, &info), SIGCHLD);
	EXPECT(info.si_pid == child && info.si_code == CLD_EXITED && info.si_status == 6);
}

GUEST_TEST(signal, errors)
{
	/* Above any pid that Linux hands out. */
	const pid_t nobody = 1 << 23;

	EXPECT_ERRNO(kill(nobody, 0), ESRCH);
	EXPECT_ERRNO(tgkill(getpid(), nobody, 0), ESRCH);
	EXPECT_ERRNO(tgkill(nobody, gettid(), 0), ESRCH);
	EXPECT_ERRNO(tgkill(0, gettid(), 0), EINVAL);
	EXPECT_ERRNO(kill(getpid(), 1000), EINVAL);
}

GUEST_TEST(signal, default_actions_end_a_process)
{
	static const int numbers[] = { SIGINT, SIGTRAP, SIGABRT, SIGSYS, SIGPIPE, 40 };

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		pid_t child = EXPECT_OK(fork());

		if (child == 0)
			_exit(raise(numbers[i]));
		EXPECT_EQ(exit_code(child), 128 + numbers[i]);
	}
}

static void open_the_page(int number, siginfo_t *info, void *context)
{
	received = *info;
	if (mprotect(info->si_addr, PAGE, PROT_READ) < 0)
		_exit(1);
}

GUEST_TEST(signal, fault_is_handled_and_resumed)
{
	const struct sigaction action = { .sa_sigaction = open_the_page, .sa_flags = SA_SIGINFO };
	const volatile char *page = bad_address();

	EXPECT_OK(sigaction(SIGSEGV, &action, NULL));
	EXPECT_EQ(*page, 0);
	EXPECT(received.si_code == SEGV_ACCERR && received.si_addr == page);
}

GUEST_TEST(signal, breakpoint_reaches_its_handler)
{
	catch_signal(SIGTRAP);
	__asm__ volatile("int3" ::: "memory");
	EXPECT_EQ(received.si_signo, SIGTRAP);
}

/* Each of these would fail if it were interrupted, and also if it were carried out twice. */
static void change_files_once_each(int lowest_fd)
{
	EXPECT_OK(mkdir("made", 0755));
	EXPECT_EQ(open("made/a", O_WRONLY | O_CREAT | O_EXCL, 0644), lowest_fd);
	EXPECT_EQ(FSTAT(lowest_fd).st_nlink, 1);
	EXPECT_OK(close(lowest_fd));
	EXPECT_OK(rename("made/a", "made/b"));
	EXPECT_OK(link("made/b", "made/a"));
	EXPECT_OK(unlink("made/a"));
	EXPECT_OK(unlink("made/b"));
	EXPECT_OK(rmdir("made"));
	EXPECT_EQ(umask(027), 022);
	EXPECT_EQ(umask(022), 027);
}

static void change_files_in_a_storm(int sa_flags)
{
	int lowest_fd = OPEN("file", O_RDONLY);

	EXPECT_OK(close(lowest_fd));
	start_ticks(STORM_PERIOD_US, sa_flags);
	while (ticks < STORM_TICKS)
		change_files_once_each(lowest_fd);
}

GUEST_TEST(signal, storm_interrupts_no_quick_call)
{
	change_files_in_a_storm(0);
}

GUEST_TEST(signal, storm_repeats_no_call)
{
	change_files_in_a_storm(SA_RESTART);
}

GUEST_TEST(signal, storm_repeats_no_signal)
{
	const struct timespec at_once = { 0 };
	sigset_t queued;

	block_signal(SIGRTMIN, &queued);
	start_ticks(STORM_PERIOD_US, 0);
	while (ticks < STORM_TICKS) {
		EXPECT_OK(kill(getpid(), SIGRTMIN));
		EXPECT_EQ(sigtimedwait(&queued, NULL, &at_once), SIGRTMIN);
		EXPECT_ERRNO(sigtimedwait(&queued, NULL, &at_once), EAGAIN);
	}
}

GUEST_TEST(signal, storm_spares_fork_and_exec)
{
	for (int round = 0; round < 20; round++) {
		start_ticks(STORM_PERIOD_US, 0);
		pid_t child = EXPECT_OK(fork());
		if (child == 0) {
			start_ticks(STORM_PERIOD_US, 0);
			EXPECT_ERRNO(execl("missing", "missing", NULL), ENOENT);
			/* The timer outlives exec, and the handler would not. */
			EXPECT_OK(signal(SIGALRM, SIG_IGN));
			EXPECT_OK(execl("/bin/true", "true", NULL));
		}
		EXPECT_EQ(exit_code(child), 0);
	}
}

GUEST_TEST(signal, handler_interrupts_blocking_calls)
{
	struct epoll_event event;
	char byte;

	start_ticks(5000, 0);
	EXPECT_ERRNO(read(event_new().fds[0], &byte, 1), EINTR);
	start_ticks(5000, SA_RESTART);
	EXPECT_ERRNO(epoll_wait(EXPECT_OK(epoll_create1(0)), &event, 1, -1), EINTR);
	EXPECT_ERRNO(nanosleep(&(struct timespec){ .tv_sec = 1000 }, NULL), EINTR);
	EXPECT_ERRNO(pause(), EINTR);
}

static void exit_a_child_soon(void)
{
	if (EXPECT_OK(fork()) == 0)
		_exit(usleep(WAIT_MS * 1000 / 4));
}

GUEST_TEST(signal, ignored_sigchld_disturbs_no_wait)
{
	const struct timespec timeout = { .tv_nsec = WAIT_MS * NS_PER_MS };
	int epoll = EXPECT_OK(epoll_create1(0));
	int64_t start = monotonic_ns();
	struct epoll_event event;
	sigset_t never_sent;

	exit_a_child_soon();
	EXPECT_EQ(epoll_wait(epoll, &event, 1, WAIT_MS), 0);
	EXPECT(monotonic_ns() - start >= WAIT_MS * NS_PER_MS);

	block_signal(SIGUSR1, &never_sent);
	exit_a_child_soon();
	EXPECT_ERRNO(sigtimedwait(&never_sent, NULL, &timeout), EAGAIN);
}

/* A wait that began afresh after each signal would never end. */
GUEST_TEST(signal, ignored_signals_prolong_no_wait)
{
	int epoll = EXPECT_OK(epoll_create1(0));
	struct epoll_event event;

	pid_t parent = getpid(), child = EXPECT_OK(fork());
	while (child == 0) {
		if (getppid() != parent || kill(parent, SIGWINCH) < 0)
			_exit(1);
		usleep(5000);
	}
	EXPECT_EQ(epoll_wait(epoll, &event, 1, WAIT_MS), 0);
	EXPECT_OK(kill(child, SIGKILL));
	EXPECT_EQ(exit_code(child), 128 + SIGKILL);
}

static void *await_usr1(void *set)
{
	siginfo_t info;

	EXPECT_EQ(sigwaitinfo(set, &info), SIGUSR1);
	EXPECT_EQ(info.si_pid, getpid());
	return NULL;
}

GUEST_TEST(signal, reaches_the_chosen_thread)
{
	pthread_t thread;
	sigset_t set;

	block_signal(SIGUSR1, &set);
	EXPECT_EQ(pthread_create(&thread, NULL, await_usr1, &set), 0);
	EXPECT_EQ(pthread_kill(thread, SIGUSR1), 0);
	EXPECT_EQ(pthread_join(thread, NULL), 0);
}
