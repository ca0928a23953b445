#include "sentry/huddle.h"

#include "sentry/task.h"

/* One begins at a fork, or when a thread has made so many calls, each so soon after the last. */
#define STREAK 3
#define STREAK_GAP_NS (2 * NS_PER_MS)

/* After that the host is free to choose a better processor. */
#define DURATION_NS (8 * NS_PER_MS)

/* A call from elsewhere may have to wait for this processor, so parallel work puts huddles off. */
#define BACKOFF_NS (100 * NS_PER_MS)

/* A thread, its child, and so on. Each waits for the next, and the last is at work. */
#define MAX_MEMBERS 4

static struct task *members[MAX_MEMBERS];
static size_t member_count;
static cpu_set_t own_cpus;
static int64_t not_before;

static void set_cpus(pid_t tid, const cpu_set_t *cpus)
{
	sched_setaffinity(tid, sizeof(*cpus), cpus);
}

static void on_timer(struct timer *timer)
{
	huddle_end();
}

static struct timer ending = { .fire = on_timer };

void huddle_end(void)
{
	if (member_count == 0)
		return;
	for (; member_count > 0; member_count--)
		set_cpus(members[member_count - 1]->tracee.tid,
			 &members[member_count - 1]->huddle.cpus);
	set_cpus(0, &own_cpus);
	timer_stop(&ending);
}

static void begin(struct task *task, int64_t now)
{
	cpu_set_t *cpus = &task->huddle.cpus, here;
	int cpu = sched_getcpu();

	not_before = now + BACKOFF_NS;
	if (cpu < 0 || sched_getaffinity(task->tracee.tid, sizeof(*cpus), cpus) < 0 ||
	    !CPU_ISSET((size_t)cpu, cpus) ||
	    sched_getaffinity(0, sizeof(own_cpus), &own_cpus) < 0 || CPU_COUNT(&own_cpus) == 1)
		return;
	CPU_ZERO(&here);
	CPU_SET((size_t)cpu, &here);
	if (sched_setaffinity(task->tracee.tid, sizeof(here), &here) < 0)
		return;
	set_cpus(0, &here);
	members[member_count++] = task;
	not_before = 0;
	timer_start(&ending, now + DURATION_NS);
}

static bool is_member(const struct task *task)
{
	for (size_t i = 0; i < member_count; i++) {
		if (members[i] == task)
			return true;
	}
	return false;
}

/* Whether the call would show the huddle, or start work that should have another processor. */
static bool needs_own_cpus(const struct syscall *call)
{
	return call->nr == __NR_sched_getaffinity || call->nr == __NR_sched_setaffinity ||
	       (call->nr == __NR_clone && call->arg[0] & CLONE_THREAD);
}

static bool is_streak(const struct task *task, int64_t now)
{
	static pid_t last_tid;
	static int64_t last_time;
	static int length;

	length = task->tracee.tid == last_tid && now - last_time < STREAK_GAP_NS ? length + 1 : 1;
	length = MIN(length, STREAK);
	last_tid = task->tracee.tid;
	last_time = now;
	return length == STREAK;
}

void huddle_note_call(struct task *task)
{
	const struct syscall *call = &task->tracee.call;
	const bool waits = call->nr == __NR_wait4 || call->nr == __NR_waitid;
	const bool forks =
		call->nr == __NR_vfork || call->nr == __NR_fork || call->nr == __NR_clone;
	const int64_t now = monotonic_ns();
	const bool streak = is_streak(task, now);

	if (needs_own_cpus(call)) {
		huddle_end();
	} else if (member_count == 0) {
		if ((streak || forks) && now >= not_before)
			begin(task, now);
	} else if (task != members[member_count - 1] && !waits) {
		not_before = is_member(task) ? 0 : now + BACKOFF_NS;
		huddle_end();
	}
	task->huddle.clones_pinned = is_member(task);
}

void huddle_note_child(struct task *child, const struct task *parent)
{
	if (!parent->huddle.clones_pinned)
		return;
	child->huddle.cpus = parent->huddle.cpus;
	if (member_count > 0 && member_count < MAX_MEMBERS && members[member_count - 1] == parent) {
		members[member_count++] = child;
		return;
	}
	set_cpus(child->tracee.tid, &child->huddle.cpus);
}

void huddle_note_exit(const struct task *task)
{
	size_t kept = 0;

	for (size_t i = 0; i < member_count; i++) {
		if (members[i] != task)
			members[kept++] = members[i];
	}
	if (member_count > 0 && kept == 0)
		set_cpus(0, &own_cpus);
	member_count = kept;
}
