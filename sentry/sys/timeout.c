/* Waits that are served only so that their deadline is known: see trap_continue_until(). */
#include "sentry/handlers.h"
#include "sentry/sys/args.h"

/* Keeps the deadline within 64 bits of nanoseconds. */
#define MAX_TIMEOUT_SECONDS (100LL * 365 * 24 * 3600)

long sys_epoll_wait(struct task *task, const struct syscall *call)
{
	return trap_continue_until(&task->tracee, monotonic_ns() + int_arg(call, 3) * NS_PER_MS);
}

long sys_epoll_pwait(struct task *task, const struct syscall *call)
{
	return sys_epoll_wait(task, call);
}

static long continue_for(struct task *task, guest_addr from)
{
	struct timespec timeout;

	if (task_read(task, from, &timeout, sizeof(timeout)) < 0)
		return -EFAULT;
	if (timeout.tv_sec < 0 || timeout.tv_nsec < 0 || timeout.tv_nsec >= NS_PER_SEC)
		return -EINVAL;
	return trap_continue_until(&task->tracee,
				   monotonic_ns() + timeout.tv_nsec +
					   MIN(timeout.tv_sec, MAX_TIMEOUT_SECONDS) * NS_PER_SEC);
}

long sys_epoll_pwait2(struct task *task, const struct syscall *call)
{
	return continue_for(task, call->arg[3]);
}

long sys_rt_sigtimedwait(struct task *task, const struct syscall *call)
{
	return continue_for(task, call->arg[2]);
}
