/* Semaphore sets: semget() and semctl(). */
#include "sentry/ipc/sem.h"

#include "sentry/handlers.h"
#include "sentry/sys/args.h"

#include <sys/sem.h>

#define MAX_SETS 32000
#define MAX_PER_SET 32000
#define MAX_SEMAPHORES 1024000

static int semaphore_count;

static int create(pid_t creator, key_t key, uint64_t count, struct ipc_object **out)
{
	if (count == 0 || count > MAX_PER_SET)
		return -EINVAL;
	if (count > (uint64_t)(MAX_SEMAPHORES - semaphore_count))
		return -ENOSPC;

	struct sem_set *set = xcalloc(1, sizeof(*set) + count * sizeof(struct semaphore));
	set->count = (int)count;
	semaphore_count += set->count;
	*out = &set->object;
	return 0;
}

static uint64_t size_of(const struct ipc_object *object)
{
	return (uint64_t)set_of(object)->count;
}

static struct ipc_object *slots[MAX_SETS];
struct ipc_table sem_table = {
	.slots = slots,
	.capacity = MAX_SETS,
	.create = create,
	.size = size_of,
};

long sys_semget(struct task *task, const struct syscall *call)
{
	int count = int_arg(call, 1);

	if (count < 0 || count > MAX_PER_SET)
		return -EINVAL;
	return ipc_get(&sem_table, task, int_arg(call, 0), (uint64_t)count, int_arg(call, 2));
}

int sem_set_find(const struct task *task, int id, int want, struct sem_set **out)
{
	struct ipc_object *object;
	int err = ipc_find(&sem_table, task, id, want, &object);

	if (err < 0)
		return err;
	*out = set_of(object);
	return 0;
}

static int remove_set(const struct task *task, int id)
{
	struct ipc_object *object;
	int err = ipc_find_owned(&sem_table, task, id, &object);

	if (err < 0)
		return err;
	struct sem_set *set = set_of(object);
	ipc_remove(&sem_table, object);
	sem_free_undos(set);
	semaphore_count -= set->count;
	free(set);
	return 0;
}

static int set_status(const struct task *task, int id, guest_addr from)
{
	struct ipc_object *object;
	struct semid_ds status;

	if (task_read(task, from, &status, sizeof(status)) < 0)
		return -EFAULT;
	int err = ipc_find_owned(&sem_table, task, id, &object);
	return err < 0 ? err : ipc_set(object, &status.sem_perm);
}

static int get_status(const struct task *task, int id, int command, guest_addr to)
{
	struct ipc_object *object;
	int want = command == SEM_STAT_ANY ? 0 : IPC_READ;
	int err = command == IPC_STAT ? ipc_find(&sem_table, task, id, want, &object)
				      : ipc_find_slot(&sem_table, task, id, want, &object);

	if (err < 0)
		return err;
	const struct semid_ds status = {
		.sem_perm = object->perm,
		.sem_otime = set_of(object)->otime,
		.sem_ctime = object->ctime,
		.sem_nsems = size_of(object),
	};
	err = task_write(task, to, &status, sizeof(status));
	return err < 0 || command == IPC_STAT ? err : object->id;
}

static int get_info(const struct task *task, int command, guest_addr to)
{
	const struct seminfo info = {
		.semmap = MAX_SEMAPHORES,
		.semmni = MAX_SETS,
		.semmns = MAX_SEMAPHORES,
		.semmnu = MAX_SEMAPHORES,
		.semmsl = MAX_PER_SET,
		.semopm = SEM_MAX_OPERATIONS,
		.semume = SEM_MAX_OPERATIONS,
		.semvmx = SEM_MAX_VALUE,
		.semusz = command == SEM_INFO ? sem_table.count : 0,
		.semaem = command == SEM_INFO ? semaphore_count : SEM_MAX_VALUE,
	};

	return ipc_write_info(&sem_table, task, to, &info, sizeof(info));
}

static int get_one(const struct task *task, int id, int number, int command)
{
	struct sem_set *set;
	int err = sem_set_find(task, id, IPC_READ, &set);

	if (err < 0)
		return err;
	if (number < 0 || number >= set->count)
		return -EINVAL;
	if (command == GETVAL)
		return set->semaphores[number].value;
	if (command == GETPID)
		return set->semaphores[number].last_user;
	return sem_count_sleepers(set, number, command == GETZCNT);
}

static int get_all(const struct task *task, int id, guest_addr to)
{
	struct sem_set *set;
	int err = sem_set_find(task, id, IPC_READ, &set);

	if (err < 0)
		return err;
	autofree uint16_t *values = xcalloc((size_t)set->count, sizeof(*values));
	for (int i = 0; i < set->count; i++)
		values[i] = (uint16_t)set->semaphores[i].value;
	return task_write(task, to, values, (size_t)set->count * sizeof(*values));
}

static void assign(const struct task *task, struct sem_set *set, int first, int count,
		   const uint16_t *values)
{
	for (int i = 0; i < count; i++)
		set->semaphores[first + i] = (struct semaphore){ values[i], ipc_pid(task) };
	set->object.ctime = time(NULL);
	sem_clear_undos(set, first, count);
	sem_run_sleepers(set);
}

static int set_one(const struct task *task, int id, int number, int value)
{
	struct sem_set *set;

	if (value < 0 || value > SEM_MAX_VALUE)
		return -ERANGE;
	int err = sem_set_find(task, id, 0, &set);
	if (err < 0)
		return err;
	if (number < 0 || number >= set->count)
		return -EINVAL;
	err = ipc_permission(&set->object, task, IPC_WRITE);
	if (err == 0)
		assign(task, set, number, 1, &(uint16_t){ (uint16_t)value });
	return err;
}

static int set_all(const struct task *task, int id, guest_addr from)
{
	struct sem_set *set;
	int err = sem_set_find(task, id, IPC_WRITE, &set);

	if (err < 0)
		return err;
	autofree uint16_t *values = xcalloc((size_t)set->count, sizeof(*values));
	if (task_read(task, from, values, (size_t)set->count * sizeof(*values)) < 0)
		return -EFAULT;
	for (int i = 0; i < set->count; i++) {
		if (values[i] > SEM_MAX_VALUE)
			return -ERANGE;
	}
	assign(task, set, 0, set->count, values);
	return 0;
}

long sys_semctl(struct task *task, const struct syscall *call)
{
	int id = int_arg(call, 0), number = int_arg(call, 1), command = int_arg(call, 2);

	if (id < 0)
		return -EINVAL;
	switch (command) {
	case GETVAL:
	case GETPID:
	case GETNCNT:
	case GETZCNT:
		return get_one(task, id, number, command);
	case GETALL:
		return get_all(task, id, call->arg[3]);
	case SETVAL:
		return set_one(task, id, number, int_arg(call, 3));
	case SETALL:
		return set_all(task, id, call->arg[3]);
	case IPC_STAT:
	case SEM_STAT:
	case SEM_STAT_ANY:
		return get_status(task, id, command, call->arg[3]);
	case IPC_SET:
		return set_status(task, id, call->arg[3]);
	case IPC_RMID:
		return remove_set(task, id);
	case IPC_INFO:
	case SEM_INFO:
		return get_info(task, command, call->arg[3]);
	default:
		return -EINVAL;
	}
}

void sem_print(struct buf *out)
{
	buf_printf(out, "       key      semid perms      nsems   uid   gid  cuid  cgid      otime"
			"      ctime\n");
	for (int i = 0; i < sem_table.end; i++) {
		if (!slots[i])
			continue;
		const struct sem_set *set = set_of(slots[i]);
		const struct ipc_perm *perm = &slots[i]->perm;

		buf_printf(out, "%10d %10d  %4o %10d %5u %5u %5u %5u %10ld %10ld\n", perm->__key,
			   slots[i]->id, perm->mode, set->count, perm->uid, perm->gid, perm->cuid,
			   perm->cgid, set->otime, slots[i]->ctime);
	}
}
