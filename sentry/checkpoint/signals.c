#include "platform/puppet.h"
#include "sentry/checkpoint/core.h"

#include <signal.h>
#include <sys/ptrace.h>

#define SIGNAL_COUNT 64

/* All of a siginfo that the kernel keeps. */
#define INFO_SIZE 48
#define INFOS_PER_PEEK 32

#define MAX_TRIES 8

struct kernel_sigaction {
	uint64_t handler, flags, restorer, mask;
};

static bool can_be_caught(int signal)
{
	return signal != SIGKILL && signal != SIGSTOP;
}

static guest_addr action_at(int signal)
{
	return puppet_data() + (size_t)(signal - 1) * sizeof(struct kernel_sigaction);
}

static int put_actions(struct buf *out, struct task *task)
{
	const size_t size = SIGNAL_COUNT * sizeof(struct kernel_sigaction);
	struct syscall calls[SIGNAL_COUNT];

	for (int signal = 1; signal <= SIGNAL_COUNT; signal++)
		calls[signal - 1] = SYSCALL(rt_sigaction, (uint64_t)signal, 0, action_at(signal),
					    sizeof(uint64_t));

	const int err = puppet_run_all(&task->tracee, calls, SIGNAL_COUNT);
	return err < 0 ? err : task_read(task, puppet_data(), buf_extend(out, size), size);
}

/* Ignoring each signal first discards those that the restore itself has caused. */
static int load_actions(struct reader *in, struct task *task)
{
	struct kernel_sigaction actions[SIGNAL_COUNT + 1] = { [SIGNAL_COUNT].handler =
								      (uint64_t)SIG_IGN };
	struct syscall calls[2 * SIGNAL_COUNT];
	size_t count = 0;

	reader_copy(in, actions, SIGNAL_COUNT * sizeof(*actions));
	for (int signal = 1; signal <= SIGNAL_COUNT; signal++) {
		if (!can_be_caught(signal))
			continue;
		calls[count++] = SYSCALL(rt_sigaction, (uint64_t)signal,
					 action_at(SIGNAL_COUNT + 1), 0, sizeof(uint64_t));
		calls[count++] = SYSCALL(rt_sigaction, (uint64_t)signal, action_at(signal), 0,
					 sizeof(uint64_t));
	}

	const int err = task_write(task, puppet_data(), actions, sizeof(actions));
	return err < 0 ? err : puppet_run_all(&task->tracee, calls, count);
}

/* `target` is the thread, or 0 for the queue that all share. */
static int put_queue(struct buf *out, pid_t tid, pid_t target)
{
	struct __ptrace_peeksiginfo_args window = {
		.flags = target ? 0 : PTRACE_PEEKSIGINFO_SHARED,
		.nr = INFOS_PER_PEEK,
	};
	siginfo_t infos[INFOS_PER_PEEK];
	long count;

	while ((count = check_long(ptrace(PTRACE_PEEKSIGINFO, tid, &window, infos))) > 0) {
		for (siginfo_t *info = infos; info < infos + count; info++) {
			pids_siginfo_to_guest(info);
			buf_put_u32(out, (uint32_t)target);
			buf_append(out, info, INFO_SIZE);
		}
		window.off += (uint64_t)count;
		if (out->length > PART_MAX_SIZE)
			return -EFBIG;
	}
	return (int)count;
}

static int put_pending(struct buf *out, const struct task *leader)
{
	autobuf struct buf queues = { 0 };
	int err = put_queue(&queues, leader->tracee.tid, 0);

	list_for_each(task, &leader->process->tasks, struct task, sibling) {
		if (err == 0)
			err = put_queue(&queues, task->tracee.tid, pid_to_guest(task->tracee.tid));
	}
	buf_put_u32(out, (uint32_t)(queues.length / (sizeof(uint32_t) + INFO_SIZE)));
	buf_append(out, queues.data, queues.length);
	return err;
}

/* Only a thread itself may queue a signal that seems to come from another process. */
static long load_one_pending(struct reader *in, struct task *leader)
{
	const uint32_t target = reader_u32(in);
	const uint64_t pid = (uint64_t)leader->process->pid;
	struct task *task = target ? task_find(pid_to_host((pid_t)target)) : leader;
	siginfo_t info = { 0 };

	reader_copy(in, &info, INFO_SIZE);
	if (in->failed || !task || task->process != leader->process || info.si_signo == SIGKILL)
		return -EBADMSG;
	pids_siginfo_to_host(&info);

	const uint64_t signal = (uint64_t)info.si_signo;
	const int err = task_write(task, puppet_data(), &info, sizeof(info));
	if (err < 0)
		return err;
	return puppet_call(&task->tracee,
			   target ? SYSCALL(rt_tgsigqueueinfo, pid, (uint64_t)task->tracee.tid,
					    signal, puppet_data())
				  : SYSCALL(rt_sigqueueinfo, pid, signal, puppet_data()));
}

/* A timer that fires meanwhile could be saved both as armed and as pending, or as neither. */
static int put_timers_and_pending(struct buf *out, struct task *task)
{
	const size_t start = out->length;
	int err = 0;

	for (int i = 0; err == 0 && i < MAX_TRIES; i++) {
		autobuf struct buf again = { 0 };
		size_t before = 0, after = 0;

		buf_truncate(out, start);
		err = timers_put(out, task, &before);
		if (err == 0)
			err = put_pending(out, task);
		if (err == 0 && before)
			err = timers_put(&again, task, &after);
		if (before == after)
			break;
	}
	return err;
}

static bool is_stopped(const struct process *process)
{
	list_for_each(task, &process->tasks, struct task, sibling) {
		if (task->tracee.group_stopped || task->tracee.freeze.sigstop_deferred)
			return true;
	}
	return false;
}

int signals_put(struct buf *out, struct task *task)
{
	int err = put_actions(out, task);

	if (err == 0)
		err = put_timers_and_pending(out, task);
	buf_put_u32(out, is_stopped(task->process));
	return err;
}

int signals_load(struct reader *in, struct task *task)
{
	long err = load_actions(in, task);

	if (err == 0)
		err = timers_load(in, task);
	for (uint32_t count = reader_u32(in); err == 0 && count > 0; count--)
		err = load_one_pending(in, task);
	/* Each, so that none runs before it stops. */
	if (reader_u32(in)) {
		list_for_each(thread, &task->process->tasks, struct task, sibling)
			thread->tracee.freeze.sigstop_deferred = true;
	}
	return (int)err;
}
