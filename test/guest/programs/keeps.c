/*
 * keeps: sets up each kind of state that a process has, prints "ready", and waits for the file
 * "go". Then it checks that all is as it was, and prints "kept". Each kind has a process of its
 * own.
 */
#include "platform/util.h"

#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

#define PAGE 4096
#define HOUR 3600

#define EXPECT(condition) ((condition) ? (void)0 : err(1, "line %d: %s", __LINE__, #condition))

/* Shared by all. Each kind posts the first, and waits for the second. */
static struct {
	sem_t ready, go;
} * meeting;

static void await_checkpoint(void)
{
	EXPECT(sem_post(&meeting->ready) == 0);
	EXPECT(sem_wait(&meeting->go) == 0);
}

static char *map(size_t pages, int flags, int fd)
{
	char *at = mmap(NULL, pages * PAGE, PROT_READ | PROT_WRITE, flags, fd, 0);

	EXPECT(at != MAP_FAILED);
	return at;
}

static int status_of(pid_t pid, int options)
{
	int status;

	EXPECT(waitpid(pid, &status, options) == pid);
	return status;
}

static int signal_on_touch(volatile char *at)
{
	const pid_t child = fork();

	if (child == 0)
		_exit(*at = 0);
	return WTERMSIG(status_of(child, 0));
}

static void use_deep_stack(void)
{
	volatile char deep[2 << 20];

	for (size_t i = sizeof(deep); i > 0; i -= PAGE)
		deep[i - 1] = 1;
}

static void keep_memory(void)
{
	const int file = open("/proc/self/exe", O_RDONLY);
	char *copied = map(2, MAP_PRIVATE, file),
	     *sparse = map(1 << 16, MAP_PRIVATE | MAP_ANON, -1);
	char *closed = map(1, MAP_PRIVATE | MAP_ANON, -1),
	     *wiped = map(1, MAP_PRIVATE | MAP_ANON, -1);
	char *heap = sbrk(3 * PAGE), second[PAGE];
	const int64_t before = monotonic_ns();
	unsigned char resident;

	memset(copied, 0, PAGE);
	memcpy(second, copied + PAGE, PAGE);
	sparse[5000L * PAGE] = *closed = *wiped = heap[PAGE] = 'x';
	EXPECT(mprotect(closed, PAGE, PROT_NONE) == 0 &&
	       madvise(wiped, PAGE, MADV_WIPEONFORK) == 0);
	await_checkpoint();

	EXPECT(copied[0] == 0 && memcmp(second, copied + PAGE, PAGE) == 0);
	EXPECT(madvise(copied, PAGE, MADV_DONTNEED) == 0 && memcmp(copied, "\177ELF", 4) == 0);
	EXPECT(mincore(sparse + 9000L * PAGE, PAGE, &resident) == 0 && !(resident & 1));
	EXPECT(sparse[5000L * PAGE] == 'x' && sparse[0] == 0);
	EXPECT(signal_on_touch(closed) == SIGSEGV);
	EXPECT(mprotect(closed, PAGE, PROT_READ) == 0 && *closed == 'x');
	EXPECT(heap[PAGE] == 'x' && syscall(SYS_brk, 0) == (long)(heap + 3 * PAGE));
	EXPECT(sbrk(PAGE) == heap + 3 * PAGE && (heap[4 * PAGE - 1] = 1));
	EXPECT(monotonic_ns() > before && time(NULL) > 0 && sched_getcpu() >= 0);
	use_deep_stack();

	const pid_t child = fork();
	if (child == 0)
		_exit(*wiped);
	EXPECT(status_of(child, 0) == 0 && *wiped == 'x');
}

static char signal_stack[64 << 10];
static volatile sig_atomic_t was_on_stack;

static void note_stack(int signal)
{
	const char *here = __builtin_frame_address(0);

	was_on_stack = here > signal_stack && here < signal_stack + sizeof(signal_stack);
}

static siginfo_t take_signal(int signal)
{
	siginfo_t info;
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, signal);
	EXPECT(sigwaitinfo(&set, &info) == signal);
	return info;
}

static void block(int signal)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, signal);
	EXPECT(sigprocmask(SIG_BLOCK, &set, NULL) == 0);
}

static void keep_signals(void)
{
	const stack_t stack = { .ss_sp = signal_stack, .ss_size = sizeof(signal_stack) };
	const struct sigaction action = { .sa_handler = note_stack, .sa_flags = SA_ONSTACK };
	sigset_t pending;

	EXPECT(sigaltstack(&stack, NULL) == 0 && sigaction(SIGUSR1, &action, NULL) == 0);
	EXPECT(signal(SIGTERM, SIG_IGN) != SIG_ERR);
	block(SIGRTMIN);
	block(SIGUSR2);
	for (int i = 1; i <= 40; i++)
		EXPECT(sigqueue(getpid(), SIGRTMIN, (union sigval){ .sival_int = i }) == 0);
	EXPECT(raise(SIGUSR2) == 0);
	await_checkpoint();

	EXPECT(raise(SIGTERM) == 0 && raise(SIGUSR1) == 0 && was_on_stack);
	for (int i = 1; i <= 40; i++)
		EXPECT(take_signal(SIGRTMIN).si_value.sival_int == i);
	EXPECT(take_signal(SIGUSR2).si_pid == getpid());
	EXPECT(sigpending(&pending) == 0 && sigisemptyset(&pending));
}

static void keep_timers(void)
{
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID,
				  .sigev_signo = SIGUSR1,
				  .sigev_value.sival_int = 7 };
	struct itimerspec time = { .it_value.tv_sec = HOUR };
	timer_t timers[3];
	struct itimerval ticking = { { 0, 1000 }, { 0, 1000 } };

	block(SIGUSR1);
	block(SIGALRM);
	event._sigev_un._tid = gettid();
	for (int i = 0; i < 3; i++)
		EXPECT(timer_create(CLOCK_MONOTONIC, &event, &timers[i]) == 0);
	EXPECT(timer_delete(timers[1]) == 0 && timer_settime(timers[2], 0, &time, NULL) == 0);
	EXPECT(setitimer(ITIMER_REAL, &ticking, NULL) == 0);
	await_checkpoint();

	EXPECT(timer_gettime(timers[0], &time) == 0 && time.it_value.tv_sec == 0);
	EXPECT(timer_gettime(timers[1], &time) < 0);
	EXPECT(timer_gettime(timers[2], &time) == 0 && time.it_value.tv_sec > HOUR / 2);
	EXPECT(timer_settime(timers[2], 0, &(struct itimerspec){ .it_value.tv_nsec = 1 }, NULL) ==
	       0);
	EXPECT(take_signal(SIGUSR1).si_value.sival_int == 7);
	for (int i = 0; i < 3; i++)
		take_signal(SIGALRM);
}

static int bell[2];
static sem_t asleep;
static __thread long own;

/* Each sleeps in another way, and must be woken by nothing but the bell. */
static void *sleep_in_thread(void *argument)
{
	struct epoll_event event = { .events = EPOLLIN };
	const int epoll = epoll_create1(0);
	const pid_t tid = gettid();
	char name[16];

	own = (long)argument;
	EXPECT(prctl(PR_SET_NAME, "sleeper") == 0 &&
	       epoll_ctl(epoll, EPOLL_CTL_ADD, bell[0], &event) == 0);
	sem_post(&asleep);
	if (own == 0)
		EXPECT(read(bell[0], name, 1) == 0);
	else if (own == 1)
		EXPECT(poll(&(struct pollfd){ .fd = bell[0] }, 1, HOUR * 1000) == 1);
	else if (own == 2)
		EXPECT(epoll_wait(epoll, &event, 1, HOUR * 1000) == 1);
	else
		errx(1, "sleep() returned %u", sleep(HOUR));
	EXPECT(gettid() == tid && prctl(PR_GET_NAME, name) == 0 && streq(name, "sleeper"));
	return (void *)own;
}

static void keep_threads(void)
{
	pthread_t threads[4];
	void *result;

	EXPECT(pipe(bell) == 0 && sem_init(&asleep, 0, 0) == 0);
	for (long i = 0; i < 4; i++)
		EXPECT(pthread_create(&threads[i], NULL, sleep_in_thread, (void *)i) == 0 &&
		       sem_wait(&asleep) == 0);
	await_checkpoint();

	EXPECT(close(bell[1]) == 0 && pthread_cancel(threads[3]) == 0);
	for (long i = 0; i < 4; i++)
		EXPECT(pthread_join(threads[i], &result) == 0 &&
		       result == (i < 3 ? (void *)i : PTHREAD_CANCELED));
}

static pid_t fork_idler(void)
{
	const pid_t child = fork();

	if (child != 0)
		return child;
	for (;;)
		pause();
}

static pid_t fork_zombie(int code, int signal)
{
	const pid_t child = fork();
	siginfo_t info;

	if (child == 0)
		_exit(signal ? raise(signal) : code);
	EXPECT(waitid(P_PID, (id_t)child, &info, WEXITED | WNOWAIT) == 0);
	return child;
}

/* Its parent founds a session and dies, and leaves it to the caller. */
static pid_t fork_orphan(pid_t *session)
{
	pid_t *orphan = (pid_t *)(void *)map(1, MAP_SHARED | MAP_ANON, -1);

	*session = fork();
	if (*session == 0)
		_exit(setsid() < 0 || (*orphan = fork_idler()) < 0);
	EXPECT(status_of(*session, 0) == 0);
	return *orphan;
}

static void end(pid_t pid)
{
	EXPECT(kill(pid, SIGTERM) == 0 && status_of(pid, 0) == SIGTERM);
}

static void keep_family(void)
{
	const pid_t self = getpid(), parent = getppid(), group = getpgrp();
	const pid_t leader = fork_idler(), member = fork_idler(), stopped = fork_idler();
	const pid_t exited = fork_zombie(3, 0), killed = fork_zombie(0, SIGUSR1);
	pid_t session;
	sigset_t pending;

	EXPECT(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
	EXPECT(setpgid(leader, 0) == 0 && setpgid(member, leader) == 0);
	end(leader);

	const pid_t orphan = fork_orphan(&session);
	EXPECT(kill(stopped, SIGSTOP) == 0 && WIFSTOPPED(status_of(stopped, WUNTRACED)));
	EXPECT(kill(stopped, SIGTERM) == 0);
	await_checkpoint();

	EXPECT(getpid() == self && getppid() == parent && getpgrp() == group);
	EXPECT(status_of(exited, 0) == W_EXITCODE(3, 0) && status_of(killed, 0) == SIGUSR1);
	EXPECT(getpgid(member) == leader && kill(leader, 0) < 0);
	EXPECT(kill(-leader, SIGTERM) == 0 && status_of(member, 0) == SIGTERM);
	EXPECT(getsid(orphan) == session && getpgid(orphan) == session);
	end(orphan);
	end(fork_orphan(&session));
	EXPECT(waitpid(stopped, NULL, WNOHANG) == 0);
	EXPECT(kill(stopped, SIGCONT) == 0 && status_of(stopped, 0) == SIGTERM);
	EXPECT(wait(NULL) < 0 && sigpending(&pending) == 0 && sigisemptyset(&pending));
}

static void keep_settings(void)
{
	const struct rlimit limit = { 100, 200 };
	char before[PATH_MAX], after[PATH_MAX], program[PATH_MAX] = "";
	struct rlimit found;
	int signal;

	EXPECT(mkdir("inner", 0700) == 0 && chdir("inner") == 0 && getcwd(before, sizeof(before)));
	EXPECT(setrlimit(RLIMIT_NOFILE, &limit) == 0 && setrlimit(RLIMIT_CORE, &limit) == 0);
	EXPECT(setpriority(PRIO_PROCESS, 0, 19) == 0 && prctl(PR_SET_PDEATHSIG, SIGHUP) == 0);
	EXPECT(prctl(PR_SET_DUMPABLE, 0) == 0);
	umask(0123);
	await_checkpoint();

	EXPECT(getcwd(after, sizeof(after)) && streq(before, after) && umask(0) == 0123);
	EXPECT(getrlimit(RLIMIT_NOFILE, &found) == 0 && memcmp(&found, &limit, sizeof(limit)) == 0);
	EXPECT(getrlimit(RLIMIT_CORE, &found) == 0 && memcmp(&found, &limit, sizeof(limit)) == 0);
	EXPECT(getpriority(PRIO_PROCESS, 0) == 19 && prctl(PR_GET_DUMPABLE) == 0);
	EXPECT(prctl(PR_GET_PDEATHSIG, &signal) == 0 && signal == SIGHUP);
	EXPECT(readlink("/proc/self/exe", program, sizeof(program) - 1) > 0 &&
	       strstr(program, "keeps"));
	EXPECT(read_small_file(AT_FDCWD, "/proc/self/cmdline", after, sizeof(after)) > 0 &&
	       streq(after, program_invocation_name));
}

static void keep_removed_folder(void)
{
	char path[PATH_MAX];

	EXPECT(mkdir("gone", 0700) == 0 && chdir("gone") == 0 && rmdir("../gone") == 0);
	await_checkpoint();
	EXPECT(!getcwd(path, sizeof(path)) && errno == ENOENT);
	EXPECT(open("new", O_CREAT, 0600) < 0 && errno == ENOENT);
}

int main(void)
{
	static void (*const kinds[])(void) = { keep_memory,        keep_signals, keep_timers,
					       keep_threads,       keep_family,  keep_settings,
					       keep_removed_folder };
	pid_t children[ARRAY_SIZE(kinds)];

	meeting = (void *)map(1, MAP_SHARED | MAP_ANON, -1);
	EXPECT(sem_init(&meeting->ready, 1, 0) == 0 && sem_init(&meeting->go, 1, 0) == 0);
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		children[i] = fork();
		if (children[i] == 0) {
			kinds[i]();
			_exit(0);
		}
		EXPECT(sem_wait(&meeting->ready) == 0);
	}
	dprintf(STDOUT_FILENO, "ready\n");

	/* Often enough to be patched, so that the view has to come back too. */
	for (int i = 0; access("go", F_OK) < 0; i++)
		usleep(i < 1000 ? 0 : 2000);
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		sem_post(&meeting->go);
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		EXPECT(status_of(children[i], 0) == 0);
	dprintf(STDOUT_FILENO, "kept\n");
	return 0;
}
