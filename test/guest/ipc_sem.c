/* System V semaphores. */
#include "test/guest/ipc.h"

#include <pthread.h>
#include <sys/sem.h>

#define OPERATE(id, ...)                                         \
	({                                                       \
		struct sembuf operations_[] = { __VA_ARGS__ };   \
		semop(id, operations_, ARRAY_SIZE(operations_)); \
	})

static int new_set(int count)
{
	return own_semaphores(semget(IPC_PRIVATE, count, 0600));
}

/* Forks a child that blocks on semaphore 0, and exits with the call's errno. */
static pid_t start_sleeper(int id, short change)
{
	int counter = change ? GETNCNT : GETZCNT, before = semctl(id, 0, counter);
	pid_t child = EXPECT_OK(fork());

	if (child == 0)
		_exit(OPERATE(id, { 0, change, 0 }) < 0 ? errno : 0);
	while (EXPECT_OK(semctl(id, 0, counter)) == before)
		usleep(1000);
	return child;
}

GUEST_TEST(sem, values)
{
	int id = new_set(2);
	unsigned short values[2] = { 3, 4 };

	EXPECT_OK(semctl(id, 0, SETALL, values));
	EXPECT_OK(semctl(id, 1, SETVAL, 32767));
	EXPECT_OK(OPERATE(id, { 0, -2, 0 }));
	EXPECT_OK(semctl(id, 0, GETALL, values));
	EXPECT(values[0] == 1 && values[1] == 32767);
	EXPECT_EQ(semctl(id, 0, GETPID), getpid());
	EXPECT_ERRNO(semctl(id, 0, SETVAL, 32768), ERANGE);
	EXPECT_ERRNO(OPERATE(id, { 1, 1, 0 }), ERANGE);
}

GUEST_TEST(sem, bad_arguments)
{
	int id = new_set(2);

	EXPECT_ERRNO(semget(IPC_PRIVATE, 0, 0600), EINVAL);
	EXPECT_ERRNO(semget(IPC_PRIVATE, INT_MAX, 0600), EINVAL);
	EXPECT_ERRNO(semctl(id, 2, GETVAL), EINVAL);
	EXPECT_ERRNO(semctl(id, -1, SETVAL, 1), EINVAL);
	EXPECT_ERRNO(semctl(id, 0, SETALL, bad_address()), EFAULT);
	EXPECT_ERRNO(OPERATE(id, { 2, 1, 0 }), EFBIG);
	EXPECT_ERRNO(semop(id, bad_address(), 1), EFAULT);
	EXPECT_ERRNO(semop(id, bad_address(), 0), EINVAL);
	EXPECT_ERRNO(semop(id, bad_address(), INT_MAX), E2BIG);
}

GUEST_TEST(sem, all_or_nothing)
{
	int id = new_set(2);

	EXPECT_ERRNO(OPERATE(id, { 0, 1, 0 }, { 1, -1, IPC_NOWAIT }), EAGAIN);
	EXPECT_EQ(semctl(id, 0, GETVAL), 0);
	EXPECT_OK(OPERATE(id, { 0, 2, 0 }, { 0, -1, 0 }, { 1, 0, 0 }));
	EXPECT_EQ(semctl(id, 0, GETVAL), 1);
}

GUEST_TEST(sem, sleeper_is_not_overtaken)
{
	int id = new_set(1);
	pid_t child = start_sleeper(id, -2);

	EXPECT_OK(OPERATE(id, { 0, 1, 0 }));
	EXPECT_EQ(semctl(id, 0, GETNCNT), 1);
	EXPECT_OK(OPERATE(id, { 0, 1, 0 }));
	EXPECT_ERRNO(OPERATE(id, { 0, -1, IPC_NOWAIT }), EAGAIN);
	EXPECT_EQ(exit_code(child), 0);
}

GUEST_TEST(sem, brief_zero_is_seen)
{
	int id = new_set(1);

	EXPECT_OK(semctl(id, 0, SETVAL, 1));
	pid_t child = start_sleeper(id, 0);
	EXPECT_OK(semctl(id, 0, SETVAL, 0));
	EXPECT_OK(semctl(id, 0, SETVAL, 1));
	EXPECT_EQ(exit_code(child), 0);
}

GUEST_TEST(sem, sleeper_is_killed_or_loses_its_set)
{
	int id = new_set(1);
	pid_t killed = start_sleeper(id, -1), orphaned = start_sleeper(id, -1);

	EXPECT_OK(kill(killed, SIGKILL));
	EXPECT_EQ(exit_code(killed), 128 + SIGKILL);
	EXPECT_EQ(semctl(id, 0, GETNCNT), 1);
	EXPECT_OK(semctl(id, 0, IPC_RMID));
	EXPECT_EQ(exit_code(orphaned), EIDRM);
}

GUEST_TEST(sem, timeout_and_signal)
{
	int id = new_set(1);
	struct sembuf down = { 0, -1, 0 };
	int64_t start = monotonic_ns();

	EXPECT_ERRNO(semtimedop(id, &down, 1, &(struct timespec){ 0, 20 * NS_PER_MS }), EAGAIN);
	EXPECT(monotonic_ns() - start >= 20 * NS_PER_MS);
	EXPECT_ERRNO(semtimedop(id, &down, 1, &(struct timespec){ 0, 0 }), EAGAIN);
	EXPECT_ERRNO(semtimedop(id, &down, 1, &(struct timespec){ 0, -1 }), EINVAL);
	start_ticks(5000, SA_RESTART);
	EXPECT_ERRNO(semop(id, &down, 1), EINTR);
	stop_ticks();
	EXPECT_EQ(semctl(id, 0, GETNCNT), 0);
}

GUEST_TEST(sem, undo_at_exit)
{
	int id = new_set(3);

	EXPECT_OK(OPERATE(id, { 0, 5, SEM_UNDO }));
	pid_t child = EXPECT_OK(fork());
	if (child == 0) {
		EXPECT_OK(OPERATE(id, { 0, -2, SEM_UNDO }, { 1, 3, SEM_UNDO }, { 2, 3, SEM_UNDO }));
		EXPECT_OK(OPERATE(id, { 1, -2, 0 }));
		EXPECT_OK(semctl(id, 2, SETVAL, 7));
		execlp("true", "true", NULL);
		_exit(1);
	}
	EXPECT_EQ(exit_code(child), 0);
	EXPECT_EQ(semctl(id, 0, GETVAL), 5);
	EXPECT_EQ(semctl(id, 1, GETVAL), 0);
	EXPECT_EQ(semctl(id, 2, GETVAL), 7);
}

static void *raise_undoably(void *id)
{
	EXPECT_OK(OPERATE(*(int *)id, { 0, 1, SEM_UNDO }));
	return NULL;
}

GUEST_TEST(sem, threads_share_their_undo)
{
	int id = new_set(1);
	pthread_t thread;

	EXPECT_EQ(pthread_create(&thread, NULL, raise_undoably, &id), 0);
	EXPECT_EQ(pthread_join(thread, NULL), 0);
	EXPECT_ERRNO(
		semtimedop(id, &(struct sembuf){ 0 }, 1, &(struct timespec){ 0, 20 * NS_PER_MS }),
		EAGAIN);
}
