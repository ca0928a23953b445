/* The few calls about memory that do not simply pass. */
#include "platform/x86_64/stub_abi.h"
#include "sentry/handlers.h"
#include "sentry/sys/args.h"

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

/* A write respects the target's protections, so the stub is safe from it. */
static long access_other(struct task *task, const struct syscall *call)
{
	const struct task *target = task_find(pid_to_host(int_arg(call, 0)));

	if (!target)
		return -ESRCH;
	if (!task_may_inspect(task, target))
		return -EPERM;
	return trap_continue(&task->tracee, TRAP_PROMPT);
}

long sys_process_vm_readv(struct task *task, const struct syscall *call)
{
	return access_other(task, call);
}

long sys_process_vm_writev(struct task *task, const struct syscall *call)
{
	return access_other(task, call);
}
