/* Linked into a sentry, shifts the clocks of each command's first program. */
#include "test/aliased/shifts.h"

#include "sentry/clocks.h"
#include "sentry/task.h"

void real_commit(struct task *task) __asm__("__real_exec_commit");
void commit(struct task *task) __asm__("__wrap_exec_commit");

__attribute__((constructor)) static void shift(void)
{
	pids_translate();
	clocks_shift();
}

void commit(struct task *task)
{
	/* It has made no call yet. */
	if (task->tracee.call.nr < 0) {
		task->process->monotonic_shift = TEST_MONOTONIC_SHIFT;
		task->process->boottime_shift = TEST_BOOTTIME_SHIFT;
	}
	real_commit(task);
}
