/* Undoes the interruptions that a guest would not see on plain Linux. */
#include "platform/procfs.h"
#include "platform/trap_internal.h"
#include "platform/x86_64/stub_abi.h"

#include <signal.h>

#define SIGNAL_BIT(signal) (1ULL << ((signal)-1))

static bool is_ignored(pid_t tid, int signal)
{
	const uint64_t by_default = SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGURG) |
				    SIGNAL_BIT(SIGWINCH);
	char status[4096];
	uint64_t ignored, caught;

	if (procfs_read(tid, "status", status, sizeof(status)) < 0 ||
	    procfs_field(status, "SigIgn", 16, &ignored) < 0 ||
	    procfs_field(status, "SigCgt", 16, &caught) < 0)
		return false;
	return (ignored | (by_default & ~caught)) & SIGNAL_BIT(signal);
}

/* The deadline of a wait that the filter passed, whose start is therefore unknown. */
static int64_t assumed_deadline(const struct syscall *call)
{
	int timeout_ms = (int)call->arg[3];

	if ((call->nr != __NR_epoll_wait && call->nr != __NR_epoll_pwait) || timeout_ms < 0)
		return 0;
	return monotonic_ns() + timeout_ms * NS_PER_MS;
}

/* The host fails these with EINTR itself, so a restart code means that it never ran them. */
static bool is_timed_wait(const struct syscall *call)
{
	return call->nr == __NR_epoll_wait || call->nr == __NR_epoll_pwait ||
	       call->nr == __NR_epoll_pwait2 || call->nr == __NR_rt_sigtimedwait;
}

static long waited_again(struct tracee *tracee, long result)
{
	if (result == -EINTR && tracee->waiter.timed_out)
		result = tracee->call.nr == __NR_rt_sigtimedwait ? -EAGAIN : 0;
	if (result != -EINTR)
		tracee->timeout_at = 0;
	return result;
}

/* Makes the wait again in full, and cuts it short at the deadline. */
static void wait_again(struct tracee *tracee, const struct syscall *call, int64_t deadline)
{
	static struct waitq never_woken;

	tracee->call = *call;
	tracee->timeout_at = deadline;
	tracee->state = TRACEE_AT_EXIT;
	timer_start(&tracee->timer, deadline);
	trap_proceed(tracee, trap_substitute_until(tracee, *call, &never_woken, waited_again));
}

static void set_result(struct tracee *tracee, long result)
{
	regs_set_result(&tracee->regs, result);
	regs_store(tracee->tid, &tracee->regs);
	tracee->witness.result = result;
}

/* The fast path has followed a bad pointer, for which Linux would give EFAULT. */
static bool recover_from_fault(struct tracee *tracee, int signal)
{
	uint64_t at = regs_instruction(&tracee->regs);
	siginfo_t info;

	if ((signal != SIGSEGV && signal != SIGBUS) || at < STUB_GUARDED || at >= STUB_FAULTED ||
	    ptrace(PTRACE_GETSIGINFO, tracee->tid, NULL, &info) < 0 || info.si_code <= SI_USER)
		return false;
	regs_jump(&tracee->regs, STUB_FAULTED);
	regs_store(tracee->tid, &tracee->regs);
	return true;
}

void restart_signal_stop(struct tracee *tracee, int signal)
{
	trap_hooks->signalled(tracee);
	if (tracee->state != TRACEE_RUNNING || regs_load(tracee->tid, &tracee->regs) < 0) {
		follow_signal(tracee, signal);
		return;
	}
	freeze_note_restart(tracee, &tracee->regs);
	if (recover_from_fault(tracee, signal)) {
		tracee_resume(tracee, 0);
		return;
	}

	struct syscall call = regs_call(&tracee->regs);
	long result = call.nr < 0 ? 0 : regs_result(&tracee->regs);
	bool known = syscall_equal(&call, &tracee->call);
	int64_t deadline = known ? tracee->timeout_at : 0;
	/* On Linux too, an ignored signal interrupts a thread that has a tracer. */
	bool ignored = (result == -EINTR || deadline) && tracee->follow.mode == FOLLOW_NONE &&
		       is_ignored(tracee->tid, signal);

	if (!ignored)
		tracee->timeout_at = 0;

	if (result == -ERESTARTSYS && !trap_hooks->passes(&call) &&
	    !(known && tracee->may_fail_with_eintr && !is_timed_wait(&call))) {
		/* The signal came before the sentry had the call, which has had no effect. */
		set_result(tracee, -ERESTARTNOINTR);
	} else if (result == -EINTR && ignored && call.nr != __NR_close) {
		/* Only ptrace keeps the kernel from discarding this signal when it is sent. */
		if (!deadline)
			deadline = assumed_deadline(&call);
		if (deadline && is_timed_wait(&call)) {
			wait_again(tracee, &call, deadline);
			return;
		}
		set_result(tracee, -ERESTARTNOHAND);
	} else if (result == -EPIPE && signal == SIGPIPE) {
		result = trap_hooks->pipe_broke(tracee, &call);
		set_result(tracee, result);
		signal = result == -EPIPE ? SIGPIPE : 0;
	}
	follow_signal(tracee, signal);
}
