#include "sentry/observe/observe.h"

#include "sentry/observe/spectator.h"

#include <sys/socket.h>

static void on_signal(struct tracee *tracee, const siginfo_t *info)
{
	print_signal(task_of(tracee), info);
	incident_signal(task_of(tracee), info);
}

static void on_stop(struct tracee *tracee)
{
	incident_flush(task_of(tracee), true);
}

static void on_death(struct tracee *tracee, int status)
{
	incident_flush(task_of(tracee), false);
	print_death(task_of(tracee), status);
}

/* So a queue holds no more than what each thread says at one stop. */
static bool must_wait(struct tracee *tracee)
{
	list_for_each(spectator, spectator_list(), struct spectator, link) {
		if (!list_empty(&spectator->queue) &&
		    spectator_wants(spectator, task_of(tracee), OBSERVE_CALLS | OBSERVE_DENIALS))
			return true;
	}
	return false;
}

int observe_start(uint64_t job, unsigned int observed)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return last_error();
	spectator_new(ends[0], job, observed);
	if (observed & OBSERVE_DENIALS)
		incidents_listen();
	return ends[1];
}

void observe_command(struct task *task, const char *const *argv, const char *const *envp)
{
	static const struct witness_hooks hooks = {
		.entered = print_entry,
		.returned = print_return,
		.signalled = on_signal,
		.group_stopped = print_group_stop,
		.stopped = on_stop,
		.died = on_death,
		.must_wait = must_wait,
	};
	unsigned int observed = 0;

	list_for_each(spectator, spectator_list(), struct spectator, link) {
		if (spectator_wants(spectator, task, OBSERVE_CALLS | OBSERVE_DENIALS))
			observed |= spectator->observed;
	}
	if (observed)
		witness_begin(&task->tracee, &hooks, observed & OBSERVE_CALLS);
	if (observed & OBSERVE_CALLS)
		fast_path_bar(task);
	if (observed & OBSERVE_CALLS && argv)
		print_command(task, argv, envp);
}

static void flush_incidents(void)
{
	list_for_each(process, process_list(), struct process, sibling) {
		list_for_each(task, &process->tasks, struct task, sibling)
			incident_flush(task, false);
	}
}

void observe_end_job(uint64_t job)
{
	list_for_each(spectator, spectator_list(), struct spectator, link) {
		if (spectator->job != job)
			continue;
		flush_incidents();
		spectator_end(spectator, false);
		witness_wake();
	}
}

void observe_finish(void)
{
	if (list_empty(spectator_list()))
		return;
	list_for_each(process, process_list(), struct process, sibling) {
		list_for_each(task, &process->tasks, struct task, sibling) {
			if (task->tracee.witness.hooks)
				on_death(&task->tracee, SIGKILL);
		}
	}
	list_for_each(spectator, spectator_list(), struct spectator, link)
		spectator_end(spectator, true);
}
