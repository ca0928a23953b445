#include "sentry/pids.h"

#include "sentry/ptrace/trace.h"
#include "sentry/table.h"
#include "sentry/task.h"

/*
 * An id is still shown after its end: by the wait that frees it, and by a signal that is queued.
 * Aliases are few even between sweeps: a birth makes one only if its host id is the guest id of a
 * restored one, and a host id has one at most.
 */
#define SWEEP_PERIOD_NS (20 * NS_PER_SEC)

void pids_translate(void)
{
	table_select(MAX(table_selected(), TABLE_TRANSLATING));
}

bool pids_are_translated(void)
{
	return table_selected() != TABLE_FRESH;
}

static void keep_ids_of(const struct process *process)
{
	alias_keep(process->pid);
	alias_keep(getpgid(process->pid));
	alias_keep(getsid(process->pid));
	list_for_each(task, &process->tasks, struct task, sibling)
		alias_keep(task->tracee.tid);
	/* To its tracer, a thread is a zombie until it has been waited for. */
	list_for_each(trace, &process->traces, struct trace, link) {
		alias_keep(trace->tid);
		alias_keep(trace->group);
	}
}

void pids_sweep(void)
{
	alias_keep(getpid());
	list_for_each(process, process_list(), struct process, sibling) {
		if (process_find(process->pid))
			keep_ids_of(process);
	}
	alias_sweep();
}

static void sweep_in_time(struct timer *timer)
{
	/* A wait that has freed an id may be among the stops that a pause leaves uncollected. */
	if (!trap_is_paused())
		pids_sweep();
	if (alias_count() > 0)
		timer_start(timer, monotonic_ns() + SWEEP_PERIOD_NS);
}

void pids_alias(pid_t host, pid_t guest)
{
	static struct timer sweeper = { .fire = sweep_in_time };

	alias_set(host, guest);
	if (!timer_pending(&sweeper))
		timer_start(&sweeper, monotonic_ns() + SWEEP_PERIOD_NS);
}

pid_t pids_spare(void)
{
	static pid_t last = HOST_PID_LIMIT;

	/* The host has no more ids than there are spares, so one is always free. */
	do
		last = last + 1 < GUEST_PID_LIMIT ? last + 1 : HOST_PID_LIMIT;
	while (alias_has_taken(last));
	return last;
}

static pid_t newborn;

void pids_name_newborn(pid_t guest)
{
	newborn = guest;
}

void pids_note_birth(pid_t host)
{
	/* The host hands out no id that a zombie, group or session still has. */
	alias_drop(host);
	if (newborn)
		pids_alias(host, newborn);
	else if (alias_has_taken(host))
		pids_alias(host, pids_spare());
}

/* Under any other code, an id in the siginfo_t is the sender's own word. */
static bool host_names_sender(const siginfo_t *info)
{
	return info->si_code == SI_USER || info->si_code == SI_TKILL ||
	       (info->si_signo == SIGCHLD && info->si_code >= CLD_EXITED &&
		info->si_code <= CLD_CONTINUED);
}

static bool change_sender(siginfo_t *info, pid_t (*translate)(pid_t pid))
{
	const pid_t sender = info->si_pid;

	if (host_names_sender(info))
		info->si_pid = translate(sender);
	return info->si_pid != sender;
}

bool pids_siginfo_to_host(siginfo_t *info)
{
	return change_sender(info, pid_to_host);
}

bool pids_siginfo_to_guest(siginfo_t *info)
{
	return change_sender(info, pid_to_guest);
}
