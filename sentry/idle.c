#include "sentry/idle.h"

#include "sentry/task.h"
#include "sentry/usage.h"

#include <signal.h>
#include <sys/signalfd.h>

#define ALARM_SIGNAL SIGVTALRM

/* Of timer_t: one on the CPU clock of each process. */
static struct buf alarms;
static void (*on_wake)(void);

void idle_end(void)
{
	for (size_t i = 0; i < alarms.length / sizeof(timer_t); i++)
		timer_delete(((timer_t *)(void *)alarms.data)[i]);
	buf_free(&alarms);
}

static void on_alarm(struct watch *watch, uint32_t events)
{
	struct signalfd_siginfo info;

	if (read(watch->fd, &info, sizeof(info)) > 0 && alarms.length > 0)
		on_wake();
}

static int watch_alarms(void)
{
	static struct watch signals = { .fd = -1, .ready = on_alarm };
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, ALARM_SIGNAL);
	if (signals.fd < 0) {
		sigprocmask(SIG_BLOCK, &set, NULL);
		signals.fd = check(signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC));
	}
	return signals.fd < 0 ? signals.fd : watch_start(&signals, EPOLLIN);
}

static int add_alarm(pid_t pid)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = ALARM_SIGNAL };
	const struct itimerspec at_once = { .it_value.tv_nsec = 1 };
	clockid_t clock;
	timer_t alarm;

	if (clock_getcpuclockid(pid, &clock) != 0 || timer_create(clock, &event, &alarm) < 0)
		return -ESRCH;
	buf_append(&alarms, &alarm, sizeof(alarm));
	return check(timer_settime(alarm, 0, &at_once, NULL));
}

bool idle_begin(void (*woken)(void))
{
	static int64_t earlier_ns = -1;
	const int64_t used_ns = usage_live_cpu_ns();
	int err = used_ns == earlier_ns ? watch_alarms() : -EBUSY;

	earlier_ns = used_ns;
	on_wake = woken;
	list_for_each(process, process_list(), struct process, sibling) {
		if (err >= 0 && process_any_task(process))
			err = add_alarm(process->pid);
	}
	if (err < 0)
		idle_end();
	return err >= 0;
}
