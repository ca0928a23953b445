/* The ptrace call: attaching, resuming and detaching. */
#include "platform/procfs.h"
#include "sentry/handlers.h"
#include "sentry/ptrace/state.h"
#include "sentry/sys/args.h"

#include <signal.h>
#include <sys/ptrace.h>

#define SUPPORTED_OPTIONS                                                                         \
	(PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | \
	 PTRACE_O_TRACEEXEC | PTRACE_O_TRACEVFORKDONE | PTRACE_O_TRACEEXIT | PTRACE_O_EXITKILL)

static int check_options(uint64_t options)
{
	if (options & ~(uint64_t)(SUPPORTED_OPTIONS | PTRACE_O_SUSPEND_SECCOMP))
		return -EINVAL;
	return options & PTRACE_O_SUSPEND_SECCOMP ? -EPERM : 0;
}

/* NULL if the parent is the sentry. */
static struct task *parent_thread(const struct task *task)
{
	struct task *creator = task_find(task->parent_tid);
	struct process_stat stat;

	if (procfs_process_stat(task->tracee.tid, &stat) < 0)
		return NULL;
	return creator && creator->process->pid == stat.parent ? creator : task_find(stat.parent);
}

static int trace_me(struct task *task)
{
	struct task *parent = parent_thread(task);

	return parent ? trace_attach(parent, task, false, 0) : -EPERM;
}

static int attach(struct task *tracer, struct task *task)
{
	int err = trace_attach(tracer, task, false, 0);

	if (err == 0)
		follow_send_signal(&task->tracee, SIGSTOP);
	return err;
}

static int seize(struct task *tracer, struct task *task, guest_addr address, uint64_t options)
{
	if (address || options & ~(uint64_t)PTRACE_O_MASK)
		return -EIO;

	int err = check_options(options);
	return err < 0 ? err : trace_attach(tracer, task, true, (unsigned int)options);
}

static int set_options(struct trace *trace, uint64_t options)
{
	int err = check_options(options);

	if (err == 0)
		trace_set_options(trace, (unsigned int)options);
	return err;
}

static int resume(struct trace *trace, enum follow_mode mode, uint64_t signal)
{
	if (signal >= NSIG)
		return -EIO;
	trace->unreported = false;
	if (mode == FOLLOW_NONE)
		trace_end(trace, (int)signal);
	else
		follow_release(&trace->task->tracee, mode, (int)signal);
	return 0;
}

static int listen_to(struct trace *trace)
{
	struct tracee *tracee = &trace->task->tracee;
	enum stop_kind kind = tracee->follow.stop.kind;

	if (!trace->seized || (kind != STOP_GROUP && kind != STOP_TRAP))
		return -EIO;
	trace->unreported = false;
	follow_listen(tracee);
	return 0;
}

static long serve_held(struct trace *trace, uint64_t request, guest_addr address, uint64_t data)
{
	switch (request) {
	case PTRACE_CONT:
		return resume(trace, FOLLOW_SIGNALS, data);
	case PTRACE_SYSCALL:
		return resume(trace, FOLLOW_CALLS, data);
	case PTRACE_SINGLESTEP:
		return resume(trace, FOLLOW_STEPS, data);
	case PTRACE_DETACH:
		return resume(trace, FOLLOW_NONE, data);
	case PTRACE_LISTEN:
		return listen_to(trace);
	case PTRACE_SETOPTIONS:
		return set_options(trace, data);
	default:
		return trace_access(trace, request, address, data);
	}
}

static long serve_traced(struct trace *trace, uint64_t request, guest_addr address, uint64_t data)
{
	struct tracee *tracee = &trace->task->tracee;

	switch (request) {
	case PTRACE_KILL:
		follow_send_signal(tracee, SIGKILL);
		return 0;
	case PTRACE_INTERRUPT:
		if (!trace->seized)
			return -EIO;
		follow_interrupt(tracee);
		return 0;
	default:
		return tracee->follow.held ? serve_held(trace, request, address, data) : -ESRCH;
	}
}

long sys_ptrace(struct task *task, const struct syscall *call)
{
	uint64_t request = call->arg[0], address = call->arg[2], data = call->arg[3];
	pid_t tid = pid_to_host(int_arg(call, 1));
	struct task *target = task_find(tid);

	if (request == PTRACE_TRACEME)
		return trace_me(task);
	if (request == PTRACE_ATTACH || request == PTRACE_SEIZE) {
		if (!target)
			return process_find(tid) ? -EPERM : -ESRCH;
		return request == PTRACE_ATTACH ? attach(task, target)
						: seize(task, target, address, data);
	}
	if (!target || !target->trace || target->trace->tracer != task)
		return -ESRCH;
	return serve_traced(target->trace, request, address, data);
}
