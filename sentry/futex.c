/*
 * The sentry has no atomic access to guest memory, but FUTEX_WAKE_OP gives the guest's thread two
 * operations that suffice: to set FUTEX_WAITERS, and to clear the word. While that bit is set,
 * nobody locks or unlocks without a syscall, so the sentry may write a word that has no owner.
 */
#include "sentry/futex.h"

#include "sentry/handlers.h"
#include "sentry/sys/args.h"
#include "sentry/sys/clock.h"

#include <linux/futex.h>

/* No lock holds -1, so these wake nobody by their comparison. */
#define OPERATION(op, operand) ((uint32_t)(op) << 28 | (operand) << 12 | 0xfff)
#define SET_WAITERS OPERATION(FUTEX_OP_OR | FUTEX_OP_OPARG_SHIFT, 31)
#define CLEAR OPERATION(FUTEX_OP_SET, 0)

/* In a robust list's pointers. */
#define PI_BIT 1ULL

/* Every id fits in so many bytes of the word, which leaves out the one that waiters change. */
#define OWNER_BYTES 3
_Static_assert(GUEST_PID_LIMIT <= 1 << 8 * OWNER_BYTES, "an id must fit");

struct guest_robust_head {
	guest_addr first;
	uint64_t word_offset;
	guest_addr pending;
};

/* All who wait for a PI lock. An owner that has died cannot wake them. */
static struct waitq lockers;

static pid_t owner_of(uint32_t word)
{
	return (pid_t)(word & FUTEX_TID_MASK);
}

static int command_of(const struct syscall *call)
{
	return int_arg(call, 1) & FUTEX_CMD_MASK;
}

static trap_step try_to_take;

static long contend(struct tracee *tracee)
{
	return trap_substitute(
		tracee,
		SYSCALL(futex, 0, FUTEX_WAKE_OP_PRIVATE, 0, 0, tracee->call.arg[0], SET_WAITERS),
		TRAP_PROMPT, try_to_take);
}

static long waited(struct tracee *tracee, long result)
{
	if (result == 0 || result == -EAGAIN)
		return contend(tracee);
	/* No signal makes this call fail. */
	return result <= -ERESTARTSYS ? trap_repeat(tracee) : result;
}

static long await_release(struct task *task, uint32_t word)
{
	const struct syscall *call = &task->tracee.call;
	const bool realtime =
		command_of(call) == FUTEX_LOCK_PI || call->arg[1] & FUTEX_CLOCK_REALTIME;
	struct syscall wait = SYSCALL(futex, call->arg[0],
				      FUTEX_WAIT_BITSET | (call->arg[1] & FUTEX_PRIVATE_FLAG) |
					      (realtime ? FUTEX_CLOCK_REALTIME : 0),
				      word, call->arg[3], 0, FUTEX_BITSET_MATCH_ANY);
	const int err = realtime ? 0 : clock_shift_deadline(task, &wait, 3, CLOCK_MONOTONIC);

	return err < 0 ? err : trap_substitute_until(&task->tracee, wait, &lockers, waited);
}

/* FUTEX_WAITERS stays in the word, since the host does not tell whether anyone else waits. */
static long try_to_take(struct tracee *tracee, long result)
{
	struct task *task = task_of(tracee);
	const guest_addr at = tracee->call.arg[0];
	const pid_t self = pid_to_guest(tracee->tid);
	uint32_t word = 0;

	if (result >= 0)
		result = task_read(task, at, &word, sizeof(word));
	if (result < 0)
		return result;
	if (!(word & FUTEX_WAITERS))
		return contend(tracee);
	if (!owner_of(word)) {
		word |= (uint32_t)self;
		return task_write(task, at, &word, sizeof(word));
	}
	if (owner_of(word) == self)
		return -EDEADLK;
	if (!task_find(pid_to_host(owner_of(word))))
		return -ESRCH;
	return command_of(&tracee->call) == FUTEX_TRYLOCK_PI ? -EAGAIN : await_release(task, word);
}

static long released(struct tracee *tracee, long result)
{
	return MIN(result, 0);
}

static long unlock(struct task *task, const struct syscall *call)
{
	const guest_addr at = call->arg[0];
	const uint64_t operation = FUTEX_WAKE_OP | (call->arg[1] & FUTEX_PRIVATE_FLAG);
	uint32_t word;

	if (task_read(task, at, &word, sizeof(word)) < 0)
		return -EFAULT;
	if (owner_of(word) != pid_to_guest(task->tracee.tid))
		return -EPERM;
	return trap_substitute(&task->tracee, SYSCALL(futex, at, operation, 1, 0, at, CLEAR),
			       TRAP_PROMPT, released);
}

long translate_futex(struct task *task, const struct syscall *call)
{
	if (call->arg[1] & FUTEX_CLOCK_REALTIME && command_of(call) != FUTEX_LOCK_PI2)
		return -ENOSYS;
	switch (command_of(call)) {
	case FUTEX_LOCK_PI:
	case FUTEX_LOCK_PI2:
	case FUTEX_TRYLOCK_PI:
		return contend(&task->tracee);
	case FUTEX_UNLOCK_PI:
		return unlock(task, call);
	default:
		return -ENOSYS;
	}
}

/* The lock of an entry in a robust list. */
static guest_addr word_of(const struct guest_robust_head *head, guest_addr entry)
{
	return (entry & ~PI_BIT) + head->word_offset;
}

/* Returns whether the host would take the lock for the thread's, though it is another's. */
static bool abandon(const struct task *task, const struct guest_robust_head *head, guest_addr entry)
{
	const uint32_t orphaned = FUTEX_OWNER_DIED | FUTEX_WAITERS;
	const pid_t host = task->tracee.tid;
	const guest_addr at = word_of(head, entry);
	uint32_t word;

	if (task_read(task, at, &word, sizeof(word)) < 0)
		return false;
	if (owner_of(word) != pid_to_guest(host))
		return owner_of(word) == host;
	if (entry & PI_BIT)
		(void)task_write(task, at, &orphaned, sizeof(orphaned));
	else if (owner_of(word) != host)
		/* The host then marks the lock, and wakes a waiter. */
		(void)task_write(task, at, &host, OWNER_BYTES);
	return false;
}

static void abandon_list(const struct task *task, guest_addr list)
{
	const guest_addr none = 0;
	struct guest_robust_head head;

	if (task_read(task, list, &head, sizeof(head)) < 0)
		return;

	guest_addr entry = head.first;
	for (int i = 0; i < ROBUST_LIST_LIMIT && (entry & ~PI_BIT) != list; i++) {
		const guest_addr current = entry;
		/* First, since whoever takes the lock next links it into another list. */
		const int err = task_read(task, current & ~PI_BIT, &entry, sizeof(entry));

		if (current != head.pending)
			abandon(task, &head, current);
		if (err < 0)
			break;
	}
	if (head.pending && abandon(task, &head, head.pending))
		(void)task_write(task, list + offsetof(struct guest_robust_head, pending), &none,
				 sizeof(none));
}

void futex_leave(struct tracee *tracee)
{
	guest_addr list = 0;
	size_t size;

	if (syscall(__NR_get_robust_list, tracee->tid, &list, &size) == 0 && list)
		abandon_list(task_of(tracee), list);
	waitq_wake(&lockers);
}
