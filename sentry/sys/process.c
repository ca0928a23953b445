/*
 * Calls that name a process in a register. Once that is known to be the sandbox's own, the host
 * runs them.
 */
#include "sentry/handlers.h"
#include "sentry/sys/args.h"
#include "sentry/translate.h"

#include <linux/ioprio.h>

static long continue_if_known(struct task *task, int index)
{
	const pid_t pid = int_arg(&task->tracee.call, index);

	if (pid < 0)
		return -EINVAL;
	return guest_id_exists(pid) ? translate_continue(task, index) : -ESRCH;
}

#define NAMES_PROCESS(name)                                            \
	long sys_##name(struct task *task, const struct syscall *call) \
	{                                                              \
		return continue_if_known(task, 0);                     \
	}

NAMES_PROCESS(sched_getparam)
NAMES_PROCESS(sched_setparam)
NAMES_PROCESS(sched_getscheduler)
NAMES_PROCESS(sched_setscheduler)
NAMES_PROCESS(sched_getattr)
NAMES_PROCESS(sched_setattr)
NAMES_PROCESS(sched_rr_get_interval)

/* Opened here and checked afterwards, since a pidfd would keep a mistake about the id for good. */
long sys_pidfd_open(struct task *task, const struct syscall *call)
{
	pid_t pid = int_arg(call, 0);

	if (pid <= 0)
		return -EINVAL;
	if (!guest_id_exists(pid))
		return -ESRCH;

	autoclose int fd =
		(int)check_long(syscall(__NR_pidfd_open, pid_to_host(pid), call->arg[1]));
	if (!guest_id_exists(pid))
		return -ESRCH;
	return trap_install_fd(&task->tracee, take_fd(&fd), -1, O_CLOEXEC, NULL);
}

/* The host lets a process join only a group of its own session, which holds only guests. */
long sys_setpgid(struct task *task, const struct syscall *call)
{
	if (int_arg(call, 0) < 0)
		return -EINVAL;
	if (!guest_id_exists(int_arg(call, 0)))
		return -ESRCH;
	return trap_continue_as(&task->tracee, translate_argument(translate_argument(*call, 0), 1),
				TRAP_PROMPT);
}

/* These take a negative id for one that does not exist. */
#define ASKS_ABOUT_PROCESS(name)                                                   \
	long sys_##name(struct task *task, const struct syscall *call)             \
	{                                                                          \
		return int_arg(call, 0) < 0 ? -ESRCH : continue_if_known(task, 0); \
	}

ASKS_ABOUT_PROCESS(getpgid)
ASKS_ABOUT_PROCESS(getsid)
ASKS_ABOUT_PROCESS(get_robust_list)
ASKS_ABOUT_PROCESS(sched_getaffinity)

/* `first_kind` is the call's constant for a process. Those for a group and a user follow it. */
static long priority_call(struct task *task, const struct syscall *call, int first_kind, bool sets)
{
	int who = int_arg(call, 1);

	switch ((unsigned int)call->arg[0] - (unsigned int)first_kind) {
	case PRIO_PROCESS:
		return who < 0 ? -ESRCH : continue_if_known(task, 1);
	case PRIO_PGRP:
		if (who && !process_group_exists(pid_to_host(who)))
			return -ESRCH;
		return translate_continue(task, 1);
	case PRIO_USER:
		/* On the host that would be all of the caller's processes. */
		if (sets)
			return -EPERM;
		return trap_substitute(&task->tracee,
				       (struct syscall){ call->nr, { (uint64_t)first_kind } },
				       TRAP_PROMPT, NULL);
	default:
		return -EINVAL;
	}
}

long sys_getpriority(struct task *task, const struct syscall *call)
{
	return priority_call(task, call, PRIO_PROCESS, false);
}

long sys_setpriority(struct task *task, const struct syscall *call)
{
	return priority_call(task, call, PRIO_PROCESS, true);
}

long sys_ioprio_get(struct task *task, const struct syscall *call)
{
	return priority_call(task, call, IOPRIO_WHO_PROCESS, false);
}

long sys_ioprio_set(struct task *task, const struct syscall *call)
{
	return priority_call(task, call, IOPRIO_WHO_PROCESS, true);
}
