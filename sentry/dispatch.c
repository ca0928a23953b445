#include "sentry/dispatch.h"

#include "fs/handle.h"
#include "fs/inotify_tap.h"
#include "net/egress.h"
#include "platform/denial.h"
#include "sentry/lock.h"
#include "sentry/ptrace/trace.h"
#include "sentry/sys/socket.h"
#include "sentry/table.h"
#include "sentry/task.h"
#include "sentry/translate.h"

static uint64_t served;

static void take_census(struct timer *timer)
{
	task_census();
}

static long run_handler(struct task *task, const struct syscall_row *row)
{
	static struct timer census = { .fire = take_census };
	int err = row->flags & REPEATABLE ? 0 : trap_commit(&task->tracee);

	if (err < 0)
		return err;
	/* Afterwards, since the handler's handles must last. */
	if (handle_census_due())
		timer_start(&census, 0);

	tap_drain();
	denial_set_caller(&task->tracee);
	audit_begin_call(task);
	long result = row->handler(task, &task->tracee.call);
	denial_set_caller(NULL);
	audit_end_call(result);
	tap_drain();
	fast_path_review(task);
	return result;
}

static long decide(struct tracee *tracee, long unused)
{
	const struct syscall_row *row = syscall_row(tracee->call.nr);
	struct task *task = task_of(tracee);

	/* It has come back from any earlier clone, which must have failed if it is still noted. */
	task_end_clone(task);

	/* Only a guest's own filter sends such a call here, and that has no tracer to ask. */
	if (row->kind == ROW_ABSENT || syscall_passes(&tracee->call))
		return -ENOSYS;
	if (row->kind == ROW_SERVE)
		return run_handler(task, row);
	deny((struct denial){
		DENIAL_CALL, row->name, row->note[0] ? row->note : "These arguments are refused",
		.harmless = row->error == ENOSYS || row->error == EOPNOTSUPP, .tracee = tracee });
	return -row->error;
}

static long serve(struct tracee *tracee)
{
	long result = fast_path_prepare(task_of(tracee));

	served++;
	huddle_note_call(task_of(tracee));
	if (!result)
		result = lock_catch_up(task_of(tracee), decide);
	return result ? result : decide(tracee, 0);
}

int dispatch_init(void)
{
	static const struct trap_hooks hooks = {
		.serve = serve,
		.passes = syscall_passes,
		.pipe_broke = socket_pipe_broke,
		.signalled = translate_signal,
		.cloned = task_cloned,
		.execed = task_execed,
		.stopped = trace_stopped,
		.exited = task_exited,
	};

	return trap_init(&hooks);
}

uint64_t dispatch_denied(void)
{
	egress_catch_up();
	return denial_count();
}

uint64_t dispatch_served(void)
{
	return served;
}
