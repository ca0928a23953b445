/*
 * Runs under the sentry of test/aliased/shifts.c, and prints "done" if its clocks and deadlines are
 * shifted. A deadline that reached the host unshifted would be a day away.
 */
#include "test/aliased/shifts.h"

#include "platform/x86_64/syscall_nr.h"

#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/timerfd.h>
#include <sys/wait.h>

#define WAIT_NS (5 * NS_PER_MS)
#define HOUR_NS (3600 * NS_PER_SEC)

#define EXPECT(condition) ((condition) ? (void)0 : fatal("line %d: %s", __LINE__, #condition))
#define TIMES_OUT(...) EXPECT(syscall(__VA_ARGS__) < 0 && errno == ETIMEDOUT)

static int64_t ns_of(struct timespec time)
{
	return time.tv_sec * NS_PER_SEC + time.tv_nsec;
}

static int64_t now(clockid_t clock)
{
	struct timespec time;

	EXPECT(syscall(__NR_clock_gettime, clock, &time) == 0);
	EXPECT(time.tv_nsec >= 0 && time.tv_nsec < NS_PER_SEC);
	return ns_of(time);
}

static struct timespec from_now(clockid_t clock, int64_t ns)
{
	ns += now(clock);
	return (struct timespec){ ns / NS_PER_SEC, ns % NS_PER_SEC };
}

static void expect_shift(clockid_t clock, int64_t shift)
{
	struct timespec before, after;

	clock_gettime(clock, &before);

	const int64_t seen = now(clock) - shift;
	clock_gettime(clock, &after);
	EXPECT(ns_of(before) <= seen && seen <= ns_of(after));
}

static void expect_shifts(int64_t monotonic, int64_t boottime)
{
	expect_shift(CLOCK_MONOTONIC, monotonic);
	expect_shift(CLOCK_MONOTONIC_RAW, monotonic);
	expect_shift(CLOCK_MONOTONIC_COARSE, monotonic);
	expect_shift(CLOCK_BOOTTIME, boottime);
	expect_shift(CLOCK_REALTIME, 0);
}

static void sleep_until(clockid_t clock, const struct timespec *deadline)
{
	EXPECT(clock_nanosleep(clock, TIMER_ABSTIME, deadline, NULL) == 0);
}

static void read_timerfd(clockid_t clock, const struct timespec *deadline)
{
	autoclose int fd = timerfd_create(clock, 0);
	const struct itimerspec setting = { .it_value = *deadline };
	uint64_t count;

	EXPECT(timerfd_settime(fd, TFD_TIMER_ABSTIME, &setting, NULL) == 0);
	EXPECT(read(fd, &count, sizeof(count)) == sizeof(count));
}

static void await_timer(clockid_t clock, const struct timespec *deadline)
{
	const struct itimerspec setting = { .it_value = *deadline };
	sigset_t set;
	timer_t timer;

	sigemptyset(&set);
	sigaddset(&set, SIGALRM);
	sigprocmask(SIG_BLOCK, &set, NULL);
	EXPECT(timer_create(clock, NULL, &timer) == 0);
	EXPECT(timer_settime(timer, TIMER_ABSTIME, &setting, NULL) == 0);
	EXPECT(sigwaitinfo(&set, NULL) == SIGALRM);
}

static void *lock_until(void *arguments)
{
	const uint64_t *arg = arguments;

	TIMES_OUT(__NR_futex, arg[0], arg[1], 0, arg[2]);
	return NULL;
}

static void wait_bitset(clockid_t clock, const struct timespec *deadline)
{
	const int flag = clock == CLOCK_REALTIME ? FUTEX_CLOCK_REALTIME : 0;
	uint32_t word = 0;

	TIMES_OUT(__NR_futex, &word, FUTEX_WAIT_BITSET | flag, 0, deadline, NULL, ~0U);
}

static void lock_pi(clockid_t clock, const struct timespec *deadline)
{
	const uint64_t flag = clock == CLOCK_REALTIME ? FUTEX_CLOCK_REALTIME : 0;
	pid_t word = gettid();
	uint64_t arg[] = { (uintptr_t)&word, FUTEX_LOCK_PI2 | flag, (uintptr_t)deadline };
	pthread_t thread;

	EXPECT(pthread_create(&thread, NULL, lock_until, arg) == 0);
	EXPECT(pthread_join(thread, NULL) == 0);
}

static void wait_vector(clockid_t clock, const struct timespec *deadline)
{
	uint32_t word = 0;
	const struct futex_waitv waiter = { .uaddr = (uintptr_t)&word, .flags = FUTEX_32 };

	TIMES_OUT(__NR_futex_waitv, &waiter, 1, 0, deadline, clock);
}

static void wait_word(clockid_t clock, const struct timespec *deadline)
{
	uint32_t word = 0;

	/* Before Linux 6.7 there is no such call. */
	if (syscall(__NR_futex_wait, &word, 1, ~0U, FUTEX_32, NULL, clock) < 0 && errno == ENOSYS)
		sleep_until(clock, deadline);
	else
		TIMES_OUT(__NR_futex_wait, &word, 0, ~0U, FUTEX_32, deadline, clock);
}

static void try_wait(void (*wait)(clockid_t, const struct timespec *), clockid_t clock)
{
	const struct timespec deadline = from_now(clock, WAIT_NS);

	wait(clock, &deadline);
	EXPECT(now(clock) >= ns_of(deadline));
	/* To the host, this one is before the boot. */
	wait(clock, &(struct timespec){ .tv_sec = 1 });
}

static void try_waits(void)
{
	void (*const waits[])(clockid_t, const struct timespec *) = {
		sleep_until, read_timerfd, await_timer, wait_bitset,
		lock_pi,     wait_vector,  wait_word,
	};

	for (size_t i = 0; i < ARRAY_SIZE(waits); i++) {
		try_wait(waits[i], CLOCK_MONOTONIC);
		try_wait(waits[i], CLOCK_REALTIME);
	}
	try_wait(sleep_until, CLOCK_BOOTTIME);
	try_wait(read_timerfd, CLOCK_BOOTTIME);
	try_wait(await_timer, CLOCK_BOOTTIME);
}

static void try_edges(void)
{
	autoclose int fd = timerfd_create(CLOCK_MONOTONIC, 0);
	struct itimerspec setting = { .it_value = from_now(CLOCK_MONOTONIC, HOUR_NS) }, old;

	EXPECT(timerfd_settime(fd, TFD_TIMER_ABSTIME, &setting, NULL) == 0);
	setting.it_value = (struct timespec){ 0 };
	EXPECT(timerfd_settime(fd, TFD_TIMER_ABSTIME, &setting, &old) == 0);
	EXPECT(ns_of(old.it_value) > HOUR_NS / 2 && ns_of(old.it_value) <= HOUR_NS);
	EXPECT(poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 1) == 0);
	EXPECT(timerfd_settime(-1, TFD_TIMER_ABSTIME, &setting, NULL) < 0 && errno == EBADF);
	EXPECT(clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &(struct timespec){ 1, NS_PER_SEC },
			       NULL) == EINVAL);
	EXPECT(syscall(__NR_clock_gettime, CLOCK_MONOTONIC, NULL) < 0 && errno == EFAULT);
}

int main(int argc, char **argv)
{
	if (argc > 1) {
		expect_shifts(0, 0);
		try_waits();
		return puts("done") < 0;
	}
	expect_shifts(TEST_MONOTONIC_SHIFT, TEST_BOOTTIME_SHIFT);
	try_waits();
	try_edges();

	const pid_t child = fork();
	if (child == 0) {
		expect_shifts(TEST_MONOTONIC_SHIFT, TEST_BOOTTIME_SHIFT);
		execl(argv[0], argv[0], "after-exec", NULL);
		fatal("cannot run %s: %m", argv[0]);
	}

	int status;
	return waitpid(child, &status, 0) != child || status != 0;
}
