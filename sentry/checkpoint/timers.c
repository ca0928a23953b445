/* Interval timers and POSIX timers. Each comes back with the time that it had left. */
#include "platform/procfs.h"
#include "platform/puppet.h"
#include "sentry/checkpoint/core.h"

#include <signal.h>
#include <sys/time.h>

#define INTERVAL_TIMERS 3

/* The host numbers a process's timers in order, so one is had only by making all before it. */
#define MAX_TIMER_ID (1 << 20)
#define SKIPS_PER_RUN 128

#define MAX_LISTING_BYTES (4u << 20)

/* A CPU clock's id holds a process's or thread's, complemented, above three bits of type. */
#define CLOCK_TYPE_BITS 3
#define CLOCK_TYPE_MASK 7
#define CLOCK_TYPE_FD 3

/* As it is stored. */
struct posix_timer {
	int32_t id, clock, signal, notify;
	int32_t thread; /* with SIGEV_THREAD_ID */
	int32_t unused;
	uint64_t value;
	struct itimerspec time;
};

static pid_t owner_of_clock(int32_t clock)
{
	return clock < 0 ? ~clock >> CLOCK_TYPE_BITS : 0;
}

static int32_t clock_with_owner(int32_t clock, pid_t owner)
{
	return clock < 0
		       ? (int32_t)(~(uint32_t)owner << CLOCK_TYPE_BITS) | (clock & CLOCK_TYPE_MASK)
		       : clock;
}

static bool fires_once(bool has_value, bool has_interval)
{
	return has_value && !has_interval;
}

static int put_interval_timers(struct buf *out, struct task *task, size_t *armed)
{
	struct itimerval timers[INTERVAL_TIMERS] = { 0 };
	struct syscall calls[INTERVAL_TIMERS];

	for (size_t i = 0; i < INTERVAL_TIMERS; i++)
		calls[i] = SYSCALL(getitimer, i, puppet_data() + i * sizeof(*timers));

	int err = puppet_run_all(&task->tracee, calls, INTERVAL_TIMERS);
	if (err == 0)
		err = task_read(task, puppet_data(), timers, sizeof(timers));
	if (err < 0)
		return err;
	/* The host starts the next period only when the last one's signal is taken. */
	if (!timerisset(&timers[ITIMER_REAL].it_value))
		timers[ITIMER_REAL].it_value = timers[ITIMER_REAL].it_interval;
	for (size_t i = 0; i < INTERVAL_TIMERS; i++)
		*armed += fires_once(timerisset(&timers[i].it_value),
				     timerisset(&timers[i].it_interval));
	buf_append(out, timers, sizeof(timers));
	return 0;
}

/* Reads "ID: 0\nsignal: 14/00\nnotify: signal/tid.12\nClockID: 1\n", and returns what follows. */
static const char *parse_timer(const char *text, struct posix_timer *timer)
{
	char *next;

	*timer = (struct posix_timer){ .id = (int32_t)strtol(text + strlen("ID:"), &next, 10) };
	if (!(text = skip_prefix(next, "\nsignal:")))
		return NULL;
	timer->signal = (int32_t)strtol(text, &next, 10);
	timer->value = strtoull(next + 1, &next, 16);
	if (!(text = skip_prefix(next, "\nnotify: ")) || !(next = strchr(text, '/')))
		return NULL;
	timer->notify = skip_prefix(text, "none") ? SIGEV_NONE : SIGEV_SIGNAL;
	if ((text = skip_prefix(next, "/tid."))) {
		timer->notify = SIGEV_THREAD_ID;
		timer->thread = pid_to_guest((pid_t)strtol(text, NULL, 10));
	}
	if (!(text = strstr(next, "ClockID:")))
		return NULL;
	timer->clock = (int32_t)strtol(text + strlen("ClockID:"), &next, 10);
	return next + (*next == '\n');
}

static bool is_set(struct timespec time)
{
	return time.tv_sec || time.tv_nsec;
}

static int put_posix_timer(struct buf *out, struct task *task, struct posix_timer *timer,
			   size_t *armed)
{
	const pid_t owner = owner_of_clock(timer->clock);
	long err = puppet_call(&task->tracee,
			       SYSCALL(timer_gettime, (uint64_t)timer->id, puppet_data()));

	if (err == 0)
		err = task_read(task, puppet_data(), &timer->time, sizeof(timer->time));
	if (err < 0)
		return (int)err;
	/* A timer whose thread or clock is gone never fires, but keeps its number. */
	if ((owner && !task_find(owner)) ||
	    (timer->notify == SIGEV_THREAD_ID && !task_by_guest_id(NULL, timer->thread)))
		*timer = (struct posix_timer){ timer->id, CLOCK_MONOTONIC, .notify = SIGEV_NONE };
	timer->clock = clock_with_owner(timer->clock, pid_to_guest(owner));
	*armed += fires_once(is_set(timer->time.it_value), is_set(timer->time.it_interval));
	buf_append(out, timer, sizeof(*timer));
	return 0;
}

static int compare_timers(const void *a, const void *b)
{
	return ((const struct posix_timer *)a)->id - ((const struct posix_timer *)b)->id;
}

static int list_timers(pid_t pid, struct buf *timers)
{
	autobuf struct buf listing = { 0 };
	const int err = procfs_read_all(pid, "timers", &listing, MAX_LISTING_BYTES);

	for (const char *text = listing.data; err == 0 && text && skip_prefix(text, "ID:");) {
		text = parse_timer(text, buf_extend(timers, sizeof(struct posix_timer)));
		if (!text)
			return -EPROTO;
	}
	if (timers->length)
		qsort(timers->data, timers->length / sizeof(struct posix_timer),
		      sizeof(struct posix_timer), compare_timers);
	return err;
}

int timers_check(const struct process *process, struct buf *why)
{
	autobuf struct buf list = { 0 };

	if (list_timers(process->pid, &list) < 0 || !list.length)
		return 0;

	const struct posix_timer *last = (const void *)(list.data + list.length - sizeof(*last));
	if (last->id < MAX_TIMER_ID)
		return 0;
	return state_refuse_process(
		why, process,
		"has made more than %d POSIX timers, so their numbers cannot be had "
		"again; let it end first",
		MAX_TIMER_ID);
}

int timers_put(struct buf *out, struct task *task, size_t *armed)
{
	autobuf struct buf list = { 0 };
	int err = put_interval_timers(out, task, armed);

	if (err == 0)
		err = list_timers(task->process->pid, &list);

	struct posix_timer *timers = (void *)list.data;
	const size_t count = list.length / sizeof(*timers);
	buf_put_u32(out, (uint32_t)count);
	for (size_t i = 0; err == 0 && i < count; i++)
		err = put_posix_timer(out, task, &timers[i], armed);
	return err;
}

static int skip_ids(struct task *task, int32_t from, int32_t to)
{
	struct syscall calls[2 * SKIPS_PER_RUN];
	int err = 0;

	while (err == 0 && from < to) {
		size_t count = 0;

		for (; from < to && count < ARRAY_SIZE(calls); from++) {
			calls[count++] = SYSCALL(timer_create, CLOCK_MONOTONIC, 0, puppet_data());
			calls[count++] = SYSCALL(timer_delete, (uint64_t)from);
		}
		err = puppet_run_all(&task->tracee, calls, count);
	}
	return err;
}

static int create_timer(struct task *leader, const struct posix_timer *timer)
{
	struct {
		struct sigevent event;
		struct itimerspec time;
		int id;
	} data = { { .sigev_value.sival_ptr = (void *)timer->value,
		     .sigev_signo = timer->signal,
		     .sigev_notify = timer->notify },
		   timer->time,
		   0 };
	/* The host does not tell whose "own" clock it is, so it is taken for the signalled
	 * thread's. */
	struct task *task = task_by_guest_id(leader, timer->thread);
	const struct task *owner = task_by_guest_id(task, owner_of_clock(timer->clock));

	if (!task || !owner || task->process != leader->process ||
	    (timer->clock < 0 && (timer->clock & CLOCK_TYPE_MASK) == CLOCK_TYPE_FD))
		return -EBADMSG;
	data.event._sigev_un._tid = task->tracee.tid;

	const int32_t clock = clock_with_owner(
		timer->clock, owner_of_clock(timer->clock) ? owner->tracee.tid : 0);
	const struct syscall calls[] = {
		SYSCALL(timer_create, (uint64_t)clock, puppet_data(),
			puppet_data() + offsetof(__typeof__(data), id)),
		SYSCALL(timer_settime, (uint64_t)timer->id, 0,
			puppet_data() + offsetof(__typeof__(data), time)),
	};
	const int err = task_write(task, puppet_data(), &data, sizeof(data));
	return err < 0 ? err : puppet_run_all(&task->tracee, calls, ARRAY_SIZE(calls));
}

static int load_interval_timers(struct reader *in, struct task *task)
{
	struct itimerval timers[INTERVAL_TIMERS] = { 0 };
	struct syscall calls[INTERVAL_TIMERS];
	size_t count = 0;

	reader_copy(in, timers, sizeof(timers));
	for (size_t i = 0; i < INTERVAL_TIMERS; i++) {
		if (timerisset(&timers[i].it_value))
			calls[count++] = SYSCALL(setitimer, i, puppet_data() + i * sizeof(*timers));
	}

	const int err = task_write(task, puppet_data(), timers, sizeof(timers));
	return err < 0 ? err : puppet_run_all(&task->tracee, calls, count);
}

int timers_load(struct reader *in, struct task *task)
{
	int err = load_interval_timers(in, task);
	int32_t next_id = 0;

	for (uint32_t count = reader_u32(in); err == 0 && count > 0; count--) {
		struct posix_timer timer = { 0 };

		reader_copy(in, &timer, sizeof(timer));
		if (in->failed || timer.id < next_id || timer.id >= MAX_TIMER_ID)
			return -EBADMSG;
		err = skip_ids(task, next_id, timer.id);
		if (err == 0)
			err = create_timer(task, &timer);
		next_id = timer.id + 1;
	}
	return err;
}
