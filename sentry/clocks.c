#include "sentry/clocks.h"

#include "sentry/table.h"
#include "sentry/task.h"

/* Later deadlines never come, and are left as they are. */
#define MAX_DEADLINE_SECONDS (INT64_MAX / NS_PER_SEC)

void clocks_shift(void)
{
	table_select(TABLE_SHIFTING);
}

bool clocks_are_shifted(void)
{
	return table_selected() == TABLE_SHIFTING;
}

int64_t clocks_shift_of(const struct process *process, clockid_t clock)
{
	switch (clock) {
	case CLOCK_MONOTONIC:
	case CLOCK_MONOTONIC_RAW:
	case CLOCK_MONOTONIC_COARSE:
		return process->monotonic_shift;
	case CLOCK_BOOTTIME:
	case CLOCK_BOOTTIME_ALARM:
		return process->boottime_shift;
	default:
		return 0;
	}
}

static struct timespec add(struct timespec time, int64_t seconds, int64_t nanoseconds)
{
	time.tv_sec += seconds;
	time.tv_nsec += nanoseconds;

	const int carry = (time.tv_nsec >= NS_PER_SEC) - (time.tv_nsec < 0);
	return (struct timespec){ time.tv_sec + carry, time.tv_nsec - carry * NS_PER_SEC };
}

struct timespec clocks_to_guest(struct timespec now, int64_t shift)
{
	return add(now, shift / NS_PER_SEC, shift % NS_PER_SEC);
}

struct timespec clocks_to_host(struct timespec deadline, int64_t shift)
{
	const struct timespec zero = { 0 }, long_past = { .tv_nsec = 1 };

	if (deadline.tv_nsec < 0 || deadline.tv_nsec >= NS_PER_SEC ||
	    time_compare(deadline, zero) <= 0 || deadline.tv_sec >= MAX_DEADLINE_SECONDS)
		return deadline;
	deadline = add(deadline, -(shift / NS_PER_SEC), -(shift % NS_PER_SEC));
	return time_compare(deadline, zero) > 0 ? deadline : long_past;
}
