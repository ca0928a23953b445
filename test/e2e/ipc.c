/* A sandbox and its host share no System V IPC objects. */
#include "test/e2e/harness.h"

#include <sys/msg.h>
#include <sys/random.h>
#include <sys/sem.h>
#include <sys/shm.h>

/* Gets an object of each kind by key, and prints for each whether that worked. */
static struct process *get_in_sandbox(key_t key, int flags)
{
	const char *script = "my ($key, $flags) = map { int } @ARGV;"
			     "print map { defined() ? 'y' : 'n' } shmget($key, 1, $flags),"
			     "semget($key, 1, $flags), msgget($key, $flags)";

	return RUN(.argv = RUNSBX_WITH("--", "perl", "-e", script, xasprintf("%d", key),
				       xasprintf("%d", flags)));
}

static key_t unused_key(void)
{
	key_t key;

	cr_assert_eq(getrandom(&key, sizeof(key), 0), sizeof(key));
	key = (key & INT32_MAX) | 1;
	cr_assert(shmget(key, 0, 0) < 0 && semget(key, 0, 0) < 0 && msgget(key, 0) < 0);
	return key;
}

/* Returns how many objects had the key. */
static int remove_from_host(key_t key)
{
	return (shmctl(shmget(key, 0, 0), IPC_RMID, NULL) == 0) +
	       (semctl(semget(key, 0, 0), 0, IPC_RMID) == 0) +
	       (msgctl(msgget(key, 0), IPC_RMID, NULL) == 0);
}

Test(ipc, hosts_objects_are_invisible)
{
	key_t key = unused_key();

	cr_expect_geq(shmget(key, 1, IPC_CREAT | 0600), 0);
	cr_expect_geq(semget(key, 1, IPC_CREAT | 0600), 0);
	cr_expect_geq(msgget(key, IPC_CREAT | 0600), 0);
	struct process *guest = get_in_sandbox(key, 0);
	cr_assert_eq(remove_from_host(key), 3);
	assert_output(guest, "nnn");
}

Test(ipc, guests_objects_never_reach_the_host)
{
	key_t key = unused_key();
	struct process *guest = get_in_sandbox(key, IPC_CREAT | 0600);

	cr_assert_eq(remove_from_host(key), 0);
	assert_output(guest, "yyy");
}
