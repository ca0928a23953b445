/* kept_ipc [CASE...]: System V objects across a checkpoint. See kept.h. */
#include "test/guest/programs/kept.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

#define KEY 0x6b657074
#define SEGMENT_SIZE ((3 << 20) + 5)

struct note {
	long type;
	char text[8];
};

static char *attach(int id, int flags)
{
	char *memory = shmat(id, NULL, flags);

	MUST((intptr_t)memory);
	return memory;
}

static struct shmid_ds segment_status(int id)
{
	struct shmid_ds status;

	MUST(shmctl(id, IPC_STAT, &status));
	return status;
}

static void segments(void)
{
	const int stale = MUST_FD(shmget(IPC_PRIVATE, 1, 0600));

	MUST(shmctl(stale, IPC_RMID, NULL));

	const int id = MUST_FD(shmget(KEY, SEGMENT_SIZE, IPC_CREAT | 0640));
	char *memory = attach(id, 0), *view = attach(id, SHM_RDONLY);

	memset(memory, 'a', 3 << 19);
	memory[SEGMENT_SIZE - 1] = 'z';

	const struct shmid_ds before = segment_status(id);

	rest();

	const struct shmid_ds after = segment_status(id);

	SAME(after.shm_perm.mode, 0640);
	SAME(after.shm_segsz, SEGMENT_SIZE);
	SAME(after.shm_nattch, 2);
	SAME(after.shm_cpid == getpid() && after.shm_lpid == getpid(), true);
	SAME(after.shm_atime == before.shm_atime && after.shm_ctime == before.shm_ctime, true);
	SAME(shmget(KEY, 0, 0), id);
	SAME(view[(3 << 19) - 1], 'a');
	SAME(view[3 << 19], 0);
	SAME(view[SEGMENT_SIZE - 1], 'z');
	memory[0] = 'b';
	SAME(view[0], 'b');
	SAME(attach(id, 0)[0], 'b');
	FAILS(mprotect(view, 1, PROT_WRITE), EACCES);
	MUST(shmdt(memory));
	SAME(segment_status(id).shm_nattch, 2);
	SAME(MUST(shmget(IPC_PRIVATE, 1, 0600)) == stale, false);
}

static void removed_segment(void)
{
	const int id = MUST_FD(shmget(IPC_PRIVATE, 1, 0600));
	char *memory = attach(id, 0);

	MUST(shmctl(id, IPC_RMID, NULL));

	const pid_t child = (pid_t)MUST(fork());

	rest();
	if (child == 0) {
		memory[0] = 'c';
		_exit(0);
	}
	reap(child);
	SAME(memory[0], 'c');
	SAME(segment_status(id).shm_nattch, 1);
	MUST(shmdt(memory));
	FAILS(shmctl(id, IPC_STAT, &(struct shmid_ds){ 0 }), EINVAL);
}

static int operate(int id, unsigned short number, short change, short flags)
{
	return semop(id, &(struct sembuf){ number, change, flags }, 1);
}

static void *take_and_end(void *id)
{
	MUST(operate(*(int *)id, 1, -1, SEM_UNDO));
	return NULL;
}

/* Its threads share one list, which only the last of them applies. */
static _Noreturn void hold_with_undo(int id)
{
	pthread_t thread;

	MUST(operate(id, 0, -2, SEM_UNDO));
	SAME(pthread_create(&thread, NULL, take_and_end, &id), 0);
	while (MUST(semctl(id, 1, GETNCNT)) == 0)
		usleep(1000);
	rest();
	MUST(operate(id, 1, 1, 0));
	SAME(pthread_join(thread, NULL), 0);
	SAME(semctl(id, 0, GETVAL), 3);
	SAME(semctl(id, 1, GETVAL), 0);
	_exit(0);
}

static void semaphores(void)
{
	const int id = MUST_FD(semget(KEY, 3, IPC_CREAT | 0600));

	MUST(semctl(id, 0, SETALL, (unsigned short[]){ 5, 0, 32767 }));

	const pid_t child = (pid_t)MUST(fork());

	if (child == 0)
		hold_with_undo(id);
	rest();
	reap(child);
	SAME(semget(KEY, 3, 0), id);
	SAME(semctl(id, 0, GETVAL), 5);
	SAME(semctl(id, 1, GETVAL), 1);
	SAME(semctl(id, 2, GETVAL), 32767);
	SAME(semctl(id, 2, GETPID), getpid());
}

static void post(int id, long type, const char *text)
{
	struct note note = { type, "" };

	memcpy(note.text, text, strlen(text));
	MUST(msgsnd(id, &note, strlen(text), 0));
}

static bool receives(int id, long asked, long type, const char *text)
{
	struct note note = { 0 };

	return msgrcv(id, &note, sizeof(note.text) - 1, asked, 0) == (ssize_t)strlen(text) &&
	       note.type == type && streq(note.text, text);
}

/* The queue is over its capacity, so a sender sleeps, and so does a receiver of another type. */
static void queues(void)
{
	const int id = MUST_FD(msgget(KEY, IPC_CREAT | 0600));
	struct msqid_ds before, after;

	post(id, 2, "two");
	post(id, 1, "");
	post(id, 2, "again");
	MUST(msgctl(id, IPC_STAT, &before));
	before.msg_qbytes = 6;
	MUST(msgctl(id, IPC_SET, &before));

	const pid_t sender = fork_sleeper();
	if (sender == 0) {
		post(id, 3, "late");
		_exit(0);
	}

	const pid_t receiver = fork_sleeper();
	if (receiver == 0) {
		SAME(receives(id, 3, 3, "late"), true);
		_exit(0);
	}
	rest();
	MUST(msgctl(id, IPC_STAT, &after));
	SAME(after.msg_qnum == 3 && after.msg_cbytes == 8 && after.msg_qbytes == 6, true);
	SAME(after.msg_lspid, getpid());
	SAME(after.msg_stime, before.msg_stime);
	SAME(msgget(KEY, 0), id);
	SAME(receives(id, 0, 2, "two") && receives(id, 0, 1, "") && receives(id, 0, 2, "again"),
	     true);
	reap(sender);
	reap(receiver);
	FAILS(msgrcv(id, &(struct note){ 0 }, 0, 0, IPC_NOWAIT), ENOMSG);
}

static atomic_int copy = -1;
static atomic_bool looking = true;

static void *copy_descriptor(void *number)
{
	while (looking && copy < 0) {
		copy = dup(*(const int *)number);
		sched_yield();
	}
	return NULL;
}

/*
 * The sentry lends a descriptor for a moment, to map a segment or the view. Another thread's fork()
 * may copy it by chance, and here a dup() does so on purpose.
 */
static bool catches_loan(void (*borrow)(void))
{
	int next = MUST_FD(dup(STDOUT_FILENO));
	pthread_t thread;

	close(next);
	SAME(pthread_create(&thread, NULL, copy_descriptor, &next), 0);
	borrow();
	looking = false;
	SAME(pthread_join(thread, NULL), 0);
	return copy >= 0;
}

/* A process is lent the view only once, so each try takes a new one. */
static void rest_with_a_loan(void (*borrow)(void))
{
	for (int tries = 0; tries < 1000; tries++) {
		int verdict[2];
		bool caught;

		MUST(pipe(verdict));

		const pid_t child = fork_sleeper();
		if (child == 0) {
			caught = catches_loan(borrow);
			SAME(write(verdict[1], &caught, 1), 1);
			if (caught)
				SAME(read(waking[0], &caught, 1), 0);
			borrow();
			_exit(0);
		}
		close(verdict[1]);
		SAME(read(verdict[0], &caught, 1), 1);
		close(verdict[0]);
		if (caught)
			rest();
		reap(child);
		if (caught)
			return;
	}
	fail(__LINE__, "no loan was caught", 0);
}

static void attach_new_segment(void)
{
	const int id = MUST_FD(shmget(IPC_PRIVATE, 1, 0600));

	*attach(id, 0) = 1;
	MUST(shmctl(id, IPC_RMID, NULL));
}

static void ask_often(void)
{
	for (int i = 0; i < 400; i++)
		MUST(access(".", F_OK));
}

static void lent_segment(void)
{
	rest_with_a_loan(attach_new_segment);
}

static void lent_view(void)
{
	rest_with_a_loan(ask_often);
}

int main(int argc, char **argv)
{
	static const struct kept_case cases[] = {
		CASE(segments), CASE(removed_segment),         CASE(semaphores),
		CASE(queues),   CASE_ON_REQUEST(lent_segment), CASE_ON_REQUEST(lent_view),
	};

	return run_cases(cases, ARRAY_SIZE(cases), argv + 1);
}
