/* Calls through which a guest would see, or take, more of the machine than its limits allow. */
#include "sentry/handlers.h"
#include "sentry/limits.h"
#include "sentry/sys/args.h"
#include "sentry/translate.h"

#include <sys/sysinfo.h>

long sys_sysinfo(struct task *task, const struct syscall *call)
{
	struct sysinfo info = { 0 };
	uint64_t total, used;

	if (sysinfo(&info) < 0)
		return last_error();
	info.procs = (unsigned short)MIN(task_total(), USHRT_MAX);
	if (limits_shown_memory(&total, &used)) {
		info.totalram = total / info.mem_unit;
		info.freeram = (total - used) / info.mem_unit;
		info.sharedram = info.bufferram = info.totalswap = info.freeswap = 0;
	}
	return task_write(task, call->arg[0], &info, sizeof(info));
}

long sys_sched_setaffinity(struct task *task, const struct syscall *call)
{
	const struct task *target = task_by_guest_id(task, int_arg(call, 0));
	const cpu_set_t *allowed = limits_cpus();
	cpu_set_t wanted = { 0 };

	if (!target)
		return -ESRCH;
	if (!allowed)
		return translate_continue(task, 0);
	if (task_read(task, call->arg[2], &wanted, MIN((uint32_t)call->arg[1], sizeof(wanted))) < 0)
		return -EFAULT;
	CPU_AND(&wanted, &wanted, allowed);
	return check(sched_setaffinity(target->tracee.tid, sizeof(wanted), &wanted));
}
