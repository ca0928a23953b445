/* System V shared memory. */
#include "test/guest/ipc.h"

#include <sys/mman.h>
#include <sys/shm.h>

static int new_segment(size_t size)
{
	return own_segment(shmget(IPC_PRIVATE, size, 0600));
}

static char *attach(int id, void *address, int flags)
{
	void *at = shmat(id, address, flags);

	EXPECT_OK((long)at);
	return at;
}

static struct shmid_ds status_of(int id)
{
	struct shmid_ds status;

	EXPECT_OK(shmctl(id, IPC_STAT, &status));
	return status;
}

static bool is_mapped(void *page)
{
	return msync(page, PAGE, MS_ASYNC) == 0;
}

GUEST_TEST(shm, attachments_share_memory)
{
	int id = new_segment(100), free_fd = EXPECT_OK(dup(0));

	close(free_fd);
	char *first = attach(id, NULL, 0), *second = attach(id, NULL, SHM_RDONLY);
	EXPECT_EQ(dup(0), free_fd);
	EXPECT_EQ(second[PAGE - 1], 0);
	first[PAGE - 1] = 'x';
	EXPECT_EQ(((volatile char *)second)[PAGE - 1], 'x');
	EXPECT_ERRNO(mprotect(second, PAGE, PROT_WRITE), EACCES);

	struct shmid_ds status = status_of(id);
	EXPECT_EQ(status.shm_segsz, 100);
	EXPECT_EQ(status.shm_nattch, 2);
	EXPECT_EQ(status.shm_cpid, getpid());
	EXPECT_EQ(status.shm_lpid, getpid());
	EXPECT_EQ(status.shm_perm.cuid, geteuid());
	EXPECT(status.shm_atime > 0 && status.shm_dtime == 0);

	EXPECT_OK(shmdt(first));
	EXPECT(!is_mapped(first));
	EXPECT_ERRNO(shmdt(first), EINVAL);
	EXPECT_OK(shmdt(second));
	EXPECT_EQ(attach(id, NULL, 0)[PAGE - 1], 'x');
}

GUEST_TEST(shm, bad_arguments)
{
	int id = new_segment(1);

	EXPECT_ERRNO(shmget(IPC_PRIVATE, 0, 0600), EINVAL);
	EXPECT_ERRNO(shmget(IPC_PRIVATE, SIZE_MAX, 0600), EINVAL);
	EXPECT_ERRNO(shmat(id, NULL, SHM_REMAP), EINVAL);
	EXPECT_ERRNO(shmctl(id, IPC_STAT, bad_address()), EFAULT);
	EXPECT_ERRNO(shmctl(id, IPC_SET, bad_address()), EFAULT);
	EXPECT_ERRNO(SYS(shmctl, id, 99, NULL), EINVAL);
}

GUEST_TEST(shm, chosen_address)
{
	int id = new_segment(PAGE);
	char *place = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	EXPECT_ERRNO(shmat(id, place, 0), EINVAL);
	EXPECT(attach(id, place, SHM_REMAP) == place);
	EXPECT(attach(id, place, SHM_REMAP) == place);
	EXPECT_EQ(status_of(id).shm_nattch, 1);
	EXPECT_OK(shmdt(place));
	EXPECT_ERRNO(shmat(id, place + 1, 0), EINVAL);
	EXPECT(attach(id, place + 1, SHM_RND) == place);
}

GUEST_TEST(shm, spares_the_stub, .sandbox_only = true)
{
	int id = new_segment(32 * PAGE);

	EXPECT_ERRNO(SYS(shmat, id, 0x1000, SHM_REMAP), EINVAL);
	EXPECT_ERRNO(SYS(shmat, id, 0x10000, SHM_REMAP), EINVAL);
	EXPECT_ERRNO(SYS(shmat, id, 0x11fff, SHM_REMAP | SHM_RND), EINVAL);
}

GUEST_TEST(shm, count_follows_fork_exec_and_exit)
{
	int id = new_segment(PAGE), input[2], output[2];
	volatile char *memory = attach(id, NULL, 0);
	struct event go = event_new();
	char byte;

	EXPECT_OK(pipe2(input, O_CLOEXEC));
	EXPECT_OK(pipe2(output, O_CLOEXEC));
	pid_t child = EXPECT_OK(fork());
	if (child == 0) {
		event_wait(go);
		*memory = 'c';
		dup2(input[0], 0);
		dup2(output[1], 1);
		execlp("cat", "cat", NULL);
		_exit(1);
	}
	EXPECT_EQ(status_of(id).shm_nattch, 2);
	event_post(go);
	put_text(input[1], "x");
	EXPECT_EQ(read(output[0], &byte, 1), 1);
	EXPECT_EQ(*memory, 'c');
	EXPECT_EQ(status_of(id).shm_nattch, 1);
	close(input[1]);
	EXPECT_EQ(exit_code(child), 0);

	child = EXPECT_OK(fork());
	if (child == 0)
		_exit(raise(SIGKILL));
	EXPECT_EQ(exit_code(child), 128 + SIGKILL);
	EXPECT_EQ(status_of(id).shm_nattch, 1);
}

GUEST_TEST(shm, removal_waits_for_the_last_detach)
{
	int id = new_segment(PAGE);
	char *first = attach(id, NULL, 0);

	EXPECT_OK(shmctl(id, IPC_RMID, NULL));
	EXPECT(status_of(id).shm_perm.mode & SHM_DEST);
	char *second = attach(id, NULL, 0);
	EXPECT_OK(shmdt(first));
	EXPECT_EQ(status_of(id).shm_nattch, 1);
	EXPECT_OK(shmdt(second));
	EXPECT_ERRNO(shmat(id, NULL, 0), EINVAL);
}

GUEST_TEST(shm, munmap_detaches)
{
	int id = new_segment(PAGE);

	EXPECT_OK(munmap(attach(id, NULL, 0), PAGE));
	EXPECT_EQ(status_of(id).shm_nattch, 0);
}

GUEST_TEST(shm, detach_spares_what_was_mapped_over_it)
{
	char *memory = attach(new_segment(3 * PAGE), NULL, 0);

	EXPECT(mmap(memory + PAGE, PAGE, PROT_READ, MAP_FIXED | MAP_SHARED | MAP_ANONYMOUS, -1,
		    0) != MAP_FAILED);
	EXPECT_OK(shmdt(memory));
	EXPECT(!is_mapped(memory) && is_mapped(memory + PAGE) && !is_mapped(memory + 2 * PAGE));
}

GUEST_TEST(shm, segments_are_bounded, .sandbox_only = true)
{
	int ids[4096 + 1], count = 0, error;

	while (count < (int)ARRAY_SIZE(ids) && (ids[count] = shmget(IPC_PRIVATE, 1, 0600)) >= 0)
		count++;
	error = errno;
	for (int i = 0; i < count; i++)
		EXPECT_OK(shmctl(ids[i], IPC_RMID, NULL));
	EXPECT_EQ(count, 4096);
	EXPECT_EQ(error, ENOSPC);
	new_segment(1);
}
