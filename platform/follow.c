#include "platform/trap_internal.h"
#include "platform/x86_64/stub_abi.h"

#include <signal.h>

static bool is_followed(const struct tracee *tracee)
{
	return tracee->follow.mode != FOLLOW_NONE;
}

/* Whether the thread is in the guest's own hands, rather than the sentry's or the stub's. */
static bool is_on_its_own(const struct tracee *tracee)
{
	return tracee->state == TRACEE_RUNNING && !tracee->follow.loading;
}

/* The one way into a hold. Returns whether the thread is now held. */
static bool offer(struct tracee *tracee, struct stop stop)
{
	struct follow *follow = &tracee->follow;

	if (!is_followed(tracee) || tracee->state != TRACEE_RUNNING ||
	    !trap_hooks->stopped(tracee, &stop))
		return false;
	follow->held = true;
	follow->stop = stop;
	follow->interrupt_wanted = false;
	return true;
}

static bool offer_return(struct tracee *tracee)
{
	if (tracee->follow.mode == FOLLOW_CALLS)
		return offer(tracee, (struct stop){ .kind = STOP_RETURN });
	/* The host's step ended when the thread was sent into a substitute. */
	return tracee->follow.mode == FOLLOW_STEPS &&
	       offer(tracee, (struct stop){ .kind = STOP_STEP });
}

void follow_begin(struct tracee *tracee)
{
	tracee->follow.mode = FOLLOW_SIGNALS;
	if (tracee->group_stopped)
		follow_interrupt(tracee);
}

void follow_end(struct tracee *tracee, int signal)
{
	struct follow *follow = &tracee->follow;
	bool in_group_stop =
		follow->left_group_stop || (follow->held && follow->stop.kind == STOP_GROUP);

	follow->mode = FOLLOW_NONE;
	follow->options = 0;
	follow->exec_tid = 0;
	follow->listening = follow->interrupt_wanted = follow->left_group_stop = false;
	/* The stop that this brings about tells whether the process is still stopped. */
	if (in_group_stop)
		tracee_interrupt(tracee);
	if (follow->held)
		tracee_resume(tracee, signal);
}

void follow_set_options(struct tracee *tracee, unsigned int options)
{
	struct follow *follow = &tracee->follow;

	follow->options = options & (PTRACE_O_TRACEEXIT | PTRACE_O_TRACEVFORKDONE);
	/* The host takes them only at a stop. */
	if (follow->options & ~follow->host_options && !follow->held)
		tracee_interrupt(tracee);
}

void follow_interrupt(struct tracee *tracee)
{
	tracee->follow.interrupt_wanted = true;
	tracee_interrupt(tracee);
}

void follow_send_signal(const struct tracee *tracee, int signal)
{
	syscall(__NR_tkill, tracee->tid, signal);
}

static bool is_stop_signal(int signal)
{
	return signal == SIGSTOP || signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

void follow_release(struct tracee *tracee, enum follow_mode mode, int signal)
{
	struct follow *follow = &tracee->follow;

	follow->mode = mode;
	if (follow->stop.kind == STOP_GROUP)
		follow->left_group_stop = true;
	else if (is_stop_signal(signal))
		follow->left_group_stop = false;

	/* To the host, the event and the return of an exec are one stop. */
	if (follow->stop.event != PTRACE_EVENT_EXEC)
		tracee_resume(tracee, signal);
	else if (!offer_return(tracee))
		tracee_resume(tracee, 0);
}

void follow_listen(struct tracee *tracee)
{
	tracee->follow.listening = true;
	tracee->follow.left_group_stop = false;
	tracee->group_stopped = true;
	tracee_resume(tracee, 0);
}

void follow_results(struct tracee *tracee, follow_filter *filter)
{
	/* Only at a stop can the host be told to stop the thread at its calls. */
	if (tracee->state == TRACEE_NOTIFIED && !tracee->follow.filter)
		tracee_interrupt(tracee);
	tracee->follow.filter = filter;
}

void follow_note_stop(struct tracee *tracee)
{
	struct follow *follow = &tracee->follow;
	struct regs regs;

	/* SIGKILL ends a hold. */
	follow->held = false;
	if (is_followed(tracee) && follow->loading && regs_load(tracee->tid, &regs) == 0)
		follow->loading = regs_instruction(&regs) < STUB_END;
}

/* Renews what was put off, or what the host forgot at a stop that nobody was held at. */
static void renew_requests(struct tracee *tracee)
{
	struct follow *follow = &tracee->follow;
	bool may_block = tracee->state == TRACEE_IN_SUBSTITUTE && tracee->action.may_block;
	unsigned int options = follow->options | (follow->before_exit ? PTRACE_O_TRACEEXIT : 0);

	if (options != follow->host_options) {
		ptrace(PTRACE_SETOPTIONS, tracee->tid, NULL, (long)(TRACE_OPTIONS | options));
		follow->host_options = options;
	}
	if (is_followed(tracee) && follow->loading)
		return;
	if (follow->interrupt_wanted && (tracee->state == TRACEE_RUNNING || may_block))
		tracee_interrupt(tracee);
	if (follow->sigstop_deferred && !tracee->signals_held) {
		follow->sigstop_deferred = false;
		follow_send_signal(tracee, SIGSTOP);
	}
}

enum __ptrace_request follow_prepare_resume(struct tracee *tracee)
{
	struct follow *follow = &tracee->follow;

	follow->held = false;
	renew_requests(tracee);
	follow->stepping = follow->mode == FOLLOW_STEPS && is_on_its_own(tracee) &&
			   !witness_needs_call_stops(tracee);
	if (follow->stepping)
		return PTRACE_SINGLESTEP;
	if (follow->mode == FOLLOW_CALLS || follow->filter || tracee->witness.sees_calls ||
	    (is_followed(tracee) && follow->loading))
		return PTRACE_SYSCALL;
	return PTRACE_CONT;
}

bool follow_event(struct tracee *tracee, int event, unsigned long message)
{
	return offer(tracee,
		     (struct stop){ .kind = STOP_EVENT, .event = event, .message = message });
}

bool follow_trap(struct tracee *tracee, int signal)
{
	struct follow *follow = &tracee->follow;
	bool expected = follow->interrupt_wanted || follow->listening;

	if (!is_followed(tracee))
		return false;
	tracee->group_stopped = follow->listening = false;
	if (signal == SIGTRAP)
		follow->left_group_stop = false;
	if (!expected && (signal == SIGTRAP || follow->left_group_stop))
		return false;

	/* If it is too early, the thread goes on to where it can be held. */
	follow->interrupt_wanted = !is_on_its_own(tracee);
	return is_on_its_own(tracee) &&
	       offer(tracee, (struct stop){ .kind = signal == SIGTRAP ? STOP_TRAP : STOP_GROUP,
					    .signal = signal });
}

void follow_signal(struct tracee *tracee, int signal)
{
	if (is_followed(tracee) && signal == SIGSTOP && !is_on_its_own(tracee)) {
		/* No mask can hold this one back. */
		tracee->follow.sigstop_deferred = true;
		tracee_resume(tracee, 0);
	} else if (!signal ||
		   !offer(tracee, (struct stop){ .kind = STOP_SIGNAL, .signal = signal })) {
		tracee_resume(tracee, signal);
	}
}

void follow_exec(struct tracee *tracee, pid_t former_tid)
{
	tracee->follow.filter = NULL;
	tracee->follow.loading = true;
	tracee->follow.exec_tid = is_followed(tracee) ? former_tid : 0;
}

/* Takes the stub's last jump for it, so that the exec seems to return at the entry point. */
static bool stub_returned(struct tracee *tracee)
{
	struct follow *follow = &tracee->follow;
	struct syscall call = regs_call(&tracee->regs);
	pid_t former_tid = follow->exec_tid;

	if (call.nr != __NR_close || (int)call.arg[0] != STUB_LAST_FD)
		return false;
	regs_start_program(&tracee->regs, call.arg[1]);
	regs_store(tracee->tid, &tracee->regs);
	follow->loading = false;
	follow->exec_tid = 0;
	if (!former_tid)
		return false;
	return follow_event(tracee, PTRACE_EVENT_EXEC, (unsigned long)former_tid) ||
	       offer_return(tracee);
}

static void filter_result(struct tracee *tracee)
{
	struct syscall call = regs_call(&tracee->regs);
	long result = regs_result(&tracee->regs);

	if (!tracee->follow.filter(tracee, &call, &result))
		tracee->follow.filter = NULL;
	if (result == regs_result(&tracee->regs))
		return;
	regs_set_result(&tracee->regs, result);
	regs_store(tracee->tid, &tracee->regs);
}

bool follow_return(struct tracee *tracee)
{
	if (tracee->follow.filter)
		filter_result(tracee);
	witness_return(tracee, regs_result(&tracee->regs));
	if (!is_followed(tracee))
		return false;
	return tracee->follow.loading ? stub_returned(tracee) : offer_return(tracee);
}

bool follow_syscall_stop(struct tracee *tracee)
{
	struct follow *follow = &tracee->follow;
	struct __ptrace_syscall_info info;
	bool skipped = follow->call_skipped;

	follow->call_skipped = false;
	if (ptrace(PTRACE_GET_SYSCALL_INFO, tracee->tid, sizeof(info), &info) < 0)
		return false;
	tracee->witness.at_entry = info.op == PTRACE_SYSCALL_INFO_ENTRY;
	if (tracee->witness.at_entry)
		return follow->mode == FOLLOW_CALLS && !follow->loading &&
		       offer(tracee, (struct stop){ .kind = STOP_ENTRY });

	if (regs_load(tracee->tid, &tracee->regs) < 0)
		return false;
	/* Skipping a call wipes out its number. */
	if (skipped && regs_call(&tracee->regs).nr < 0) {
		regs_set_call(&tracee->regs, &tracee->call);
		regs_store(tracee->tid, &tracee->regs);
	}
	return follow_return(tracee);
}
