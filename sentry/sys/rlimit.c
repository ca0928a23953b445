/* Resource limits. All are the host's but RLIMIT_CORE, which must stay as it is there. */
#include "sentry/handlers.h"
#include "sentry/sys/args.h"
#include "sentry/translate.h"

static long core_limit(struct task *task, struct process *process, guest_addr from, guest_addr to)
{
	struct rlimit old = process->core_limit, wanted = old;
	int err = trap_commit(&task->tracee);

	if (err == 0 && from)
		err = task_read(task, from, &wanted, sizeof(wanted));
	if (err < 0)
		return err;
	if (wanted.rlim_cur > wanted.rlim_max)
		return -EINVAL;
	if (wanted.rlim_max > old.rlim_max && !cred_capable(task->actor.cred, CAP_SYS_RESOURCE))
		return -EPERM;
	process->core_limit = wanted;
	return to ? task_write(task, to, &old, sizeof(old)) : 0;
}

long sys_getrlimit(struct task *task, const struct syscall *call)
{
	if (int_arg(call, 0) != RLIMIT_CORE)
		return trap_continue(&task->tracee, TRAP_PROMPT);
	return call->arg[1] ? core_limit(task, task->process, 0, call->arg[1]) : -EFAULT;
}

long sys_setrlimit(struct task *task, const struct syscall *call)
{
	if (int_arg(call, 0) != RLIMIT_CORE)
		return trap_continue(&task->tracee, TRAP_PROMPT);
	return call->arg[1] ? core_limit(task, task->process, call->arg[1], 0) : -EFAULT;
}

long sys_prlimit64(struct task *task, const struct syscall *call)
{
	const struct task *target = task_by_guest_id(task, int_arg(call, 0));

	if (!target)
		return -ESRCH;
	if (target->actor.cred->uid.real != task->actor.cred->uid.real &&
	    !cred_capable(task->actor.cred, CAP_SYS_RESOURCE))
		return -EPERM;
	if (int_arg(call, 1) != RLIMIT_CORE)
		return translate_continue(task, 0);
	return core_limit(task, target->process, call->arg[2], call->arg[3]);
}
