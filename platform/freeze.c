#include "platform/trap_internal.h"

#include <signal.h>
#include <sys/wait.h>

/* Set while threads are to be held. */
static bool (*is_fit)(const struct tracee *tracee);

/* A thread that was just turned down has to get somewhere before it is stopped again. */
static const struct tracee *turned_down;

/* A pause would keep threads from coming to rest, so it is lifted, and laid again at the thaw. */
static bool was_paused;

void freeze_note_restart(struct tracee *tracee, const struct regs *regs)
{
	const struct syscall call = regs_call(regs);

	if (call.nr >= 0 && call.nr != __NR_restart_syscall &&
	    regs_result(regs) == -ERESTART_RESTARTBLOCK)
		tracee->freeze.restarted = call;
}

static int load_state(struct tracee *tracee)
{
	struct freeze *freeze = &tracee->freeze;
	const int err = regs_load(tracee->tid, &freeze->regs);

	if (err < 0)
		return err;
	return (int)check_long(ptrace(PTRACE_GETSIGMASK, tracee->tid, sizeof(freeze->signal_mask),
				      &freeze->signal_mask));
}

/* The guest is to notice nothing, unless a signal of its own has come as well. */
static void undo_interruption(struct tracee *tracee)
{
	struct regs *regs = &tracee->freeze.regs;
	const int nr = regs_call(regs).nr;

	if (nr < 0 || nr == __NR_close || regs_result(regs) != -EINTR)
		return;
	regs_set_result(regs, -ERESTARTNOHAND);
	regs_store(tracee->tid, regs);
}

bool freeze_offer(struct tracee *tracee)
{
	struct freeze *freeze = &tracee->freeze;

	if (tracee->state != TRACEE_RUNNING || regs_load(tracee->tid, &freeze->regs) < 0)
		return false;
	freeze_note_restart(tracee, &freeze->regs);
	if (!is_fit || load_state(tracee) < 0)
		return false;
	undo_interruption(tracee);
	freeze->held = is_fit(tracee);
	turned_down = freeze->held ? NULL : tracee;
	return freeze->held;
}

static void prod(struct tracee *tracee)
{
	if (tracee->state == TRACEE_RUNNING ||
	    (tracee->state == TRACEE_IN_SUBSTITUTE && tracee->action.may_block))
		tracee_interrupt(tracee);
}

void freeze_prepare_resume(struct tracee *tracee)
{
	/* Any stop makes the host forget an interrupt. */
	if (is_fit && tracee != turned_down && tracee->state == TRACEE_RUNNING)
		tracee_interrupt(tracee);
	turned_down = NULL;
}

void freeze_begin(bool (*fit)(const struct tracee *tracee))
{
	is_fit = fit;
	was_paused = trap_is_paused();
	trap_pause(false);
}

/* A thread that is killed after it was held is on its way out, or has a report that is unread. */
static bool is_still_held(const struct tracee *tracee)
{
	struct regs regs;
	siginfo_t info = { 0 };

	return regs_load(tracee->tid, &regs) == 0 &&
	       waitid(P_PID, (id_t)tracee->tid, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0 &&
	       !info.si_pid;
}

bool freeze_is_complete(void)
{
	bool complete = true;

	list_for_each(tracee, tracee_list(), struct tracee, sibling) {
		if (!tracee->freeze.held)
			prod(tracee);
		complete &= tracee->freeze.held;
	}
	list_for_each(tracee, tracee_list(), struct tracee, sibling)
		complete = complete && is_still_held(tracee);
	return complete;
}

int freeze_adopt(struct tracee *tracee)
{
	tracee->freeze.held = true;
	return load_state(tracee);
}

struct regs freeze_portable_regs(const struct tracee *tracee)
{
	struct regs regs = tracee->freeze.regs;
	struct syscall call = regs_call(&regs);

	/* It may have been stopped on its way back in. */
	if (call.nr < 0 && regs_is_about_to_restart(tracee->tid, &regs)) {
		regs_jump(&regs, regs_instruction(&regs) + SYSCALL_INSTRUCTION_SIZE);
		regs_set_result(&regs, -ERESTART_RESTARTBLOCK);
		call.nr = __NR_restart_syscall;
	}
	if (call.nr < 0 || regs_result(&regs) != -ERESTART_RESTARTBLOCK)
		return regs;
	if (call.nr == __NR_restart_syscall) {
		call.nr = tracee->freeze.restarted.nr;
		if (!call.nr || !syscall_equal(&call, &tracee->freeze.restarted)) {
			regs_skip_call(&regs, -EINTR);
			return regs;
		}
	}
	regs_set_call(&regs, &call);
	return regs;
}

void freeze_set_portable_regs(struct tracee *tracee, const struct regs *regs)
{
	struct freeze *freeze = &tracee->freeze;

	freeze->regs = *regs;
	freeze->lacks_restart_block =
		regs_call(regs).nr >= 0 && regs_result(regs) == -ERESTART_RESTARTBLOCK;
	if (freeze->lacks_restart_block)
		regs_set_result(&freeze->regs, -ERESTARTNOHAND);
}

/* Makes a sleep for the time that the host has noted as left, where the guest asked to be told. */
static bool sleep_on(struct tracee *tracee)
{
	const struct syscall call = regs_call(&tracee->freeze.regs);
	const int wanted = call.nr == __NR_nanosleep ? 0 : 2, left = wanted + 1;
	struct syscall rest = call;

	rest.arg[wanted] = call.arg[left];
	if ((call.nr != __NR_nanosleep && call.nr != __NR_clock_nanosleep) || !call.arg[left] ||
	    !trap_hooks->passes(&rest))
		return false;
	tracee->regs = tracee->freeze.regs;
	tracee->call = call;
	tracee->state = TRACEE_AT_EXIT;
	trap_proceed(tracee, trap_substitute(tracee, rest, TRAP_MAY_BLOCK, NULL));
	return true;
}

static void thaw(struct tracee *tracee)
{
	struct freeze *freeze = &tracee->freeze;

	if (freeze->moved && puppet_rest(tracee) == 0) {
		regs_store(tracee->tid, &freeze->regs);
		ptrace(PTRACE_SETSIGMASK, tracee->tid, sizeof(freeze->signal_mask),
		       &freeze->signal_mask);
	}
	if (freeze->sigstop_deferred) {
		follow_send_signal(tracee, SIGSTOP);
		/* Stopped on its way into a substitute, it could not be frozen again. */
		freeze->lacks_restart_block = false;
	}
	freeze->moved = freeze->sigstop_deferred = false;
}

void freeze_end(void)
{
	is_fit = NULL;
	/* All before any runs, since one could kill another. */
	list_for_each(tracee, tracee_list(), struct tracee, sibling) {
		if (tracee->freeze.held)
			thaw(tracee);
	}
	trap_pause(was_paused);
	list_for_each(tracee, tracee_list(), struct tracee, sibling) {
		if (!tracee->freeze.held)
			continue;
		tracee->freeze.held = false;
		if (trap_is_paused())
			tracee_interrupt(tracee);
		if (!tracee->freeze.lacks_restart_block || !sleep_on(tracee))
			tracee_resume(tracee, 0);
		tracee->freeze.lacks_restart_block = false;
	}
	tracee_collect_soon();
}

void freeze_end_in_pause(void)
{
	was_paused = true;
	freeze_end();
}
