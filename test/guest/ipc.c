/* System V IPC: keys, ids and owners, which work alike for all three kinds of object. */
#include "test/guest/ipc.h"

#include <sys/msg.h>
#include <sys/random.h>
#include <sys/sem.h>
#include <sys/shm.h>

static struct {
	int id;
	void (*remove)(int id);
} owned[8];
static size_t owned_count;
static pid_t owner;

static void remove_owned(void)
{
	for (size_t i = 0; getpid() == owner && i < owned_count; i++)
		owned[i].remove(owned[i].id);
}

static int own(int id, void (*remove_one)(int id))
{
	EXPECT_OK(id);
	EXPECT(owned_count < ARRAY_SIZE(owned));
	if (owned_count == 0)
		EXPECT_EQ(atexit(remove_owned), 0);
	owner = getpid();
	owned[owned_count].id = id;
	owned[owned_count++].remove = remove_one;
	return id;
}

static void remove_segment(int id)
{
	shmctl(id, IPC_RMID, NULL);
}

static void remove_semaphores(int id)
{
	semctl(id, 0, IPC_RMID);
}

static void remove_queue(int id)
{
	msgctl(id, IPC_RMID, NULL);
}

int own_segment(int id)
{
	return own(id, remove_segment);
}

int own_semaphores(int id)
{
	return own(id, remove_semaphores);
}

int own_queue(int id)
{
	return own(id, remove_queue);
}

void await_sleep(pid_t child, struct event about_to_block)
{
	char path[32], text[512];

	event_wait(about_to_block);
	EXPECT(event_stays_quiet(about_to_block));
	format_into(path, sizeof(path), "/proc/%d/stat", child);
	while (read_small_file(AT_FDCWD, path, text, sizeof(text)) > 0 && !strstr(text, ") S "))
		usleep(1000);
}

static key_t random_key(void)
{
	key_t key;

	EXPECT_EQ(getrandom(&key, sizeof(key), 0), sizeof(key));
	return key | 1;
}

GUEST_TEST(ipc, keys)
{
	key_t key = random_key();

	EXPECT_ERRNO(shmget(key, 100, 0600), ENOENT);
	int id = own_segment(shmget(key, 100, IPC_CREAT | IPC_EXCL | 0600));
	EXPECT_EQ(shmget(key, 0, 0), id);
	EXPECT_EQ(shmget(key, 100, IPC_CREAT | 0600), id);
	EXPECT_ERRNO(shmget(key, 100, IPC_CREAT | IPC_EXCL | 0600), EEXIST);
	EXPECT_ERRNO(shmget(key, 101, 0), EINVAL);
	EXPECT_ERRNO(semget(key, 1, 0), ENOENT);
	EXPECT_ERRNO(msgget(key, 0), ENOENT);

	/* The key is free at once, though the segment lasts. */
	EXPECT_OK(shmat(id, NULL, 0));
	EXPECT_OK(shmctl(id, IPC_RMID, NULL));
	EXPECT_ERRNO(shmget(key, 0, 0), ENOENT);
	EXPECT(own_segment(shmget(key, 100, IPC_CREAT | IPC_EXCL | 0600)) != id);
}

GUEST_TEST(ipc, stale_id_names_nothing)
{
	struct msqid_ds status;
	int id = own_queue(msgget(IPC_PRIVATE, 0600));

	EXPECT_OK(msgctl(id, IPC_RMID, NULL));
	EXPECT(own_queue(msgget(IPC_PRIVATE, 0600)) != id);
	EXPECT_ERRNO(msgctl(id, IPC_STAT, &status), EINVAL);
	EXPECT_ERRNO(msgctl(-1, IPC_STAT, &status), EINVAL);
}

GUEST_TEST(ipc, mode_binds_the_owner, .unprivileged = true)
{
	struct shmid_ds status;
	int id = own_segment(shmget(IPC_PRIVATE, 1, 0400));

	EXPECT_ERRNO(shmat(id, NULL, 0), EACCES);
	EXPECT_ERRNO(shmat(id, NULL, SHM_RDONLY | SHM_EXEC), EACCES);
	EXPECT_OK(shmat(id, NULL, SHM_RDONLY));
	EXPECT_OK(shmctl(id, IPC_STAT, &status));
	status.shm_perm.mode = 0600;
	EXPECT_OK(shmctl(id, IPC_SET, &status));
	EXPECT_OK(shmat(id, NULL, 0));
}

GUEST_TEST(ipc, other_users, .needs_root = true)
{
	struct semid_ds status;
	int id = own_semaphores(semget(IPC_PRIVATE, 1, 0640));

	EXPECT_OK(semctl(id, 0, IPC_STAT, &status));
	status.sem_perm.gid = STAFF;
	EXPECT_OK(semctl(id, 0, IPC_SET, &status));
	for (gid_t gid = STAFF; gid <= STAFF + 1; gid++) {
		pid_t child = EXPECT_OK(fork());

		if (child == 0) {
			become(ALICE, gid);
			EXPECT_EQ(check(semctl(id, 0, GETVAL)), gid == STAFF ? 0 : -EACCES);
			EXPECT_ERRNO(semctl(id, 0, SETVAL, 1), EACCES);
			EXPECT_ERRNO(semctl(id, 0, IPC_SET, &status), EPERM);
			EXPECT_ERRNO(semctl(id, 0, IPC_RMID), EPERM);
			_exit(0);
		}
		EXPECT_EQ(exit_code(child), 0);
	}
}

/* The way in which ipcs finds objects without /proc. */
GUEST_TEST(ipc, listing_by_slot)
{
	int segment = own_segment(shmget(IPC_PRIVATE, 1, 0600));
	int set = own_semaphores(semget(IPC_PRIVATE, 1, 0600));
	int queue = own_queue(msgget(IPC_PRIVATE, 0600));
	union {
		struct shmid_ds shm;
		struct semid_ds sem;
		struct msqid_ds msg;
	} out;
	int found = 0;

	for (int slot = EXPECT_OK(shmctl(0, SHM_INFO, &out.shm)); slot >= 0; slot--)
		found += shmctl(slot, SHM_STAT, &out.shm) == segment;
	for (int slot = EXPECT_OK(semctl(0, 0, SEM_INFO, &out.sem)); slot >= 0; slot--)
		found += semctl(slot, 0, SEM_STAT, &out.sem) == set;
	for (int slot = EXPECT_OK(msgctl(0, MSG_INFO, &out.msg)); slot >= 0; slot--)
		found += msgctl(slot, MSG_STAT, &out.msg) == queue;
	EXPECT_EQ(found, 3);
}

static void expect_listed(const char *path, key_t key, int id)
{
	char start[32];

	format_into(start, sizeof(start), "\n%10d %10d   640 ", key, id);
	EXPECT(strstr(contents(path), start));
}

GUEST_TEST(ipc, listing_in_proc)
{
	const int flags = IPC_CREAT | IPC_EXCL | 0640;
	key_t key = random_key();

	expect_listed("/proc/sysvipc/shm", key, own_segment(shmget(key, 1, flags)));
	expect_listed("/proc/sysvipc/sem", key, own_semaphores(semget(key, 1, flags)));
	expect_listed("/proc/sysvipc/msg", key, own_queue(msgget(key, flags)));
}
