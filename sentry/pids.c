#include "sentry/pids.h"

#include "sentry/ptrace/trace.h"
#include "sentry/task.h"

/* An id is still shown after its end: by the wait that frees it, and by a signal that is queued. */
#define SWEEP_PERIOD_NS (30 * NS_PER_SEC)

/*
 * Their number is bounded even between sweeps. A birth makes one only if its host id is the guest
 * id of a restored one, and a host id has one alias at most.
 */
struct alias {
	pid_t host, guest;
	struct hash_link host_link, guest_link;
	struct list sibling;
	unsigned int idle_sweeps;
};

static struct hash_table by_host, by_guest;
static struct list aliases;
static bool translated;

void pids_translate(void)
{
	translated = true;
}

bool pids_are_translated(void)
{
	return translated;
}

static struct alias *of_host(pid_t host)
{
	return hash_first_match(&by_host, (uint64_t)host, offsetof(struct alias, host_link));
}

static struct alias *of_guest(pid_t guest)
{
	return hash_first_match(&by_guest, (uint64_t)guest, offsetof(struct alias, guest_link));
}

pid_t pid_to_host(pid_t guest)
{
	const struct alias *alias = of_guest(guest);

	if (alias)
		return alias->host;
	return of_host(guest) ? HOST_PID_LIMIT : guest;
}

pid_t pid_to_guest(pid_t host)
{
	const struct alias *alias = of_host(host);

	if (alias)
		return alias->guest;
	return of_guest(host) ? 0 : host;
}

static void drop(struct alias *alias)
{
	if (!alias)
		return;
	hash_remove(&by_host, &alias->host_link);
	hash_remove(&by_guest, &alias->guest_link);
	list_remove(&alias->sibling);
	free(alias);
}

static void keep(pid_t host)
{
	struct alias *alias = of_host(host);

	if (alias)
		alias->idle_sweeps = 0;
}

static void keep_ids_of(const struct process *process)
{
	keep(process->pid);
	keep(getpgid(process->pid));
	keep(getsid(process->pid));
	list_for_each(task, &process->tasks, struct task, sibling)
		keep(task->tracee.tid);
	/* To its tracer, a thread is a zombie until it has been waited for. */
	list_for_each(trace, &process->traces, struct trace, link) {
		keep(trace->tid);
		keep(trace->group);
	}
}

void pids_sweep(void)
{
	list_for_each(alias, &aliases, struct alias, sibling)
		alias->idle_sweeps++;
	keep(getpid());
	list_for_each(process, process_list(), struct process, sibling) {
		if (process_find(process->pid))
			keep_ids_of(process);
	}
	list_for_each(alias, &aliases, struct alias, sibling) {
		if (alias->idle_sweeps > 1)
			drop(alias);
	}
}

static void sweep_in_time(struct timer *timer)
{
	/* A wait that has freed an id may be among the stops that a pause leaves uncollected. */
	if (!trap_is_paused())
		pids_sweep();
	if (!list_empty(&aliases))
		timer_start(timer, monotonic_ns() + SWEEP_PERIOD_NS);
}

void pids_alias(pid_t host, pid_t guest)
{
	static struct timer sweeper = { .fire = sweep_in_time };

	drop(of_host(host));
	drop(of_guest(guest));
	if (host == guest)
		return;

	struct alias *alias = xcalloc(1, sizeof(*alias));
	alias->host = host;
	alias->guest = guest;
	hash_insert(&by_host, &alias->host_link, (uint64_t)host);
	hash_insert(&by_guest, &alias->guest_link, (uint64_t)guest);
	list_append(&aliases, &alias->sibling);
	if (!timer_pending(&sweeper))
		timer_start(&sweeper, monotonic_ns() + SWEEP_PERIOD_NS);
}

/* There are more of these than the host has ids, so one is always free. */
static pid_t spare_id(void)
{
	static pid_t last = HOST_PID_LIMIT;

	do
		last = last + 1 < GUEST_PID_LIMIT ? last + 1 : HOST_PID_LIMIT;
	while (of_guest(last));
	return last;
}

void pids_note_birth(pid_t host)
{
	/* The host hands out no id that a zombie, group or session still has. */
	drop(of_host(host));
	if (of_guest(host))
		pids_alias(host, spare_id());
}
