/* The few calls about memory that do not simply pass. */
#include "platform/x86_64/stub_abi.h"
#include "sentry/handlers.h"
#include "sentry/sys/args.h"

/* Bounds the work of one process_vm_readv() or process_vm_writev(). */
#define MAX_TRANSFER (64 << 20)

long sys_mremap(struct task *task, const struct syscall *call)
{
	if (call->arg[0] < STUB_END)
		return -EFAULT;
	return call->arg[4] < STUB_END ? -EPERM : trap_continue(&task->tracee, TRAP_PROMPT);
}

long sys_madvise(struct task *task, const struct syscall *call)
{
	/* Programs ask about no pages at address 0, to learn whether some advice is known. */
	return call->arg[1] == 0 ? trap_continue(&task->tracee, TRAP_PROMPT) : -ENOMEM;
}

/* A place in a task's scattered memory. */
struct cursor {
	pid_t tid;
	struct guest_iovec parts[IOV_MAX];
	size_t index, count;
};

static int cursor_read(struct cursor *cursor, const struct task *caller, const uint64_t *args)
{
	cursor->count = args[1];
	if (cursor->count > IOV_MAX)
		return -EINVAL;
	if (task_read(caller, args[0], cursor->parts, cursor->count * sizeof(cursor->parts[0])) < 0)
		return -EFAULT;
	for (size_t i = 0; i < cursor->count; i++) {
		if (cursor->parts[i].length > SSIZE_MAX)
			return -EINVAL;
	}
	return 0;
}

/* How much can be moved at once: no further than the page's end, where a fault may follow. */
static size_t cursor_span(struct cursor *cursor)
{
	while (cursor->index < cursor->count && cursor->parts[cursor->index].length == 0)
		cursor->index++;
	if (cursor->index == cursor->count)
		return 0;

	const struct guest_iovec *part = &cursor->parts[cursor->index];
	return MIN(part->length, GUEST_PAGE_SIZE - part->base % GUEST_PAGE_SIZE);
}

static guest_addr cursor_take(struct cursor *cursor, size_t size)
{
	struct guest_iovec *part = &cursor->parts[cursor->index];

	part->base += size;
	part->length -= size;
	return part->base - size;
}

static long transfer(struct cursor *from, struct cursor *to)
{
	char page[GUEST_PAGE_SIZE];
	size_t done = 0;

	while (done < MAX_TRANSFER) {
		size_t source = cursor_span(from), target = cursor_span(to),
		       size = MIN(source, target);

		if (size == 0)
			break;
		if (guest_read(from->tid, cursor_take(from, size), page, size) < 0 ||
		    guest_write(to->tid, cursor_take(to, size), page, size) < 0)
			return done ? (long)done : -EFAULT;
		done += size;
	}
	return (long)done;
}

/*
 * Done here rather than continued: by the time the host ran the call, the target could have ended
 * and its id have gone to a process outside.
 */
static long access_other(struct task *task, const struct syscall *call, bool writing)
{
	const struct task *target = task_find(pid_to_host(int_arg(call, 0)));
	struct cursor own = { .tid = task->tracee.tid }, other = { 0 };
	int err = call->arg[5] ? -EINVAL : cursor_read(&own, task, &call->arg[1]);

	if (err == 0)
		err = cursor_read(&other, task, &call->arg[3]);
	if (err < 0)
		return err;
	if (!target)
		return -ESRCH;
	if (!task_may_inspect(task, target))
		return -EPERM;
	other.tid = target->tracee.tid;
	return writing ? transfer(&own, &other) : transfer(&other, &own);
}

long sys_process_vm_readv(struct task *task, const struct syscall *call)
{
	return access_other(task, call, false);
}

long sys_process_vm_writev(struct task *task, const struct syscall *call)
{
	return access_other(task, call, true);
}
