/* What the parts of the platform share. Handlers use platform/trap.h. */
#pragma once

#include "platform/trap.h"

#include <sys/ptrace.h>

#define TRACE_OPTIONS                                                                           \
	(PTRACE_O_EXITKILL | PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | \
	 PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | PTRACE_O_TRACESECCOMP)

extern const struct trap_hooks *trap_hooks;

static inline bool is_restart_code(long result)
{
	return result <= -ERESTARTSYS && result >= -ERESTART_RESTARTBLOCK;
}

/* trap.c: carrying out what handlers decide. */

/* Serves a new call of a tracee in state NOTIFIED or AT_ENTRY. */
void trap_serve(struct tracee *tracee, const struct syscall *call);

/* Acts on what a handler or a step returned. */
void trap_proceed(struct tracee *tracee, long result);

/* Sends a tracee in state AT_ENTRY or AT_EXIT, whose `regs` are loaded, into its substitute. */
void trap_begin_substitute(struct tracee *tracee);

/* Interrupts a sleeping tracee that has been woken. Any stop makes the host forget that. */
void trap_rouse(struct tracee *tracee);

/* The stops on either side of a substitute. */
void trap_substitute_entered(struct tracee *tracee);
void trap_substitute_returned(struct tracee *tracee);

/* Frees all that the current call holds. */
void trap_end_call(struct tracee *tracee);

/* The `wake` of every tracee's waiter, and the `fire` of its timer. */
void trap_wake(struct waiter *waiter);
void trap_time_out(struct timer *timer);

/* tracee.c: ptrace stops. */

/* Ends a ptrace stop, in the way that the tracee's state calls for. */
void tracee_resume(struct tracee *tracee, int signal);

/*
 * Kills the process of a tracee that is in a state the sentry cannot account for. Not for one whose
 * registers are out of reach: that thread is ending already, perhaps by another's exec.
 */
void tracee_kill(struct tracee *tracee);

const struct list *tracee_list(void);

/*
 * For a wait outside the loop: a descriptor that polls readable when some thread has something to
 * report, and the way to reset it. tracee_collect_soon() must follow, for the reports passed over.
 */
int tracee_report_fd(void);
void tracee_forget_report(void);
void tracee_collect_soon(void);

/* Handles the report of the thread `which`, or with -1 of any. False if there is none. */
bool tracee_collect(pid_t which);

/* freeze.c: holding every thread. */

/* At a PTRACE_EVENT_STOP. Returns whether the thread is now held. */
bool freeze_offer(struct tracee *tracee);

/* At any stop where the host may be about to restart a call. */
void freeze_note_restart(struct tracee *tracee, const struct regs *regs);

void freeze_prepare_resume(struct tracee *tracee);

/* puppet.c: brings a thread that has been a puppet back to a PTRACE_EVENT_STOP. */
int puppet_rest(struct tracee *tracee);

/* restart.c: signals that meet calls. */

/* Handles the stop before `signal` is delivered. */
void restart_signal_stop(struct tracee *tracee, int signal);

/* follow.c: stops that a follower may want. Those that return bool tell whether it holds one. */

/* Comes first at every stop. */
void follow_note_stop(struct tracee *tracee);

/* Comes last, and returns the request that the follower needs the stop to end with. */
enum __ptrace_request follow_prepare_resume(struct tracee *tracee);

/* Either side of the guest's own call. */
bool follow_syscall_stop(struct tracee *tracee);

/* The guest's call is over, and the tracee is stopped with its `regs` loaded. */
bool follow_return(struct tracee *tracee);

/* A PTRACE_EVENT_STOP, and any other event but an exec. */
bool follow_trap(struct tracee *tracee, int signal);
bool follow_event(struct tracee *tracee, int event, unsigned long message);

/* The stub is about to start. The exec is offered once it has finished. */
void follow_exec(struct tracee *tracee, pid_t former_tid);

/* Holds the tracee, or resumes it with `signal`. */
void follow_signal(struct tracee *tracee, int signal);

/* witness.c: what a witness is told. Unless it says otherwise, each takes any tracee. */

void witness_inherit(struct tracee *child, const struct tracee *parent);

void witness_return(struct tracee *tracee, long result);

void witness_exec(struct tracee *tracee);
void witness_group_stop(struct tracee *tracee, int signal);
void witness_death(struct tracee *tracee, int status);

/* Whether a single step would take the tracee through a call unseen. */
bool witness_needs_call_stops(const struct tracee *tracee);

/* For a watched tracee whose stop is about to end. If true, witness_wake() will end it instead. */
bool witness_holds(struct tracee *tracee, int request, int signal);

/* notify.c: the seccomp listener. */

bool notify_active(void);

/* For a wait outside the loop: the listener or -1, and its next call if that is `tracee`'s. */
int notify_fd(void);
bool notify_receive_from(struct tracee *tracee, struct syscall *call);

void notify_reply(const struct tracee *tracee, long result);
void notify_continue(const struct tracee *tracee);

/* Installs the action's descriptor, and if `reply`, makes its number the result at once. */
int notify_add_fd(const struct tracee *tracee, const struct trap_action *action, bool reply);

/* Makes sure that the answer to this notification will not be lost to a signal. */
int notify_secure_reply(const struct tracee *tracee);

/* channel.c: descriptors for a stopped tracee, when there is no listener. */

/* Begins to deliver tracee->delivery. `done` gets the guest's number or an error. */
long channel_deliver(struct tracee *tracee, trap_step *done);

/* Puts a copy of `fd` in the guests' queue, and takes it out again if it is still there. */
void channel_send(int fd);
void channel_discard(void);

/* Whether the tracee may go on into its substitute. If not, the channel resumes it later. */
bool channel_admit(struct tracee *tracee);
void channel_leave(struct tracee *tracee);

/* Decides a call that would close or replace the guest's end. False if it is another call. */
bool channel_guard(struct tracee *tracee, long *result);
