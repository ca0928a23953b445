/*
 * Sending signals. A checked call is continued wherever that reaches the same processes, so that
 * the receiver sees the true sender.
 */
#include "platform/denial.h"
#include "platform/procfs.h"
#include "sentry/handlers.h"
#include "sentry/sys/args.h"
#include "sentry/translate.h"

#include <signal.h>

/* `target` is NULL for a zombie. */
static bool may_signal(const struct task *task, const struct task *target, int signal)
{
	if (!target || task->process == target->process || cred_capable(task->actor.cred, CAP_KILL))
		return true;

	const struct ids *own = &task->actor.cred->uid, *other = &target->actor.cred->uid;
	if (own->real == other->real || own->real == other->saved ||
	    own->effective == other->real || own->effective == other->saved)
		return true;
	return signal == SIGCONT && getsid(task->process->pid) == getsid(target->process->pid);
}

/* To the guest, a process outside is one that has ended. Only the first is a denial. */
static long refuse_stranger(pid_t guest_tid, int signal)
{
	char id[16];
	struct stat st;

	format_into(id, sizeof(id), "%d", guest_tid);
	if (pid_to_host(guest_tid) == guest_tid && fstatat(procfs_fd(), id, &st, 0) == 0)
		deny((struct denial){ DENIAL_SIGNAL, id, "it is outside the sandbox",
				      .harmless = signal == 0 });
	return -ESRCH;
}

/* Its target is the argument at `index`, and the signal follows. Any before it is a process. */
static long signal_one(struct task *task, struct syscall call, int index)
{
	const pid_t guest_tid = int_arg(&call, index);
	const int signal = int_arg(&call, index + 1);
	const struct task *target = task_find(pid_to_host(guest_tid));

	if (guest_tid <= 0)
		return -ESRCH;
	if (!guest_id_exists(guest_tid))
		return refuse_stranger(guest_tid, signal);
	/* Nothing reaches a zombie, and its parent can free its id at any moment. */
	if (!target)
		return signal < 0 || signal >= NSIG ? -EINVAL : 0;
	if (!may_signal(task, target, signal))
		return -EPERM;
	for (int i = 0; i <= index; i++)
		call = translate_argument(call, i);
	return trap_continue_as(&task->tracee, call, TRAP_PROMPT);
}

/* With a `group` of 0, every process but the caller's. */
static bool is_addressed(const struct task *task, pid_t pid, pid_t group)
{
	return (group ? getpgid(pid) == group : pid != task->process->pid) && process_find(pid);
}

static long signal_many(struct task *task, pid_t group, int signal)
{
	size_t allowed = 0, refused = 0;

	list_for_each(process, process_list(), struct process, sibling) {
		if (!is_addressed(task, process->pid, group))
			continue;
		if (may_signal(task, process_any_task(process), signal))
			allowed++;
		else
			refused++;
	}
	if (!allowed)
		return refused ? -EPERM : -ESRCH;
	/* A group lies within one session, and guests share theirs with nobody. */
	if (group && !refused)
		return translate_continue(task, 0);

	list_for_each(process, process_list(), struct process, sibling) {
		const struct task *target = process_any_task(process);

		if (target && is_addressed(task, process->pid, group) &&
		    may_signal(task, target, signal) && kill(process->pid, signal) < 0)
			return last_error();
	}
	return 0;
}

long sys_kill(struct task *task, const struct syscall *call)
{
	pid_t pid = int_arg(call, 0);
	int signal = int_arg(call, 1);

	if (pid > 0 || pid == INT_MIN)
		return signal_one(task, *call, 0);
	if (pid == -1)
		return signal_many(task, 0, signal);

	pid_t group = pid ? pid_to_host(-pid) : getpgid(task->process->pid);
	return group > 0 ? signal_many(task, group, signal) : -ESRCH;
}

long sys_tkill(struct task *task, const struct syscall *call)
{
	return int_arg(call, 0) <= 0 ? -EINVAL : signal_one(task, *call, 0);
}

/* The host checks that the thread is in the named process. */
long sys_tgkill(struct task *task, const struct syscall *call)
{
	if (int_arg(call, 0) <= 0 || int_arg(call, 1) <= 0)
		return -EINVAL;
	return signal_one(task, *call, 1);
}

long sys_rt_sigqueueinfo(struct task *task, const struct syscall *call)
{
	struct syscall queued = *call;
	const int err = translate_siginfo(task, &queued, 2);

	return err < 0 ? err : signal_one(task, queued, 0);
}

long sys_rt_tgsigqueueinfo(struct task *task, const struct syscall *call)
{
	struct syscall queued = *call;
	const int err = translate_siginfo(task, &queued, 3);

	return err < 0 ? err : sys_tgkill(task, &queued);
}

/* Every pidfd that a guest can get is a guest's, so only the virtual permission is checked. */
long sys_pidfd_send_signal(struct task *task, const struct syscall *call)
{
	pid_t pid = procfs_pid_of_fd(task->tracee.tid, int_arg(call, 0));
	struct syscall queued = *call;

	if (!may_signal(task, task_find(pid), int_arg(call, 1)))
		return -EPERM;

	const int err = translate_siginfo(task, &queued, 2);
	return err < 0 ? err : trap_continue_as(&task->tracee, queued, TRAP_PROMPT);
}
