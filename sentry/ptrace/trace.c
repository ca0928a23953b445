#include "sentry/ptrace/trace.h"

#include "platform/procfs.h"

#include <sched.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

/* A tracer that never waits could otherwise pile up exits without end. */
#define MAX_TRACES 16384

#define SYSCALL_STOP_BIT 0x80
#define MESSAGE_ENTRY 1
#define MESSAGE_RETURN 2

static size_t trace_count;

static int tie(struct task *tracer, struct task *task, bool seize, unsigned int options)
{
	struct process_stat stat;

	/* A first thread that has exited stays a task until the others have too. */
	if (procfs_process_stat(task->tracee.tid, &stat) < 0 || stat.state == 'Z')
		return -EPERM;
	if (trace_count == MAX_TRACES)
		return -ENOMEM;

	struct trace *trace = xcalloc(1, sizeof(*trace));
	trace->tracer = tracer;
	trace->task = task;
	trace->seized = seize;
	trace->parent_traces = stat.parent == tracer->process->pid;
	list_append(&tracer->process->traces, &trace->link);
	trace_count++;
	task->trace = trace;
	fast_path_review(task);
	follow_begin(&task->tracee);
	trace_set_options(trace, options);
	return 0;
}

/* The host would not end a wait for the sake of a tracee. Made again, it is the sentry's. */
static void recall_host_waits(const struct process *process)
{
	list_for_each(task, &process->tasks, struct task, sibling) {
		int last_served = task->tracee.call.nr;

		if (last_served == __NR_wait4 || last_served == __NR_waitid)
			tracee_interrupt(&task->tracee);
	}
}

int trace_attach(struct task *tracer, struct task *task, bool seize, unsigned int options)
{
	if (task->trace || task->process == tracer->process || !task_may_inspect(tracer, task))
		return -EPERM;

	int err = tie(tracer, task, seize, options);
	if (err == 0)
		recall_host_waits(tracer->process);
	return err;
}

void trace_set_options(struct trace *trace, unsigned int options)
{
	trace->options = options;
	follow_set_options(&trace->task->tracee, options);
}

void trace_end(struct trace *trace, int signal)
{
	if (trace->task) {
		trace->task->trace = NULL;
		follow_end(&trace->task->tracee, signal);
	}
	/* A wait may have nothing left to wait for. */
	waitq_wake(&trace->tracer->process->trace_waiters);
	list_remove(&trace->link);
	trace_count--;
	free(trace);
}

bool trace_is_of_child(const struct trace *trace)
{
	const struct task *task = trace->task;

	return task && trace->parent_traces && task->tracee.tid == task->process->pid;
}

void trace_describe(const struct trace *trace, siginfo_t *info)
{
	int status = trace->status;

	info->si_signo = SIGCHLD;
	info->si_pid = pid_to_guest(trace->tid);
	info->si_uid = trace->uid;
	if (WIFSTOPPED(status)) {
		info->si_code = CLD_TRAPPED;
		info->si_status = status >> 8;
	} else if (WIFEXITED(status)) {
		info->si_code = CLD_EXITED;
		info->si_status = WEXITSTATUS(status);
	} else {
		info->si_code = WCOREDUMP(status) ? CLD_DUMPED : CLD_KILLED;
		info->si_status = WTERMSIG(status);
	}
}

static void tell_tracer(struct trace *trace, int status)
{
	struct process *process = trace->tracer->process;
	siginfo_t info = { 0 };

	trace->status = status;
	trace->unreported = true;
	trace->tid = trace->task->tracee.tid;
	trace->uid = trace->task->actor.cred->uid.real;
	/* To the back, so that one busy tracee cannot starve the rest. */
	list_remove(&trace->link);
	list_append(&process->traces, &trace->link);

	trace_describe(trace, &info);
	if (WIFSTOPPED(status))
		info.si_status &= ~SYSCALL_STOP_BIT & UINT8_MAX;
	/* The CLD_* codes are the kernel's alone. */
	info.si_code = SI_QUEUE;
	syscall(__NR_rt_sigqueueinfo, process->pid, SIGCHLD, &info);
	waitq_wake(&process->trace_waiters);
}

static bool wants_event(const struct trace *trace, int event)
{
	/* Each PTRACE_O_TRACE* option is the bit of its event. */
	return trace->options & 1U << event;
}

static bool is_clone_event(int event)
{
	return event == PTRACE_EVENT_FORK || event == PTRACE_EVENT_VFORK ||
	       event == PTRACE_EVENT_CLONE;
}

/* `child` has not run yet. */
static void inherit(const struct trace *trace, struct task *child)
{
	if (!child || child->trace || tie(trace->tracer, child, trace->seized, trace->options) < 0)
		return;
	if (trace->seized)
		follow_interrupt(&child->tracee);
	else
		follow_send_signal(&child->tracee, SIGSTOP);
}

static int event_code(struct trace *trace, const struct stop *stop)
{
	bool wanted = wants_event(trace, stop->event), cloned = is_clone_event(stop->event);
	bool names_task = cloned || stop->event == PTRACE_EVENT_EXEC;

	if (cloned && (wanted || trace->task->clone_flags & CLONE_PTRACE))
		inherit(trace, task_find((pid_t)stop->message));
	if (stop->event == PTRACE_EVENT_EXEC && !wanted && !trace->seized)
		follow_send_signal(&trace->task->tracee, SIGTRAP);
	if (!wanted)
		return 0;
	trace->message = names_task || stop->event == PTRACE_EVENT_VFORK_DONE
				 ? (unsigned long)pid_to_guest((pid_t)stop->message)
				 : stop->message;
	return SIGTRAP | stop->event << 8;
}

/* The upper part of the wait status for `stop`, or 0 if the tracer is not to see it. */
static int stop_code(struct trace *trace, const struct stop *stop)
{
	const int trap_event = trace->seized ? PTRACE_EVENT_STOP << 8 : 0;

	trace->message = 0;
	switch (stop->kind) {
	case STOP_ENTRY:
	case STOP_RETURN:
		trace->message = stop->kind == STOP_ENTRY ? MESSAGE_ENTRY : MESSAGE_RETURN;
		return SIGTRAP | (trace->options & PTRACE_O_TRACESYSGOOD ? SYSCALL_STOP_BIT : 0);
	case STOP_STEP:
		return SIGTRAP;
	case STOP_SIGNAL:
		return stop->signal;
	case STOP_GROUP:
		return stop->signal | trap_event;
	case STOP_TRAP:
		return trace->seized ? SIGTRAP | trap_event : 0;
	case STOP_EVENT:
		return event_code(trace, stop);
	}
	return 0;
}

bool trace_stopped(struct tracee *tracee, const struct stop *stop)
{
	struct trace *trace = task_of(tracee)->trace;
	int code = stop_code(trace, stop);

	if (code)
		tell_tracer(trace, W_STOPCODE(code));
	return code != 0;
}

static void tracee_exited(struct trace *trace, int status)
{
	struct task *task = trace->task;
	bool silent = task->tracee.replaced || trace_is_of_child(trace);

	if (!silent) {
		/* The host has forgotten a thread by now, but not its process. */
		trace->group = getpgid(task->process->pid);
		tell_tracer(trace, status);
	}
	trace->task = NULL;
	if (silent)
		trace_end(trace, 0);
}

static void tracer_exited(struct trace *trace)
{
	struct tracee *tracee = trace->task ? &trace->task->tracee : NULL;
	int signal = 0;

	if (tracee && trace->options & PTRACE_O_EXITKILL)
		follow_send_signal(tracee, SIGKILL);
	/* As on Linux, a signal is lost once the tracer has been told of it. */
	if (tracee && trace->unreported && tracee->follow.stop.kind == STOP_SIGNAL)
		signal = tracee->follow.stop.signal;
	trace_end(trace, signal);
}

void trace_task_exited(struct task *task, int status)
{
	struct task *parent = task_find(task->parent_tid);

	if (task->trace)
		tracee_exited(task->trace, status);
	list_for_each(trace, &task->process->traces, struct trace, link) {
		if (trace->tracer == task)
			tracer_exited(trace);
	}
	/* A tracer that had no children when it fell asleep is not in the host's wait. */
	if (parent)
		waitq_wake(&parent->process->trace_waiters);
}
