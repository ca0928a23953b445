#include "sentry/proc_source.h"

#include "net/listing.h"
#include "platform/channel.h"
#include "sentry/limits.h"
#include "sentry/ptrace/trace.h"
#include "sentry/task.h"

static void describe_process(struct process *process, struct proc_task *out)
{
	*out = (struct proc_task){
		.pid = process->pid,
		.tid = process->pid,
		.cred = process->last_cred,
		.exe = process->exe,
		.settings = &process->proc_settings,
		.core_limit = process->core_limit,
		.dumpable = process->dumpable,
		.hidden_fd = channel_guest_fd(),
	};
}

static char stop_state(const struct tracee *tracee)
{
	if (tracee->follow.held || tracee->follow.listening)
		return 't';
	if (tracee->group_stopped)
		return 'T';
	return tracee->sleeping ? 'S' : 'R';
}

static int describe(pid_t tid, struct proc_task *out)
{
	struct task *task = task_find(tid);
	struct process *process = task ? task->process : process_find(tid);

	if (!process || (!task && !process->last_cred))
		return -ESRCH;
	/* Its affinity and its processor may be read next. */
	huddle_end();
	describe_process(process, out);
	if (!task)
		return 0;
	out->tid = tid;
	out->cred = task->actor.cred;
	out->actor = &task->actor;
	out->name = &task->proc_name;
	out->tracer = task->trace ? task->trace->tracer->tracee.tid : 0;
	out->stop_state = stop_state(&task->tracee);
	return 0;
}

static void list_processes(struct buf *pids)
{
	list_for_each(process, process_list(), struct process, sibling) {
		pid_t pid = process->pid;

		if (process_find(pid))
			buf_put_u32(pids, (uint32_t)pid);
	}
}

static void list_threads(pid_t pid, struct buf *tids)
{
	const struct process *process = process_find(pid);

	if (!process)
		return;
	if (list_empty(&process->tasks))
		buf_put_u32(tids, (uint32_t)pid);
	list_for_each(task, &process->tasks, struct task, sibling)
		buf_put_u32(tids, (uint32_t)task->tracee.tid);
}

/* A zombie has no memory or files left to protect. */
static bool may_inspect(const struct actor *actor, pid_t tid)
{
	const struct task *task = task_find(actor->tid), *target = task_find(tid);

	return task && (!target || task_may_inspect(task, target));
}

static void list_sockets(struct buf *out, int family, int type)
{
	listing_write(out, family, type, task_survey);
}

static void list_ipc(struct buf *out, const char *name)
{
	if (streq(name, "msg"))
		msg_print(out);
	else if (streq(name, "sem"))
		sem_print(out);
	else
		shm_print(out);
}

const struct proc_source sentry_proc_source = {
	.describe = describe,
	.list_processes = list_processes,
	.list_threads = list_threads,
	.may_inspect = may_inspect,
	.to_guest = pid_to_guest,
	.to_host = pid_to_host,
	.list_sockets = list_sockets,
	.list_ipc = list_ipc,
	.memory = limits_shown_memory,
};
