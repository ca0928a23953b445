#include "sentry/translate.h"

#include "sentry/sys/args.h"

#include <sched.h>
#include <sys/ptrace.h>

/* Which arguments of clone() point to the two words. */
#define PARENT_WORD_ARGUMENT 2
#define CHILD_WORD_ARGUMENT 3

static pid_t signed_to_host(pid_t guest)
{
	return guest < 0 && guest != INT_MIN ? -pid_to_host(-guest) : pid_to_host(guest);
}

struct syscall translate_argument(struct syscall call, int index)
{
	const pid_t host = signed_to_host(int_arg(&call, index));

	if (host != int_arg(&call, index))
		call.arg[index] = (uint64_t)host;
	return call;
}

long translate_continue(struct task *task, int index)
{
	return trap_continue_as(&task->tracee, translate_argument(task->tracee.call, index),
				TRAP_PROMPT);
}

void translate_word(const struct task *task, guest_addr at)
{
	pid_t host;

	if (task_read(task, at, &host, sizeof(host)) < 0)
		return;

	const pid_t guest = pid_to_guest(host);
	if (guest != host)
		(void)task_write(task, at, &guest, sizeof(guest));
}

int translate_siginfo(struct task *task, struct syscall *call, int index)
{
	siginfo_t info;

	if (!pids_are_translated() || task_read(task, call->arg[index], &info, sizeof(info)) < 0 ||
	    !pids_siginfo_to_host(&info))
		return 0;
	return trap_scratch_copy(&task->tracee, &info, sizeof(info), &call->arg[index]);
}

static bool is_clone(const struct syscall *call)
{
	return call->nr == __NR_clone || call->nr == __NR_fork || call->nr == __NR_vfork;
}

static bool show_child(struct tracee *tracee, const struct syscall *call, long *result)
{
	if (is_clone(call) && *result > 0)
		*result = pid_to_guest((pid_t)*result);
	return false;
}

static void set_word(const struct task *task, guest_addr at, const struct task *child)
{
	const pid_t tid = pid_to_guest(child->tracee.tid);

	/* Linux ignores a fault here too. */
	(void)task_write(task, at, &tid, sizeof(tid));
}

/* The child writes this word itself, on its way to its first stop. */
static void set_child_word(struct tracee *tracee)
{
	const struct task *child = task_of(tracee);

	set_word(child, child->tid_word, child);
}

void translate_clone(struct task *child, struct task *parent)
{
	const struct syscall *call = &parent->tracee.call;

	if (pid_to_guest(child->tracee.tid) == child->tracee.tid || !is_clone(call))
		return;
	follow_results(&parent->tracee, show_child);
	if (parent->clone_flags & CLONE_PARENT_SETTID)
		set_word(parent, call->arg[PARENT_WORD_ARGUMENT], child);
	if (parent->clone_flags & CLONE_CHILD_SETTID) {
		child->tid_word = call->arg[CHILD_WORD_ARGUMENT];
		child->tracee.before_start = set_child_word;
	}
}

void translate_signal(struct tracee *tracee)
{
	siginfo_t info;

	if (pids_are_translated() && ptrace(PTRACE_GETSIGINFO, tracee->tid, NULL, &info) == 0 &&
	    pids_siginfo_to_guest(&info))
		ptrace(PTRACE_SETSIGINFO, tracee->tid, NULL, &info);
}
