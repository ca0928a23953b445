/*
 * Carries out what handlers decide.
 *
 * A substitute runs at the guest's own syscall instruction. From a stop before the call, the
 * registers are simply changed. From anywhere else the thread is backed up to that instruction
 * with all signals held, so that no handler can ever see the swapped registers. They are put back
 * when the last step ends.
 */
#include "platform/trap_internal.h"
#include "platform/x86_64/stub_abi.h"

#include <fcntl.h>
#include <sys/ptrace.h>

#define SCRATCH_SLOTS (STUB_SCRATCH_SIZE / TRAP_SCRATCH_SIZE)

/* One numbering for all guests, since any of them may share memory. */
static uint64_t scratch_in_use[SCRATCH_SLOTS / 64];

guest_addr trap_scratch(struct tracee *tracee)
{
	for (size_t i = 0; !tracee->scratch && i < ARRAY_SIZE(scratch_in_use); i++) {
		if (!~scratch_in_use[i])
			continue;
		unsigned int bit = (unsigned int)__builtin_ctzll(~scratch_in_use[i]);
		scratch_in_use[i] |= 1ULL << bit;
		tracee->scratch = STUB_SCRATCH + (i * 64 + bit) * TRAP_SCRATCH_SIZE;
	}
	return tracee->scratch;
}

int trap_scratch_copy(struct tracee *tracee, const void *data, size_t size, guest_addr *copy)
{
	*copy = trap_scratch(tracee);
	return *copy ? guest_write(tracee->tid, *copy, data, size) : -ENOMEM;
}

static void release_scratch(struct tracee *tracee)
{
	if (!tracee->scratch)
		return;
	uint64_t slot = (tracee->scratch - STUB_SCRATCH) / TRAP_SCRATCH_SIZE;
	scratch_in_use[slot / 64] &= ~(1ULL << slot % 64);
	tracee->scratch = 0;
}

static void hold_signals(struct tracee *tracee)
{
	const uint64_t all = ~0ULL;

	if (tracee->signals_held ||
	    ptrace(PTRACE_GETSIGMASK, tracee->tid, sizeof(all), &tracee->signal_mask) < 0)
		return;
	ptrace(PTRACE_SETSIGMASK, tracee->tid, sizeof(all), &all);
	tracee->signals_held = true;
}

static void release_signals(struct tracee *tracee)
{
	if (tracee->signals_held)
		ptrace(PTRACE_SETSIGMASK, tracee->tid, sizeof(uint64_t), &tracee->signal_mask);
	tracee->signals_held = false;
}

long trap_continue(struct tracee *tracee, enum trap_blocking blocking)
{
	tracee->action = (struct trap_action){
		.kind = ACTION_CONTINUE,
		.may_block = blocking == TRAP_MAY_BLOCK,
		.call = tracee->call,
	};
	return -EDEFERRED;
}

long trap_continue_until(struct tracee *tracee, int64_t deadline)
{
	tracee->timeout_at = deadline;
	/* These waits give EINTR themselves, so a restart code means that they have not begun. */
	return trap_continue(tracee, TRAP_PROMPT);
}

long trap_substitute(struct tracee *tracee, struct syscall call, enum trap_blocking blocking,
		     trap_step *then)
{
	tracee->action = (struct trap_action){
		.kind = ACTION_SUBSTITUTE,
		.may_block = blocking == TRAP_MAY_BLOCK,
		.call = call,
		.then = then,
	};
	return -EDEFERRED;
}

long trap_continue_as(struct tracee *tracee, struct syscall call, enum trap_blocking blocking)
{
	return syscall_equal(&call, &tracee->call) ? trap_continue(tracee, blocking)
						   : trap_substitute(tracee, call, blocking, NULL);
}

long trap_substitute_until(struct tracee *tracee, struct syscall call, struct waitq *queue,
			   trap_step *then)
{
	tracee->sleeping = true;
	wait_on(&tracee->waiter, queue, -EINTR);
	return trap_substitute(tracee, call, TRAP_MAY_BLOCK, then);
}

long trap_install_fd(struct tracee *tracee, int fd, int number, int flags, trap_step *then)
{
	if (fd < 0)
		return fd;
	tracee->action = (struct trap_action){
		.kind = ACTION_INSTALL,
		.fd = fd,
		.fd_number = number,
		.fd_flags = flags & O_CLOEXEC,
		.then = then,
	};
	return -EDEFERRED;
}

long trap_repeat(struct tracee *tracee)
{
	tracee->action = (struct trap_action){ .kind = ACTION_REPEAT };
	return -EDEFERRED;
}

int trap_write_code(struct tracee *tracee, guest_addr to, const void *from, size_t size)
{
	if (to < STUB_END || to > GUEST_ADDRESS_END || size > GUEST_ADDRESS_END - to)
		return -EFAULT;
	for (size_t done = 0; done < size;) {
		uint64_t word = 0, skip = (to + done) % sizeof(word), at = to + done - skip;
		size_t part = MIN(size - done, sizeof(word) - skip);

		if (part < sizeof(word) &&
		    syscall(__NR_ptrace, PTRACE_PEEKDATA, (long)tracee->tid, at, &word) < 0)
			return last_error();
		memcpy((char *)&word + skip, (const char *)from + done, part);
		if (ptrace(PTRACE_POKEDATA, tracee->tid, at, word) < 0)
			return last_error();
		done += part;
	}
	return 0;
}

int trap_commit(struct tracee *tracee)
{
	if (tracee->state != TRACEE_NOTIFIED || tracee->committed)
		return 0;
	tracee->committed = true;
	return notify_secure_reply(tracee);
}

static void end_delivery(struct tracee *tracee)
{
	if (!tracee->delivering)
		return;
	channel_leave(tracee);
	close_fd(&tracee->delivery.fd);
	tracee->delivering = false;
}

void trap_end_call(struct tracee *tracee)
{
	tracee->state = TRACEE_RUNNING;
	tracee->committed = false;
	tracee->sleeping = false;
	timer_stop(&tracee->timer);
	end_delivery(tracee);
	release_scratch(tracee);
	waiter_reset(&tracee->waiter);
}

static void finish(struct tracee *tracee, long result)
{
	enum tracee_state state = tracee->state;

	/* First, so that the guest cannot get ahead of what the call still holds open. */
	trap_end_call(tracee);
	if (state == TRACEE_NOTIFIED) {
		notify_reply(tracee, result);
		return;
	}
	if (state == TRACEE_AT_ENTRY) {
		regs_skip_call(&tracee->regs, result);
		tracee->follow.call_skipped = true;
	} else {
		regs_set_result(&tracee->regs, result);
		tracee->may_fail_with_eintr = is_restart_code(result);
	}
	regs_store(tracee->tid, &tracee->regs);
	release_signals(tracee);
	if (state == TRACEE_AT_ENTRY || !follow_return(tracee))
		tracee_resume(tracee, 0);
}

void trap_rouse(struct tracee *tracee)
{
	/* One that is not asleep yet finds out in enter_substitute(). */
	if (tracee->sleeping && tracee->state == TRACEE_IN_SUBSTITUTE &&
	    !list_linked(&tracee->waiter.link))
		tracee_interrupt(tracee);
}

void trap_wake(struct waiter *waiter)
{
	trap_rouse(container_of(waiter, struct tracee, waiter));
}

void trap_time_out(struct timer *timer)
{
	struct tracee *tracee = container_of(timer, struct tracee, timer);

	tracee->waiter.timed_out = true;
	list_remove(&tracee->waiter.link);
	trap_wake(&tracee->waiter);
}

static long slept(struct tracee *tracee, long result)
{
	if (!list_linked(&tracee->waiter.link))
		return trap_hooks->serve(tracee);
	/* A guest's own filter has refused the wait. */
	if (!is_restart_code(result))
		return result < 0 ? result : -EINTR;
	/* Kept in case the signal turns out to be an ignored one. */
	tracee->timeout_at = tracee->waiter.deadline;
	return tracee->waiter.interrupted_result;
}

static void prepare_sleep(struct tracee *tracee)
{
	tracee->sleeping = true;
	if (tracee->waiter.deadline)
		timer_start(&tracee->timer, tracee->waiter.deadline);
	trap_substitute(tracee, SYSCALL(pause, 0), TRAP_MAY_BLOCK, slept);
}

/* The tracee is stopped with the substitute in its registers. */
static void enter_substitute(struct tracee *tracee)
{
	tracee->state = TRACEE_IN_SUBSTITUTE;
	if (tracee->action.may_block)
		release_signals(tracee);
	trap_rouse(tracee);
	if (channel_admit(tracee))
		tracee_resume(tracee, 0);
}

void trap_begin_substitute(struct tracee *tracee)
{
	struct regs regs = tracee->regs;

	if (tracee->state == TRACEE_AT_ENTRY) {
		regs_set_call(&regs, &tracee->action.call);

		int err = regs_store(tracee->tid, &regs);
		if (err == 0)
			enter_substitute(tracee);
		else if (err != -ESRCH)
			tracee_kill(tracee);
		return;
	}
	hold_signals(tracee);
	regs_reenter(&regs, &tracee->action.call);
	regs_store(tracee->tid, &regs);
	tracee->state = TRACEE_ENTERING;
	tracee_resume(tracee, 0);
}

void trap_substitute_entered(struct tracee *tracee)
{
	struct regs regs;

	if (regs_load(tracee->tid, &regs) < 0)
		return;

	/* The way back led through the guest's memory, which another thread may have rewritten. */
	struct syscall call = regs_call(&regs);
	if (syscall_equal(&call, &tracee->action.call))
		enter_substitute(tracee);
	else
		tracee_kill(tracee);
}

void trap_substitute_returned(struct tracee *tracee)
{
	struct regs regs;

	if (regs_load(tracee->tid, &regs) < 0)
		return;
	long result = regs_result(&regs);

	/* A guest's own filter can yield any errno, and these two would be taken for orders. */
	if (result == -ESLEEP || result == -EDEFERRED)
		result = -EIO;
	tracee->state = TRACEE_AT_EXIT;
	tracee->sleeping = false;
	timer_stop(&tracee->timer);
	channel_leave(tracee);
	if (is_restart_code(result) && !tracee->action.may_block)
		trap_begin_substitute(tracee);
	else
		trap_proceed(tracee,
			     tracee->action.then ? tracee->action.then(tracee, result) : result);
}

static void run_substitute(struct tracee *tracee)
{
	if (tracee->state != TRACEE_NOTIFIED) {
		trap_begin_substitute(tracee);
		return;
	}
	/*
	 * The interrupt stops the thread as it leaves the call, before any signal is delivered. So
	 * does the trap that ends a single step.
	 */
	tracee->state = TRACEE_STOPPING;
	if (!tracee->follow.stepping)
		tracee_interrupt(tracee);
	notify_reply(tracee, -ERESTARTNOINTR);
}

static void run_continue(struct tracee *tracee)
{
	enum tracee_state state = tracee->state;

	if (state == TRACEE_AT_EXIT) {
		trap_begin_substitute(tracee);
		return;
	}
	trap_end_call(tracee);
	tracee->may_fail_with_eintr = tracee->action.may_block;
	if (state == TRACEE_NOTIFIED)
		notify_continue(tracee);
	else
		tracee_resume(tracee, 0);
}

static void run_repeat(struct tracee *tracee)
{
	trap_end_call(tracee);
	regs_reenter(&tracee->regs, &tracee->call);
	regs_store(tracee->tid, &tracee->regs);
	release_signals(tracee);
	tracee_resume(tracee, 0);
}

static long delivered(struct tracee *tracee, long result)
{
	end_delivery(tracee);
	return tracee->delivery.then ? tracee->delivery.then(tracee, result) : result;
}

/* Returns false once the guest has its answer, else leaves in *result what to do next. */
static bool run_install(struct tracee *tracee, long *result)
{
	tracee->delivery = tracee->action;
	tracee->delivering = true;

	if (tracee->state == TRACEE_NOTIFIED) {
		bool last = !tracee->delivery.then;
		int number = notify_add_fd(tracee, &tracee->delivery, last);

		if (last && number >= 0) {
			trap_end_call(tracee);
			return false;
		}
		*result = delivered(tracee, number);
	} else if (notify_active()) {
		/* Any call that notifies will do. The listener answers it with the descriptor. */
		*result = trap_substitute(tracee, SYSCALL(ioctl, (uint64_t)-1, STUB_IOCTL),
					  TRAP_PROMPT, delivered);
	} else {
		*result = channel_deliver(tracee, delivered);
	}
	return true;
}

void trap_proceed(struct tracee *tracee, long result)
{
	while (result == -EDEFERRED && tracee->action.kind == ACTION_INSTALL) {
		if (!run_install(tracee, &result))
			return;
	}
	if (result == -ESLEEP)
		prepare_sleep(tracee);
	else if (result != -EDEFERRED) {
		finish(tracee, result);
		return;
	}
	if (tracee->action.kind == ACTION_CONTINUE)
		run_continue(tracee);
	else if (tracee->action.kind == ACTION_REPEAT)
		run_repeat(tracee);
	else
		run_substitute(tracee);
}

void trap_serve(struct tracee *tracee, const struct syscall *call)
{
	long result;

	/* A sleep that no handler ended is being made again, and keeps its deadline. */
	if (tracee->timeout_at && tracee->action.then == slept &&
	    syscall_equal(call, &tracee->call))
		tracee->waiter.deadline = tracee->timeout_at;
	tracee->call = *call;
	tracee->cloning_since = 0;
	tracee->timeout_at = 0;
	tracee->may_fail_with_eintr = false;
	if (!channel_guard(tracee, &result))
		result = trap_hooks->serve(tracee);
	trap_proceed(tracee, result);
}
