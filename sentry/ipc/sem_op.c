/* semop(): atomic operations on a set, the calls that sleep for them, and their undoing. */
#include "sentry/handlers.h"
#include "sentry/ipc/sem.h"
#include "sentry/sys/args.h"

#include <sched.h>
#include <sys/sem.h>

/* Keeps a deadline within 64 bits of nanoseconds. */
#define MAX_TIMEOUT_SECONDS (100LL * 365 * 24 * 3600)

struct request {
	struct ipc_sleeper sleeper;
	struct undo *undo; /* NULL unless an operation has SEM_UNDO */
	pid_t pid;
	/* The operation that had to wait, and must for as long as its semaphore has that value. */
	const struct sembuf *blocked;
	int blocking_value;
	size_t count;
	struct sembuf operations[];
};

static struct undo_list *undo_list_of(struct task *task)
{
	if (!task->ipc.undo) {
		task->ipc.undo = xcalloc(1, sizeof(*task->ipc.undo));
		task->ipc.undo->refs = 1;
	}
	return task->ipc.undo;
}

static size_t undo_size(const struct sem_set *set)
{
	return sizeof(struct undo) + (size_t)set->count * sizeof(int16_t);
}

struct undo *sem_undo_new(struct undo_list *list, struct sem_set *set)
{
	if (ipc_charge(undo_size(set)) < 0)
		return NULL;

	struct undo *undo = xcalloc(1, undo_size(set));
	undo->list = list;
	undo->set = set;
	list_append(&list->undos, &undo->list_link);
	list_append(&set->undos, &undo->set_link);
	return undo;
}

/* NULL if there is no room for a new one. */
static struct undo *undo_for(struct task *task, struct sem_set *set)
{
	struct undo_list *list = undo_list_of(task);

	list_for_each(undo, &set->undos, struct undo, set_link) {
		if (undo->list == list)
			return undo;
	}
	return sem_undo_new(list, set);
}

static void undo_free(struct undo *undo)
{
	list_remove(&undo->list_link);
	list_remove(&undo->set_link);
	ipc_refund(undo_size(undo->set));
	free(undo);
}

void sem_clear_undos(struct sem_set *set, int first, int count)
{
	list_for_each(undo, &set->undos, struct undo, set_link)
		memset(&undo->adjustments[first], 0, (size_t)count * sizeof(int16_t));
}

void sem_free_undos(struct sem_set *set)
{
	list_for_each(undo, &set->undos, struct undo, set_link)
		undo_free(undo);
}

static void undo_apply(const struct undo *undo, pid_t pid)
{
	struct sem_set *set = undo->set;

	for (int i = 0; i < set->count; i++) {
		int value = MAX(set->semaphores[i].value + undo->adjustments[i], 0);

		if (undo->adjustments[i] != 0)
			set->semaphores[i] = (struct semaphore){ MIN(value, SEM_MAX_VALUE), pid };
	}
	set->otime = time(NULL);
	sem_run_sleepers(set);
}

void sem_inherit(struct task *child, struct task *parent, uint64_t clone_flags)
{
	if (!(clone_flags & CLONE_SYSVSEM))
		return;
	child->ipc.undo = undo_list_of(parent);
	child->ipc.undo->refs++;
}

void sem_put_undo_list(struct undo_list *list, pid_t pid)
{
	if (!list || --list->refs > 0)
		return;
	list_for_each(undo, &list->undos, struct undo, list_link) {
		undo_apply(undo, pid);
		undo_free(undo);
	}
	free(list);
}

void sem_leave(struct task *task)
{
	sem_put_undo_list(take_ptr(&task->ipc.undo), ipc_pid(task));
}

/* 0, -ERANGE, or -EAGAIN if the operation has to wait. */
static int check_operation(const struct sem_set *set, const struct undo *undo,
			   const struct sembuf *operation)
{
	int value = set->semaphores[operation->sem_num].value + operation->sem_op;

	if (operation->sem_op == 0 ? value != 0 : value < 0)
		return -EAGAIN;
	if (value > SEM_MAX_VALUE)
		return -ERANGE;
	if (!undo || !(operation->sem_flg & SEM_UNDO))
		return 0;

	int adjustment = undo->adjustments[operation->sem_num] - operation->sem_op;
	return adjustment < INT16_MIN || adjustment > INT16_MAX ? -ERANGE : 0;
}

/* A `direction` of -1 takes the operation back. */
static void apply(struct sem_set *set, struct undo *undo, const struct sembuf *operation,
		  int direction)
{
	int number = operation->sem_num, change = direction * operation->sem_op;

	set->semaphores[number].value += change;
	if (undo && operation->sem_flg & SEM_UNDO)
		undo->adjustments[number] = (int16_t)(undo->adjustments[number] - change);
}

/* Makes all of the operations or none. Returns the call's result, or -ESLEEP. */
static int attempt(struct sem_set *set, struct request *request)
{
	const struct sembuf *operations = request->operations;

	for (size_t done = 0; done < request->count; done++) {
		const struct sembuf *next = &operations[done];
		int err = check_operation(set, request->undo, next);

		if (err == 0) {
			apply(set, request->undo, next, 1);
			continue;
		}
		while (done-- > 0)
			apply(set, request->undo, &operations[done], -1);
		request->blocked = next;
		request->blocking_value = set->semaphores[next->sem_num].value;
		return err == -EAGAIN && !(next->sem_flg & IPC_NOWAIT) ? -ESLEEP : err;
	}
	for (size_t i = 0; i < request->count; i++)
		set->semaphores[operations[i].sem_num].last_user = request->pid;
	set->otime = time(NULL);
	return 0;
}

static bool only_reads(const struct request *request)
{
	for (size_t i = 0; i < request->count; i++) {
		if (request->operations[i].sem_op != 0)
			return false;
	}
	return true;
}

/* Tries the sleepers that only read, or else all until one succeeds. Tells whether one did. */
static bool run_pass(struct sem_set *set, bool readers)
{
	list_for_each(request, &set->object.sleepers, struct request, sleeper.link) {
		if (set->semaphores[request->blocked->sem_num].value == request->blocking_value ||
		    (readers && !only_reads(request)))
			continue;

		int result = attempt(set, request);
		if (result != -ESLEEP)
			ipc_wake(&request->sleeper, result);
		if (result == 0 && !readers)
			return true;
	}
	return false;
}

void sem_run_sleepers(struct sem_set *set)
{
	/* Those that wait for zero must see each value before the next call changes it. */
	do
		run_pass(set, true);
	while (run_pass(set, false));
}

int sem_count_sleepers(const struct sem_set *set, int number, bool for_zero)
{
	int count = 0;

	list_for_each(request, &set->object.sleepers, struct request, sleeper.link) {
		count += request->blocked->sem_num == number &&
			 (request->blocked->sem_op == 0) == for_zero;
	}
	return count;
}

static void drop_request(void *state)
{
	struct request *request = state;

	list_remove(&request->sleeper.link);
	free(request);
}

/* The request lasts as long as the call. */
static int read_request(struct task *task, guest_addr from, unsigned int count,
			struct request **out)
{
	if (count > SEM_MAX_OPERATIONS)
		return -E2BIG;
	if (count == 0)
		return -EINVAL;

	struct request *request = xcalloc(1, sizeof(*request) + count * sizeof(struct sembuf));
	request->pid = ipc_pid(task);
	request->count = count;
	waiter_keep(task->actor.waiter, request, drop_request);
	*out = request;
	return task_read(task, from, request->operations, count * sizeof(struct sembuf));
}

static int admit(struct task *task, struct sem_set *set, struct request *request)
{
	bool undoable = false;

	for (size_t i = 0; i < request->count; i++) {
		if (request->operations[i].sem_num >= set->count)
			return -EFBIG;
		undoable |= (request->operations[i].sem_flg & SEM_UNDO) != 0;
	}
	int err = ipc_permission(&set->object, task, only_reads(request) ? IPC_READ : IPC_WRITE);
	if (err < 0 || !undoable)
		return err;
	request->undo = undo_for(task, set);
	return request->undo ? 0 : -ENOMEM;
}

static int set_deadline(struct task *task, guest_addr from)
{
	struct waiter *waiter = task->actor.waiter;
	struct timespec timeout;

	if (task_read(task, from, &timeout, sizeof(timeout)) < 0)
		return -EFAULT;
	if (timeout.tv_sec < 0 || timeout.tv_nsec < 0 || timeout.tv_nsec >= NS_PER_SEC)
		return -EINVAL;
	/* A call that an ignored signal restarted has one already. */
	if (!waiter->deadline)
		waiter->deadline = monotonic_ns() + timeout.tv_nsec +
				   MIN(timeout.tv_sec, MAX_TIMEOUT_SECONDS) * NS_PER_SEC;
	return 0;
}

static long operate(struct task *task, const struct syscall *call, guest_addr timeout)
{
	const struct waiter *waiter = task->actor.waiter;
	struct request *request = waiter->state;
	struct sem_set *set;

	/* It has slept, and only its deadline wakes it without a result. */
	if (waiter->drop_state == drop_request)
		return list_linked(&request->sleeper.link) ? -EAGAIN : request->sleeper.result;

	int err = read_request(task, call->arg[1], (unsigned int)call->arg[2], &request);
	if (err == 0 && timeout)
		err = set_deadline(task, timeout);
	if (err < 0)
		return err;
	err = sem_set_find(task, int_arg(call, 0), 0, &set);
	if (err == 0)
		err = admit(task, set, request);
	if (err < 0)
		return err;

	err = attempt(set, request);
	if (err == 0)
		sem_run_sleepers(set);
	return err == -ESLEEP ? ipc_sleep(&set->object, &request->sleeper, task) : err;
}

long sys_semop(struct task *task, const struct syscall *call)
{
	return operate(task, call, 0);
}

long sys_semtimedop(struct task *task, const struct syscall *call)
{
	return operate(task, call, call->arg[3]);
}
