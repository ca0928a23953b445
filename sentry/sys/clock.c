/* Calls that name a clock: the CPU clocks of processes, and those that sentry/clocks.h shifts. */
#include "sentry/sys/clock.h"

#include "platform/procfs.h"
#include "sentry/clocks.h"
#include "sentry/handlers.h"
#include "sentry/sys/args.h"

#include <linux/futex.h>

/* A CPU clock's id holds a process's, complemented, above three bits of type. */
#define CLOCK_TYPE_BITS 3
#define CLOCK_TYPE_FD 3

/* The text of /proc/PID/timers for a hundred thousand of them. */
#define MAX_TIMERS_SIZE (8 << 20)

int clock_translate(struct syscall *call)
{
	const unsigned int clock = (unsigned int)call->arg[0];
	const unsigned int type = clock % (1U << CLOCK_TYPE_BITS);
	const pid_t guest = (pid_t)(~clock >> CLOCK_TYPE_BITS), host = pid_to_host(guest);

	if (int_arg(call, 0) >= 0)
		return 0;
	if (type == CLOCK_TYPE_FD || !guest_id_exists(guest))
		return -EINVAL;
	if (host != guest)
		call->arg[0] = ~(unsigned int)host << CLOCK_TYPE_BITS | type;
	return 0;
}

static long continue_on_clock(struct task *task, struct syscall call, enum trap_blocking blocking)
{
	const int err = clock_translate(&call);

	return err < 0 ? err : trap_continue_as(&task->tracee, call, blocking);
}

#define NAMES_CLOCK(name, blocking)                                    \
	long sys_##name(struct task *task, const struct syscall *call) \
	{                                                              \
		return continue_on_clock(task, *call, blocking);       \
	}

NAMES_CLOCK(clock_gettime, TRAP_PROMPT)
NAMES_CLOCK(clock_getres, TRAP_PROMPT)
NAMES_CLOCK(clock_nanosleep, TRAP_MAY_BLOCK)
NAMES_CLOCK(timer_create, TRAP_PROMPT)

long shift_clock_gettime(struct task *task, const struct syscall *call)
{
	const int64_t shift = clocks_shift_of(task->process, int_arg(call, 0));
	struct timespec now;

	if (!shift)
		return sys_clock_gettime(task, call);
	if (clock_gettime(int_arg(call, 0), &now) < 0)
		return last_error();
	now = clocks_to_guest(now, shift);
	return task_write(task, call->arg[1], &now, sizeof(now));
}

int clock_shift_deadline(struct task *task, struct syscall *call, int index, clockid_t clock)
{
	const int64_t shift = clocks_shift_of(task->process, clock);
	struct timespec deadline;

	if (!shift || !call->arg[index])
		return 0;
	if (task_read(task, call->arg[index], &deadline, sizeof(deadline)) < 0)
		return -EFAULT;
	deadline = clocks_to_host(deadline, shift);
	return trap_scratch_copy(&task->tracee, &deadline, sizeof(deadline), &call->arg[index]);
}

static long wait_until(struct task *task, struct syscall call, int index, clockid_t clock)
{
	const int err = clock_shift_deadline(task, &call, index, clock);

	return err < 0 ? err : trap_continue_as(&task->tracee, call, TRAP_MAY_BLOCK);
}

long shift_clock_nanosleep(struct task *task, const struct syscall *call)
{
	if (int_arg(call, 0) < 0)
		return sys_clock_nanosleep(task, call);
	return wait_until(task, *call, 2, int_arg(call, 0));
}

long shift_futex(struct task *task, const struct syscall *call)
{
	if ((int_arg(call, 1) & FUTEX_CMD_MASK) != FUTEX_WAIT_BITSET)
		return translate_futex(task, call);
	return wait_until(task, *call, 3, CLOCK_MONOTONIC);
}

long shift_futex_waitv(struct task *task, const struct syscall *call)
{
	return wait_until(task, *call, 3, int_arg(call, 4));
}

long shift_futex_wait(struct task *task, const struct syscall *call)
{
	return wait_until(task, *call, 4, int_arg(call, 5));
}

/* `find_clock` gives CLOCK_REALTIME where the host will refuse the call, or a negative errno. */
static long set_timer(struct task *task, struct syscall call,
		      int (*find_clock)(const struct task *task, int timer))
{
	const struct process *process = task->process;
	struct itimerspec setting;

	if ((!process->monotonic_shift && !process->boottime_shift) || !call.arg[2])
		return trap_continue(&task->tracee, TRAP_PROMPT);

	const int clock = find_clock(task, int_arg(&call, 0));
	int err = clock < 0 ? clock : task_read(task, call.arg[2], &setting, sizeof(setting));
	if (err < 0)
		return err;
	setting.it_value = clocks_to_host(setting.it_value, clocks_shift_of(process, clock));
	err = trap_scratch_copy(&task->tracee, &setting, sizeof(setting), &call.arg[2]);
	return err < 0 ? err : trap_substitute(&task->tracee, call, TRAP_PROMPT, NULL);
}

/* CPU clocks are no more shifted than the wall clock is. */
static int clock_in(const char *text, const char *key)
{
	uint64_t clock;

	return procfs_field(text, key, 10, &clock) < 0 || clock > CLOCK_TAI ? CLOCK_REALTIME
									    : (int)clock;
}

static int clock_of_timerfd(const struct task *task, int fd)
{
	char name[32], info[512];

	format_into(name, sizeof(name), "fdinfo/%d", fd);

	const ssize_t length = procfs_read(task->tracee.tid, name, info, sizeof(info));
	if (length < 0)
		return length == -ENOENT ? CLOCK_REALTIME : -ENOMEM;
	return clock_in(info, "clockid");
}

static int clock_of_timer(const struct task *task, int timer)
{
	autofree char *path = xasprintf("%d/timers", task->tracee.tid);
	autofree char *heading = xasprintf("\nID: %d\n", timer);
	autoclose int fd = check(openat(procfs_fd(), path, O_RDONLY | O_CLOEXEC));
	autobuf struct buf timers = { 0 };

	buf_printf(&timers, "\n");
	if (fd < 0 || buf_read_all(&timers, fd, MAX_TIMERS_SIZE) < 0)
		return fd == -ENOENT ? -ENOTSUP : -ENOMEM;

	const char *entry = strstr(timers.data, heading);
	return entry ? clock_in(entry, "ClockID") : CLOCK_REALTIME;
}

long shift_timerfd_settime(struct task *task, const struct syscall *call)
{
	return set_timer(task, *call, clock_of_timerfd);
}

long shift_timer_settime(struct task *task, const struct syscall *call)
{
	return set_timer(task, *call, clock_of_timer);
}
