/*
 * wait4 and waitid. The host knows about children, and the sentry about tracees. A wait that
 * concerns no tracee is simply continued. Any other asks both: it blocks in the host's wait, or
 * sleeps if there are no children, and either way is woken when a tracee has news.
 */
#include "platform/procfs.h"
#include "sentry/handlers.h"
#include "sentry/ptrace/trace.h"
#include "sentry/sys/args.h"
#include "sentry/translate.h"

#include <sys/wait.h>

#if !__GLIBC_PREREQ(2, 36)
#define P_PIDFD ((idtype_t)3)
#endif

#define COMMON_OPTIONS (WNOHANG | WSTOPPED | WCONTINUED | __WNOTHREAD | __WCLONE | __WALL)
#define WAITID_OPTIONS (COMMON_OPTIONS | WEXITED | WNOWAIT)

/* waitid() fills in no more of a siginfo_t than this. */
#define WAITID_INFO_SIZE (offsetof(siginfo_t, si_status) + sizeof(int))

/* Either call's arguments, in waitid's terms. `type` is P_ALL, P_PID or P_PGID. */
struct wait {
	idtype_t type;
	pid_t id; /* the host's */
	unsigned int options;
	guest_addr status, info, usage;
};

/* What the caller's tracees mean for a wait. */
struct prospects {
	struct trace *ready;
	bool any, any_child;
};

static pid_t group_named(const struct task *task, pid_t guest_group)
{
	return guest_group ? pid_to_host(guest_group) : getpgid(task->process->pid);
}

/* These two return false for arguments that the host will refuse. */
static bool parse_wait4(const struct task *task, const struct syscall *call, struct wait *wait)
{
	unsigned int options = (unsigned int)call->arg[2];
	pid_t pid = int_arg(call, 0);

	if (options & ~(unsigned int)COMMON_OPTIONS || pid == INT_MIN)
		return false;
	*wait = (struct wait){ P_ALL, 0, options | WEXITED, call->arg[1], 0, call->arg[3] };
	if (pid != -1) {
		wait->type = pid > 0 ? P_PID : P_PGID;
		wait->id = pid > 0 ? pid_to_host(pid) : group_named(task, -pid);
	}
	return true;
}

static bool parse_waitid(const struct task *task, const struct syscall *call, struct wait *wait)
{
	unsigned int options = (unsigned int)call->arg[3];
	int id = int_arg(call, 1);

	if (options & ~(unsigned int)WAITID_OPTIONS ||
	    !(options & (WEXITED | WSTOPPED | WCONTINUED)))
		return false;
	*wait = (struct wait){ P_PID, 0, options, 0, call->arg[2], call->arg[4] };
	switch (int_arg(call, 0)) {
	case P_ALL:
		wait->type = P_ALL;
		return true;
	case P_PID:
		wait->id = pid_to_host(id);
		break;
	case P_PGID:
		wait->type = P_PGID;
		wait->id = group_named(task, id);
		break;
	case P_PIDFD:
		wait->id = procfs_pid_of_fd(task->tracee.tid, id);
		break;
	default:
		break;
	}
	return wait->id > 0;
}

static bool parse_wait(const struct task *task, struct wait *wait)
{
	const struct syscall *call = &task->tracee.call;

	return call->nr == __NR_wait4 ? parse_wait4(task, call, wait)
				      : parse_waitid(task, call, wait);
}

static bool concerns(const struct task *task, const struct wait *wait, const struct trace *trace)
{
	pid_t tid = trace->task ? trace->task->tracee.tid : trace->tid;

	if ((wait->options & __WNOTHREAD && trace->tracer != task) ||
	    (!trace->task && !(wait->options & WEXITED)))
		return false;
	if (wait->type == P_PGID)
		return wait->id == (trace->task ? getpgid(tid) : trace->group);
	return wait->type == P_ALL || wait->id == tid;
}

static struct prospects survey(const struct task *task, const struct wait *wait)
{
	struct prospects found = { 0 };

	list_for_each(trace, &task->process->traces, struct trace, link) {
		if (!concerns(task, wait, trace))
			continue;
		found.any = true;
		found.any_child |= trace_is_of_child(trace);
		/* A tracee that was killed has left its stop. */
		if (trace->unreported && (!trace->task || trace->task->tracee.follow.held)) {
			found.ready = trace;
			break;
		}
	}
	return found;
}

static int write_if_asked(const struct task *task, guest_addr to, const void *from, size_t size)
{
	return to ? task_write(task, to, from, size) : 0;
}

static long report(struct task *task, const struct wait *wait, struct trace *trace)
{
	const struct rusage unknown = { 0 };
	siginfo_t info = { 0 };
	int status = trace->status, err = trap_commit(&task->tracee);

	if (err < 0)
		return err;
	trace_describe(trace, &info);
	if (!(wait->options & WNOWAIT)) {
		trace->unreported = false;
		if (!trace->task)
			trace_end(trace, 0);
	}
	if (write_if_asked(task, wait->status, &status, sizeof(status)) < 0 ||
	    write_if_asked(task, wait->info, &info, WAITID_INFO_SIZE) < 0 ||
	    write_if_asked(task, wait->usage, &unknown, sizeof(unknown)) < 0)
		return -EFAULT;
	return task->tracee.call.nr == __NR_wait4 ? info.si_pid : 0;
}

/* The guest's call, as the host is to run it. */
static struct syscall host_wait(const struct syscall *call)
{
	const int first = int_arg(call, 0);

	if (call->nr == __NR_wait4)
		return first == -1 ? *call : translate_argument(*call, 0);
	return first == P_PID || first == P_PGID ? translate_argument(*call, 1) : *call;
}

static long show_child(struct tracee *tracee, long result)
{
	const struct syscall *call = &tracee->call;

	if (call->nr == __NR_waitid && result == 0 && call->arg[2] && pids_are_translated())
		translate_word(task_of(tracee), call->arg[2] + offsetof(siginfo_t, si_pid));
	return result > 0 ? pid_to_guest((pid_t)result) : result;
}

static long leave_to_host(struct tracee *tracee, enum trap_blocking blocking)
{
	if (!pids_are_translated())
		return trap_continue(tracee, blocking);
	return trap_substitute(tracee, host_wait(&tracee->call), blocking, show_child);
}

static long host_waited(struct tracee *tracee, long result)
{
	struct task *task = task_of(tracee);
	struct wait wait;

	if ((result != -ECHILD && result != -ERESTARTSYS) || !parse_wait(task, &wait))
		return show_child(tracee, result);

	struct prospects found = survey(task, &wait);
	if (found.ready)
		return report(task, &wait, found.ready);
	if (result != -ECHILD || !found.any)
		return result;
	/* The host clears waitid's siginfo_t even when it fails. */
	if (wait.options & WNOHANG)
		return 0;
	return wait_on(&tracee->waiter, &task->process->trace_waiters, -ERESTARTSYS);
}

/* The host's wait is harmless whatever its arguments: it sees only the caller's children. */
static long serve_wait(struct task *task, uint64_t options)
{
	struct tracee *tracee = &task->tracee;
	enum trap_blocking blocking = options & WNOHANG ? TRAP_PROMPT : TRAP_MAY_BLOCK;
	struct wait wait;

	if (list_empty(&task->process->traces) || !parse_wait(task, &wait))
		return leave_to_host(tracee, blocking);

	struct prospects found = survey(task, &wait);
	if (found.ready)
		return report(task, &wait, found.ready);
	if (!found.any || (found.any_child && options & WNOHANG))
		return leave_to_host(tracee, blocking);
	if (options & WNOHANG)
		return trap_substitute(tracee, host_wait(&tracee->call), TRAP_PROMPT, host_waited);
	return trap_substitute_until(tracee, host_wait(&tracee->call),
				     &task->process->trace_waiters, host_waited);
}

long sys_wait4(struct task *task, const struct syscall *call)
{
	return serve_wait(task, call->arg[2]);
}

long sys_waitid(struct task *task, const struct syscall *call)
{
	return serve_wait(task, call->arg[3]);
}
