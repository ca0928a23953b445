#include "platform/trap_internal.h"
#include "platform/x86_64/stub_abi.h"

#include <linux/audit.h>

static struct list waiting;

void witness_begin(struct tracee *tracee, const struct witness_hooks *hooks, bool sees_calls)
{
	tracee->witness =
		(struct witness){ .hooks = hooks, .sees_calls = sees_calls, .loading = true };
}

void witness_inherit(struct tracee *child, const struct tracee *parent)
{
	child->witness.hooks = parent->witness.hooks;
	child->witness.sees_calls = parent->witness.sees_calls;
}

void witness_ask_stop(struct tracee *tracee)
{
	tracee->witness.stop_wanted = true;
	/* In any other state it is at a stop, or on its way to one. */
	if (tracee->state == TRACEE_RUNNING || tracee->state == TRACEE_NOTIFIED)
		tracee_interrupt(tracee);
}

static void end_call(struct tracee *tracee, const long *result)
{
	struct witness *witness = &tracee->witness;

	if (!witness->in_call)
		return;
	witness->in_call = witness->unsettled = false;
	witness->hooks->returned(tracee, &witness->call, result);
}

static void settle(struct tracee *tracee)
{
	end_call(tracee, tracee->witness.unsettled ? &tracee->witness.result : NULL);
}

void witness_return(struct tracee *tracee, long result)
{
	struct witness *witness = &tracee->witness;

	witness->result = result;
	witness->unsettled = witness->in_call &&
			     (result == -EINTR || result == -EPIPE || is_restart_code(result));
	if (!witness->unsettled)
		end_call(tracee, &result);
}

void witness_exec(struct tracee *tracee)
{
	end_call(tracee, &(long){ 0 });
	tracee->witness.loading = true;
}

void witness_group_stop(struct tracee *tracee, int signal)
{
	if (tracee->witness.hooks)
		tracee->witness.hooks->group_stopped(tracee, signal);
}

void witness_death(struct tracee *tracee, int status)
{
	if (!tracee->witness.hooks)
		return;
	list_remove(&tracee->witness.waiting);
	settle(tracee);
	tracee->witness.hooks->died(tracee, status);
}

static void enter(struct tracee *tracee)
{
	struct witness *witness = &tracee->witness;
	struct __ptrace_syscall_info info;

	if (ptrace(PTRACE_GET_SYSCALL_INFO, tracee->tid, sizeof(info), &info) < 0 ||
	    info.op != PTRACE_SYSCALL_INFO_ENTRY)
		return;

	struct syscall call = {
		(int)info.entry.nr | (info.arch == GUEST_AUDIT_ARCH ? 0 : FOREIGN_CALL), { 0 }
	};
	memcpy(call.arg, info.entry.args, sizeof(call.arg));
	if (witness->loading) {
		witness->loading = call.nr != __NR_close || (int)call.arg[0] != STUB_LAST_FD;
		return;
	}
	/* With no signal in between, it is the sentry that has had the call made again. */
	if (witness->in_call && syscall_equal(&call, &witness->call) &&
	    (!witness->unsettled || is_restart_code(witness->result))) {
		witness->unsettled = false;
		return;
	}
	settle(tracee);
	witness->call = call;
	witness->in_call = true;
	witness->hooks->entered(tracee, &call);
}

bool witness_needs_call_stops(const struct tracee *tracee)
{
	const struct witness *witness = &tracee->witness;
	uint8_t code[SYSCALL_INSTRUCTION_SIZE];
	struct regs regs;

	if (!witness->sees_calls)
		return false;
	if (witness->at_entry || (witness->in_call && !witness->unsettled))
		return true;
	return regs_load(tracee->tid, &regs) == 0 &&
	       guest_read(tracee->tid, regs_instruction(&regs), code, sizeof(code)) == 0 &&
	       memcmp(code, SYSCALL_INSTRUCTION, sizeof(code)) == 0;
}

/* All is told as the stop ends, since until then a guest's tracer can change the call or signal. */
bool witness_holds(struct tracee *tracee, int request, int signal)
{
	struct witness *witness = &tracee->witness;
	siginfo_t info;

	if (witness->at_entry && witness->sees_calls)
		enter(tracee);
	witness->at_entry = false;
	if (witness->stop_wanted) {
		witness->stop_wanted = false;
		witness->hooks->stopped(tracee);
	}
	if (signal && ptrace(PTRACE_GETSIGINFO, tracee->tid, NULL, &info) == 0) {
		if (witness->unsettled)
			settle(tracee);
		if (info.si_signo != signal)
			info = (siginfo_t){ .si_signo = signal };
		witness->hooks->signalled(tracee, &info);
	}
	/* Others may be waiting for what a half-served call holds. */
	if (tracee->state != TRACEE_RUNNING || !witness->hooks->must_wait(tracee))
		return false;
	witness->request = request;
	witness->signal = signal;
	list_remove(&witness->waiting);
	list_append(&waiting, &witness->waiting);
	return true;
}

void witness_wake(void)
{
	list_for_each(tracee, &waiting, struct tracee, witness.waiting) {
		struct witness *witness = &tracee->witness;

		if (witness->hooks->must_wait(tracee))
			continue;
		list_remove(&witness->waiting);
		ptrace(witness->request, tracee->tid, NULL, (long)witness->signal);
	}
}
