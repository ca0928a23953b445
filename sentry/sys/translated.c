/* Calls that a fresh sandbox leaves to the host, but that show or take an id. */
#include "platform/procfs.h"
#include "sentry/handlers.h"
#include "sentry/sys/args.h"
#include "sentry/sys/clock.h"
#include "sentry/translate.h"

#include <asm/ioctls.h>

long translate_getpid(struct task *task, const struct syscall *call)
{
	return pid_to_guest(task->process->pid);
}

long translate_gettid(struct task *task, const struct syscall *call)
{
	return pid_to_guest(task->tracee.tid);
}

static long id_returned(struct tracee *tracee, long result)
{
	return result > 0 ? pid_to_guest((pid_t)result) : result;
}

long translate_getppid(struct task *task, const struct syscall *call)
{
	struct process_stat stat;

	/* The slow way, if the sentry is out of descriptors: the call cannot fail. */
	if (procfs_process_stat(task->tracee.tid, &stat) < 0)
		return trap_substitute(&task->tracee, *call, TRAP_PROMPT, id_returned);
	return pid_to_guest(stat.parent);
}

static long ask_about(const struct task *task, pid_t guest, pid_t (*ask)(pid_t host))
{
	if (guest < 0 || !guest_id_exists(guest))
		return -ESRCH;
	return pid_to_guest(check(ask(guest ? pid_to_host(guest) : task->tracee.tid)));
}

long translate_getpgrp(struct task *task, const struct syscall *call)
{
	return ask_about(task, 0, getpgid);
}

long translate_getpgid(struct task *task, const struct syscall *call)
{
	return ask_about(task, int_arg(call, 0), getpgid);
}

long translate_getsid(struct task *task, const struct syscall *call)
{
	return ask_about(task, int_arg(call, 0), getsid);
}

/* For a call whose result is `host`. */
static long continue_to_return(struct task *task, pid_t host)
{
	if (pid_to_guest(host) == host)
		return trap_continue(&task->tracee, TRAP_PROMPT);
	return trap_substitute(&task->tracee, task->tracee.call, TRAP_PROMPT, id_returned);
}

long translate_setsid(struct task *task, const struct syscall *call)
{
	return continue_to_return(task, task->process->pid);
}

long translate_set_tid_address(struct task *task, const struct syscall *call)
{
	return continue_to_return(task, task->tracee.tid);
}

static bool show_sender(struct tracee *tracee, const struct syscall *call, long *result)
{
	siginfo_t info;

	if (call->nr != __NR_rt_sigtimedwait)
		return false;
	if (*result > 0 && task_read(task_of(tracee), call->arg[1], &info, sizeof(info)) == 0 &&
	    pids_siginfo_to_guest(&info))
		(void)task_write(task_of(tracee), call->arg[1], &info, sizeof(info));
	/* If the signal was an ignored one, the wait goes on without being served again. */
	return *result == -EINTR;
}

long translate_rt_sigtimedwait(struct task *task, const struct syscall *call)
{
	if (call->arg[1])
		follow_results(&task->tracee, show_sender);
	return call->arg[2] ? sys_rt_sigtimedwait(task, call)
			    : trap_continue(&task->tracee, TRAP_PROMPT);
}

/* Whatever the copy holds by then, the host takes only a thread of the caller's own process. */
long translate_timer_create(struct task *task, const struct syscall *call)
{
	struct syscall host = *call;
	struct sigevent event;
	int err = clock_translate(&host);

	if (err == 0 && call->arg[1] && task_read(task, call->arg[1], &event, sizeof(event)) == 0 &&
	    event.sigev_notify == SIGEV_THREAD_ID) {
		event._sigev_un._tid = pid_to_host(event._sigev_un._tid);
		err = trap_scratch_copy(&task->tracee, &event, sizeof(event), &host.arg[1]);
	}
	return err < 0 ? err : trap_continue_as(&task->tracee, host, TRAP_PROMPT);
}

static long id_written(struct tracee *tracee, long result)
{
	if (result == 0)
		translate_word(task_of(tracee), tracee->call.arg[2]);
	return result;
}

/* Likewise, the host takes only a group of the caller's own session. */
static long set_foreground(struct task *task, struct syscall call)
{
	pid_t group;
	int err = 0;

	if (task_read(task, call.arg[2], &group, sizeof(group)) == 0) {
		group = pid_to_host(group);
		err = trap_scratch_copy(&task->tracee, &group, sizeof(group), &call.arg[2]);
	}
	return err < 0 ? err : trap_continue_as(&task->tracee, call, TRAP_MAY_BLOCK);
}

long translate_ioctl(struct task *task, const struct syscall *call)
{
	switch (int_arg(call, 1)) {
	case TIOCGPGRP:
	case TIOCGSID:
		return trap_substitute(&task->tracee, *call, TRAP_PROMPT, id_written);
	case TIOCSPGRP:
		return set_foreground(task, *call);
	default:
		return sys_ioctl(task, call);
	}
}
