/* Mutexes that hold their owner's id: robust ones, and those that inherit priority. */
#include "test/guest/guest.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>

#define CONTENDERS 4
#define ROUNDS 300

struct guarded {
	pthread_mutex_t mutex;
	volatile int count;
	struct event locked;
};

static struct guarded *guarded_new(int protocol, int robustness, int sharing)
{
	struct guarded *guarded =
		mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setprotocol(&attributes, protocol);
	pthread_mutexattr_setrobust(&attributes, robustness);
	pthread_mutexattr_setpshared(&attributes, sharing);
	EXPECT_EQ(pthread_mutex_init(&guarded->mutex, &attributes), 0);
	guarded->locked = event_new();
	return guarded;
}

static void *count_up(void *argument)
{
	struct guarded *guarded = argument;

	for (int i = 0; i < ROUNDS; i++) {
		if (i % 2 || pthread_mutex_trylock(&guarded->mutex) != 0)
			EXPECT_EQ(pthread_mutex_lock(&guarded->mutex), 0);

		const int seen = guarded->count;
		if (i % 16 == 0)
			usleep(1);
		guarded->count = seen + 1;
		EXPECT_EQ(pthread_mutex_unlock(&guarded->mutex), 0);
	}
	return NULL;
}

GUEST_TEST(owner, inheriting_mutex_excludes_threads)
{
	struct guarded *guarded =
		guarded_new(PTHREAD_PRIO_INHERIT, PTHREAD_MUTEX_STALLED, PTHREAD_PROCESS_PRIVATE);
	pthread_t threads[CONTENDERS];

	start_ticks(2000, 0);
	for (int i = 0; i < CONTENDERS; i++)
		EXPECT_EQ(pthread_create(&threads[i], NULL, count_up, guarded), 0);
	count_up(guarded);
	for (int i = 0; i < CONTENDERS; i++)
		EXPECT_EQ(pthread_join(threads[i], NULL), 0);
	EXPECT_EQ(guarded->count, (CONTENDERS + 1L) * ROUNDS);
}

GUEST_TEST(owner, inheriting_mutex_excludes_processes)
{
	struct guarded *guarded =
		guarded_new(PTHREAD_PRIO_INHERIT, PTHREAD_MUTEX_ROBUST, PTHREAD_PROCESS_SHARED);
	const pid_t child = EXPECT_OK(fork());

	count_up(guarded);
	if (child == 0)
		_exit(0);
	EXPECT_EQ(exit_code(child), 0);
	EXPECT_EQ(guarded->count, 2L * ROUNDS);
}

static void *fail_to_lock(void *word)
{
	const struct timespec past = { .tv_sec = 1 };

	EXPECT_ERRNO(SYS(futex, word, FUTEX_TRYLOCK_PI, 0, NULL), EAGAIN);
	EXPECT_ERRNO(SYS(futex, word, FUTEX_LOCK_PI, 0, &past), ETIMEDOUT);
	EXPECT_ERRNO(SYS(futex, word, FUTEX_LOCK_PI2, 0, &past), ETIMEDOUT);
	EXPECT_ERRNO(SYS(futex, word, FUTEX_UNLOCK_PI), EPERM);
	return NULL;
}

GUEST_TEST(owner, lock_word_is_checked)
{
	uint32_t word = 0;
	pthread_t thread;

	EXPECT_OK(SYS(futex, &word, FUTEX_LOCK_PI, 0, NULL));
	EXPECT_EQ(word & FUTEX_TID_MASK, gettid());
	EXPECT_ERRNO(SYS(futex, &word, FUTEX_LOCK_PI, 0, NULL), EDEADLK);
	EXPECT_EQ(pthread_create(&thread, NULL, fail_to_lock, &word), 0);
	EXPECT_EQ(pthread_join(thread, NULL), 0);
	EXPECT_OK(SYS(futex, &word, FUTEX_UNLOCK_PI));
	EXPECT_EQ(word, 0);

	word = FUTEX_TID_MASK;
	EXPECT_ERRNO(SYS(futex, &word, FUTEX_LOCK_PI, 0, NULL), ESRCH);
	EXPECT_ERRNO(SYS(futex, bad_address(), FUTEX_LOCK_PI, 0, NULL), EFAULT);
	EXPECT_ERRNO(SYS(futex, (char *)&word + 1, FUTEX_LOCK_PI, 0, NULL), EINVAL);
}

static void *hold_until_wanted(void *argument)
{
	struct guarded *guarded = argument;

	EXPECT_EQ(pthread_mutex_lock(&guarded->mutex), 0);
	event_post(guarded->locked);
	while (!(__atomic_load_n(&guarded->mutex.__data.__lock, __ATOMIC_RELAXED) & FUTEX_WAITERS))
		sched_yield();
	return NULL;
}

static void expect_to_inherit(struct guarded *guarded)
{
	event_wait(guarded->locked);
	EXPECT_EQ(pthread_mutex_lock(&guarded->mutex), EOWNERDEAD);
	EXPECT_EQ(pthread_mutex_consistent(&guarded->mutex), 0);
	EXPECT_EQ(pthread_mutex_unlock(&guarded->mutex), 0);
}

static void outlive_owners(int protocol)
{
	struct guarded *guarded =
		guarded_new(protocol, PTHREAD_MUTEX_ROBUST, PTHREAD_PROCESS_SHARED);
	struct guarded *second =
		guarded_new(protocol, PTHREAD_MUTEX_ROBUST, PTHREAD_PROCESS_SHARED);
	pthread_t thread;

	EXPECT_EQ(pthread_create(&thread, NULL, hold_until_wanted, guarded), 0);
	expect_to_inherit(guarded);
	EXPECT_EQ(pthread_join(thread, NULL), 0);

	const pid_t child = EXPECT_OK(fork());
	if (child == 0) {
		EXPECT_EQ(pthread_mutex_lock(&second->mutex), 0);
		hold_until_wanted(guarded);
		kill(getpid(), SIGKILL);
	}
	expect_to_inherit(guarded);
	EXPECT_EQ(exit_code(child), 128 + SIGKILL);
	EXPECT_EQ(pthread_mutex_trylock(&second->mutex), EOWNERDEAD);
}

GUEST_TEST(owner, robust_mutex_outlives_it)
{
	outlive_owners(PTHREAD_PRIO_NONE);
}

GUEST_TEST(owner, robust_inheriting_mutex_outlives_it)
{
	outlive_owners(PTHREAD_PRIO_INHERIT);
}
