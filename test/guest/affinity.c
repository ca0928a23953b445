/* A sandbox pins a busy guest for moments, and that must never show or last. */
#include "test/guest/guest.h"

#include <pthread.h>
#include <sched.h>

#define ROUNDS 20

static int cpu_count(void)
{
	cpu_set_t cpus;

	EXPECT_OK(sched_getaffinity(0, sizeof(cpus), &cpus));
	return CPU_COUNT(&cpus);
}

static void be_busy(void)
{
	for (int i = 0; i < 8; i++)
		close(OPEN("file", O_RDONLY));
}

static const char *listed_cpus(void)
{
	char *line = strstr(contents("/proc/self/status"), "Cpus_allowed_list");

	return strsep(&line, "\n");
}

static void *count_in_thread(void *count)
{
	*(int *)count = cpu_count();
	return NULL;
}

GUEST_TEST(affinity, stays_as_it_was)
{
	const int count = cpu_count();
	const char *listed = listed_cpus();

	if (count < 2)
		SKIP("it needs two processors");
	for (int round = 0; round < ROUNDS; round++) {
		pthread_t thread;
		int in_thread = 0;

		be_busy();
		EXPECT_EQ(cpu_count(), count);
		be_busy();
		EXPECT_STREQ(listed_cpus(), listed);
		be_busy();
		EXPECT_EQ(pthread_create(&thread, NULL, count_in_thread, &in_thread), 0);
		EXPECT_EQ(pthread_join(thread, NULL), 0);
		EXPECT_EQ(in_thread, count);
	}
}

/* The line of descent is longer than the sentry keeps together. */
GUEST_TEST(affinity, is_inherited_whole)
{
	const int count = cpu_count();

	be_busy();
	for (int depth = 0; depth < 8; depth++) {
		pid_t child = EXPECT_OK(fork());

		if (child) {
			EXPECT_EQ(exit_code(child), 0);
			break;
		}
	}
	EXPECT_EQ(cpu_count(), count);
}

GUEST_TEST(affinity, keeps_what_was_set)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET((size_t)sched_getcpu(), &one);
	be_busy();
	EXPECT_OK(sched_setaffinity(0, sizeof(one), &one));
	be_busy();
	EXPECT_EQ(cpu_count(), 1);
}
