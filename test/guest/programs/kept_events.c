/* kept_events [CASE...]: pipes, and what programs wait on, across a checkpoint. See kept.h. */
#include "test/guest/programs/kept_file.h"

#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>

#define LARGE_PIPE (256 << 10)
#define MANY_EVENTS 2000
#define HOUR 3600

static void pipes(void)
{
	static char data[LARGE_PIPE];
	int large[2], ended[2], broken[2], packets[2];

	MUST(pipe2(large, O_NONBLOCK));
	MUST(pipe(ended));
	MUST(pipe(broken));
	MUST(pipe2(packets, O_DIRECT));
	MUST(fcntl(large[1], F_SETPIPE_SZ, LARGE_PIPE));
	data[LARGE_PIPE - 1] = 'z';
	SAME(write(large[1], data, LARGE_PIPE), LARGE_PIPE);
	PUT(ended[1], "last");
	PUT(packets[1], "one");
	PUT(packets[1], "two");
	close(ended[1]);
	close(broken[0]);
	MUST(signal(SIGPIPE, SIG_IGN) != SIG_ERR);
	rest();
	SAME(fcntl(large[0], F_GETPIPE_SZ), LARGE_PIPE);
	SAME(fcntl(large[0], F_GETFL), O_RDONLY | O_NONBLOCK);
	FAILS(write(large[1], "x", 1), EAGAIN);
	data[LARGE_PIPE - 1] = 0;
	SAME(read(large[0], data, LARGE_PIPE), LARGE_PIPE);
	SAME(data[LARGE_PIPE - 1], 'z');
	GETS(ended[0], "last");
	GETS(ended[0], "");
	FAILS(write(broken[1], "x", 1), EPIPE);
	PUT(packets[1], "three");
	GETS(packets[0], "one");
	GETS(packets[0], "two");
	GETS(packets[0], "three");
	close(large[1]);
	SAME(readiness(large[0], 0), POLLHUP);
}

static void fifos(void)
{
	MUST(mkfifo("used", 0600));
	MUST(mkfifo("awaited", 0600));
	MUST(mkfifo("unread", 0600));
	MUST(mkfifo("nameless", 0600));

	const int used = MUST_FD(open("used", O_RDWR)),
		  nameless = MUST_FD(open("nameless", O_RDWR));
	const int awaited = MUST_FD(open("awaited", O_RDONLY | O_NONBLOCK));
	const int reader = MUST_FD(open("unread", O_RDONLY | O_NONBLOCK));

	PUT(used, "before");
	PUT(nameless, "kept");
	PUT(MUST_FD(open("unread", O_WRONLY)), "waits");
	close(reader);
	MUST(unlink("nameless"));
	rest();
	PUT(MUST_FD(open("used", O_WRONLY)), ", after");
	GETS(used, "before, after");
	GETS(nameless, "kept");
	GETS(MUST_FD(open("unread", O_RDONLY)), "waits");
	SAME(readiness(awaited, 0), 0);
	close(MUST_FD(open("awaited", O_WRONLY)));
	SAME(readiness(awaited, PATIENCE_MS), POLLHUP);
}

static void waiting_to_open_and_to_lock(void)
{
	const int held = make_file("contended", "");

	MUST(mkfifo("to-read", 0600));
	MUST(mkfifo("to-write", 0600));
	MUST(flock(held, LOCK_EX));

	const pid_t reader = fork_sleeper();
	if (reader == 0) {
		GETS(MUST_FD(open("to-read", O_RDONLY)), "in");
		_exit(0);
	}

	const pid_t writer = fork_sleeper();
	if (writer == 0) {
		PUT(MUST_FD(open("to-write", O_WRONLY)), "out");
		_exit(0);
	}

	const pid_t locker = fork_sleeper();
	if (locker == 0) {
		MUST(flock(MUST_FD(open("contended", O_RDONLY)), LOCK_EX));
		_exit(0);
	}
	rest();
	PUT(MUST_FD(open("to-read", O_WRONLY)), "in");
	GETS(MUST_FD(open("to-write", O_RDONLY)), "out");
	SAME(waitpid(locker, NULL, WNOHANG), 0);
	MUST(flock(held, LOCK_UN));
	reap(reader);
	reap(writer);
	reap(locker);
}

static long take_count(int fd)
{
	uint64_t count;

	SAME(read(fd, &count, sizeof(count)), sizeof(count));
	return (long)count;
}

static void eventfds(void)
{
	const int counter = MUST_FD(eventfd(0, EFD_NONBLOCK)),
		  twin = MUST_FD(eventfd(0, EFD_NONBLOCK));
	const int semaphore = MUST_FD(eventfd(2, EFD_SEMAPHORE)), copy = MUST_FD(dup(counter));

	MUST(eventfd_write(counter, 1L << 40));
	rest();
	SAME(readiness(twin, 0), 0);
	SAME(take_count(copy), 1L << 40);
	SAME(readiness(counter, 0), 0);
	SAME(take_count(semaphore) + take_count(semaphore), 2);
	SAME(readiness(semaphore, 0), 0);
}

static int new_timer(int clock, int flags, struct itimerspec setting)
{
	const int fd = MUST_FD(timerfd_create(clock, TFD_NONBLOCK));

	MUST(timerfd_settime(fd, flags, &setting, NULL));
	return fd;
}

static struct itimerspec setting_of(int fd)
{
	struct itimerspec setting;

	MUST(timerfd_gettime(fd, &setting));
	return setting;
}

static void timerfds(void)
{
	const time_t now = time(NULL);
	const int idle = new_timer(CLOCK_BOOTTIME, 0, (struct itimerspec){ 0 });
	const int later =
		new_timer(CLOCK_MONOTONIC, 0, (struct itimerspec){ { 7, 8 }, { HOUR, 0 } });
	const int fired = new_timer(CLOCK_MONOTONIC, 0, (struct itimerspec){ { 0, 0 }, { 0, 1 } });
	const int quick =
		new_timer(CLOCK_MONOTONIC, 0, (struct itimerspec){ { 0, 999999 }, { 0, 1 } });
	const int behind = new_timer(CLOCK_REALTIME, TFD_TIMER_ABSTIME,
				     (struct itimerspec){ { HOUR, 0 }, { now - 5 * HOUR / 2, 0 } });

	SAME(readiness(fired, PATIENCE_MS) & readiness(behind, PATIENCE_MS), POLLIN);
	rest();
	SAME(readiness(idle, 0) | readiness(later, 0), 0);
	SAME(setting_of(idle).it_value.tv_sec + setting_of(idle).it_value.tv_nsec, 0);
	SAME(setting_of(later).it_value.tv_sec / (HOUR / 2), 1);
	SAME(setting_of(later).it_interval.tv_nsec, 8);
	SAME(take_count(fired), 1);
	SAME(take_count(behind), 3);
	SAME(setting_of(behind).it_value.tv_sec / (HOUR / 4), 1);
	MUST(take_count(quick));
	SAME(readiness(quick, PATIENCE_MS), POLLIN);
}

static void watch(int epoll, int fd, uint32_t events, uint64_t data)
{
	MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){ events, { .u64 = data } }));
}

/* The sum of the data of those that are ready. */
static long ready_in(int epoll, int timeout_ms)
{
	struct epoll_event events[8];
	long sum = 0;

	for (long i = MUST(epoll_wait(epoll, events, ARRAY_SIZE(events), timeout_ms)); i-- > 0;)
		sum += (long)events[i].data.u64;
	return sum;
}

static void epolls(void)
{
	const int outer = MUST_FD(epoll_create1(0)), inner = MUST_FD(epoll_create1(0));
	const int once = MUST_FD(eventfd(1, 0)), armed = MUST_FD(eventfd(0, 0));
	const int edge = MUST_FD(eventfd(0, 0)), number = MUST_FD(eventfd(0, 0));
	const int moved = MUST_FD(dup(number));
	int ends[2];

	MUST(pipe(ends));
	watch(outer, inner, EPOLLIN, 1L << 40);
	watch(inner, ends[0], EPOLLIN, 2);
	watch(outer, once, EPOLLIN | EPOLLONESHOT, 4);
	watch(outer, armed, EPOLLIN | EPOLLONESHOT, 8);
	watch(outer, edge, EPOLLIN | EPOLLET, 16);
	watch(outer, number, EPOLLIN | EPOLLET, 32);
	/* Another eventfd takes the number, and looks just the same. */
	SAME(dup2(MUST_FD(eventfd(0, 0)), number), number);
	SAME(ready_in(outer, 0), 4);
	MUST(eventfd_write(edge, 1));
	rest();
	SAME(ready_in(outer, 0), 16);
	MUST(eventfd_write(number, 1));
	SAME(ready_in(outer, 0), 0);
	MUST(eventfd_write(moved, 1));
	MUST(eventfd_write(armed, 1));
	SAME(ready_in(outer, 0), 32 + 8);
	MUST(epoll_ctl(outer, EPOLL_CTL_MOD, once,
		       &(struct epoll_event){ EPOLLIN | EPOLLONESHOT, { .u64 = 64 } }));
	SAME(ready_in(outer, 0), 64);
	PUT(ends[1], "x");
	SAME(ready_in(outer, 0), 1L << 40);
	SAME(ready_in(inner, 0), 2);
	MUST(epoll_ctl(inner, EPOLL_CTL_DEL, ends[0], NULL));
}

static int open_signalfd(int signal)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, signal);
	MUST(sigprocmask(SIG_BLOCK, &set, NULL));
	return MUST_FD(signalfd(-1, &set, SFD_NONBLOCK));
}

static void signals_and_owners(void)
{
	const int fd = open_signalfd(SIGRTMIN), epoll = MUST_FD(epoll_create1(0));
	struct signalfd_siginfo info;
	int ends[2];

	MUST(pipe(ends));
	PUT(ends[1], "early");
	MUST(fcntl(ends[0], F_SETOWN, getpid()));
	MUST(fcntl(ends[0], F_SETSIG, SIGRTMIN));
	MUST(fcntl(ends[0], F_SETFL, O_ASYNC));
	watch(epoll, fd, EPOLLIN, 1);
	rest();
	SAME(fcntl(ends[0], F_GETOWN), getpid());
	SAME(ready_in(epoll, 0), 0);
	PUT(ends[1], "x");
	SAME(ready_in(epoll, PATIENCE_MS), 1);
	SAME(read(fd, &info, sizeof(info)), sizeof(info));
	SAME(info.ssi_fd, ends[0]);
}

static int open_pidfd(pid_t pid)
{
	return MUST_FD(syscall(SYS_pidfd_open, pid, 0));
}

static pid_t fork_brief(void)
{
	const pid_t child = fork_sleeper();

	if (child == 0)
		_exit(0);
	return child;
}

static void pidfds(void)
{
	const pid_t zombie = fork_brief(), gone = fork_brief(), child = fork_sleeper();
	siginfo_t info;

	if (child == 0)
		pause();

	const int live = open_pidfd(child), ended = open_pidfd(zombie), reaped = open_pidfd(gone);

	reap(gone);
	SAME(readiness(ended, PATIENCE_MS), POLLIN);
	rest();
	SAME(readiness(reaped, 0) & readiness(ended, 0), POLLIN);
	FAILS(syscall(SYS_pidfd_send_signal, reaped, 0, NULL, 0), ESRCH);
	reap(zombie);
	SAME(readiness(live, 0), 0);
	MUST(syscall(SYS_pidfd_send_signal, live, SIGTERM, NULL, 0));
	MUST(waitid(P_PIDFD, (id_t)live, &info, WEXITED));
	SAME(info.si_pid, child);
}

static void expect_event(int fd, int number, uint32_t mask, const char *name)
{
	_Alignas(struct inotify_event) char packet[2 * sizeof(struct inotify_event)] = "";
	const struct inotify_event *event = (void *)packet;

	MUST(read(fd, packet, sizeof(packet)));
	SAME(event->wd, number);
	SAME(event->mask, mask);
	SAME(strcmp(event->name, name), 0);
}

static void inotifies(void)
{
	const int fd = MUST_FD(inotify_init()), file = make_file("watched-file", "");
	char name[32];

	MUST(mkdir("watched", 0755));
	MUST(inotify_rm_watch(fd, MUST_FD(inotify_add_watch(fd, "/", IN_DELETE_SELF))));
	SAME(inotify_add_watch(fd, "watched", IN_CREATE), 2);
	SAME(inotify_add_watch(fd, "watched-file", IN_ALL_EVENTS), 3);
	MUST(inotify_rm_watch(fd, MUST_FD(inotify_add_watch(fd, "/", IN_DELETE_SELF))));
	for (int i = 0; i < MANY_EVENTS; i++) {
		MUST(snprintf(name, sizeof(name), "watched/%d", i));
		MUST(symlink("target", name));
	}
	rest();
	expect_event(fd, 1, IN_IGNORED, "");
	expect_event(fd, 4, IN_IGNORED, "");
	for (int i = 0; i < MANY_EVENTS; i++) {
		MUST(snprintf(name, sizeof(name), "%d", i));
		expect_event(fd, 2, IN_CREATE, name);
	}
	MUST(mkdir("watched/new", 0755));
	expect_event(fd, 2, IN_CREATE | IN_ISDIR, "new");
	PUT(file, "x");
	expect_event(fd, 3, IN_MODIFY, "");
	SAME(inotify_add_watch(fd, "/", IN_DELETE_SELF), 5);
}

/* In all, several times the limit on descriptors that the test sets. */
static void thousands(void)
{
	enum {
		PROCESSES = 10,
		EACH = 50
	};
	int ends[EACH][2], counters[EACH], nulls[EACH];
	pid_t child = 0;

	for (int i = 1; i < PROCESSES && child == 0; i++)
		child = (pid_t)MUST(fork());

	const int epoll = MUST_FD(epoll_create1(0));
	for (int i = 0; i < EACH; i++) {
		MUST(pipe(ends[i]));
		nulls[i] = MUST_FD(open("/dev/null", O_RDONLY));
		counters[i] = MUST_FD(eventfd(0, 0));
		watch(epoll, counters[i], EPOLLIN, (uint64_t)i + 1);
		SAME(write(ends[i][1], &i, sizeof(i)), sizeof(i));
	}
	rest();
	for (int i = 0, got; i < EACH; i++) {
		SAME(read(ends[i][0], &got, sizeof(got)) == sizeof(got) && got == i, true);
		SAME(fcntl(nulls[i], F_GETFL) & O_NONBLOCK, 0);
		MUST(fcntl(nulls[i], F_SETFL, O_NONBLOCK));
		MUST(eventfd_write(counters[i], 1));
		SAME(ready_in(epoll, 0), i + 1);
		SAME(take_count(counters[i]), 1);
	}
	if (child)
		reap(child);
}

static void *leave_table(void *barrier)
{
	MUST(close_range(INT_MAX, INT_MAX, CLOSE_RANGE_UNSHARE));
	close(resting[1]);
	pthread_barrier_wait(barrier);
	pause();
	return NULL;
}

static void a_thread_with_its_own_table(void)
{
	pthread_barrier_t barrier;
	pthread_t thread;

	SAME(pthread_barrier_init(&barrier, NULL, 2), 0);
	SAME(pthread_create(&thread, NULL, leave_table, &barrier), 0);
	pthread_barrier_wait(&barrier);
	rest();
	SAME(fcntl(STDIN_FILENO, F_GETFD), 0);
}

static void two_files_under_one_number(void)
{
	const int epoll = MUST_FD(epoll_create1(0));

	for (int i = 0; i < 2; i++) {
		SAME(dup2(MUST_FD(eventfd(1, 0)), 50), 50);
		MUST(dup(50));
		watch(epoll, 50, EPOLLIN, 1);
	}
	rest();
	SAME(ready_in(epoll, 0), 2);
}

int main(int argc, char **argv)
{
	static const struct kept_case cases[] = {
		CASE(pipes),
		CASE(fifos),
		CASE(waiting_to_open_and_to_lock),
		CASE(eventfds),
		CASE(timerfds),
		CASE(epolls),
		CASE(signals_and_owners),
		CASE(pidfds),
		CASE(inotifies),
		CASE_ON_REQUEST(thousands),
		CASE_ON_REQUEST(a_thread_with_its_own_table),
		CASE_ON_REQUEST(two_files_under_one_number),
	};

	return run_cases(cases, ARRAY_SIZE(cases), argv + 1);
}
