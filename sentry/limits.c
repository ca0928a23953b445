#include "sentry/limits.h"

#include "fs/overlay.h"
#include "fs/proc/proc.h"
#include "fs/quota.h"
#include "platform/procfs.h"
#include "sentry/idle.h"
#include "sentry/sandbox.h"
#include "sentry/usage.h"

#include <signal.h>
#include <sys/sysinfo.h>

/* How fast one CPU is taken to fill memory. */
#define BYTES_PER_NS 4

#define MIN_PERIOD_NS (2 * NS_PER_MS)
#define MAX_PERIOD_NS (2 * NS_PER_SEC)

/* Samples go on, this much slower, for a guest that runs only between the host's clock ticks. */
#define DORMANT_SLOWDOWN 32
#define MIN_DORMANT_PERIOD_NS NS_PER_SEC
#define MAX_DORMANT_PERIOD_NS (60 * NS_PER_SEC)

/* Sampling takes one part in this many of the sentry's time, at most. */
#define PERIOD_PER_COST 4

static struct limits limits;
static cpu_set_t cpus;
static uint64_t peak_memory;

/* What the last sample found: the time until a limit could be reached, and that all guests slept.
 */
static int64_t last_left = INT64_MAX;
static bool dormant;

/* Closed for each sample, so that guests cannot blind it by using up the sentry's descriptors. */
static int spare_fd = -1;

static _Noreturn void reach(enum limit_kind limit)
{
	sandbox_finish(SIGKILL, limit);
}

/* The exact figure is worked out only if the quick one is over `limit`. */
static uint64_t memory_used(uint64_t limit)
{
	uint64_t used = usage_memory_bound() + quota_used();

	return used > limit ? usage_memory() + quota_used() : used;
}

static int64_t time_to_fill(uint64_t limit, uint64_t used, enum limit_kind kind)
{
	if (!limit)
		return INT64_MAX;
	if (used > limit)
		reach(kind);
	return (int64_t)((limit - used) / BYTES_PER_NS);
}

static int64_t cpu_time_left(void)
{
	if (!limits.cpu_time_ms)
		return INT64_MAX;

	uint64_t used_ms = (uint64_t)(usage_cpu_ns() / NS_PER_MS);
	if (used_ms >= limits.cpu_time_ms)
		reach(LIMIT_CPU_TIME);
	return (int64_t)MIN(limits.cpu_time_ms - used_ms, INT32_MAX) * NS_PER_MS;
}

static void schedule(struct timer *timer, int64_t left, int64_t cost)
{
	int64_t period = MIN(left / MAX(CPU_COUNT(&cpus), 1), MAX_PERIOD_NS);

	timer_start(timer,
		    monotonic_ns() + MAX(MAX(period, MIN_PERIOD_NS), cost * PERIOD_PER_COST));
}

static int64_t dormant_period(int64_t left)
{
	int64_t period = MIN(left, MAX_DORMANT_PERIOD_NS / DORMANT_SLOWDOWN) * DORMANT_SLOWDOWN;

	return MAX(period, MIN_DORMANT_PERIOD_NS);
}

static int64_t time_to_first_limit(uint64_t memory)
{
	int64_t disk_left = time_to_fill(limits.disk_bytes, quota_used(), LIMIT_DISK);
	int64_t memory_left = time_to_fill(limits.memory_bytes, memory, LIMIT_MEMORY);
	int64_t cpu_left = cpu_time_left();

	return MIN(MIN(disk_left, memory_left), cpu_left);
}

static void sample(struct timer *timer)
{
	int64_t start = monotonic_ns();

	dormant = false;
	idle_end();
	close_fd(&spare_fd);
	proc_collect_writes();
	overlay_reclaim();

	uint64_t memory = memory_used(limits.memory_bytes ? limits.memory_bytes : UINT64_MAX);
	peak_memory = MAX(peak_memory, memory);

	int64_t left = last_left = time_to_first_limit(memory);
	spare_fd = fcntl(procfs_fd(), F_DUPFD_CLOEXEC, 0);
	/* While no guest can run, nothing is used, and the sentry has no cause to wake. */
	if (task_total() == 0 || trap_is_paused())
		return;
	dormant = idle_begin(limits_sample);
	if (dormant)
		timer_start(timer, start + dormant_period(left));
	else
		schedule(timer, left, monotonic_ns() - start);
}

static struct timer sampler = { .fire = sample };

void limits_sample(void)
{
	timer_stop(&sampler);
	sample(&sampler);
}

void limits_watch(void)
{
	if (timer_pending(&sampler) && !dormant)
		return;
	dormant = false;
	idle_end();
	schedule(&sampler, MIN(time_to_first_limit(quota_used()), last_left), 0);
}

/* The sentry is about to take `bytes` more for files than there seems to be room for. */
static void on_quota_full(uint64_t bytes)
{
	overlay_reclaim();
	if (!quota_fits(bytes))
		reach(LIMIT_DISK);
}

/* Starts from the present CPU, so that sandboxes do not all pick the same ones. */
static void choose_cpus(void)
{
	cpu_set_t allowed = cpus;
	size_t first = (size_t)MAX(sched_getcpu(), 0);

	CPU_ZERO(&cpus);
	for (size_t i = 0; i < CPU_SETSIZE && (uint32_t)CPU_COUNT(&cpus) < limits.cpus; i++) {
		if (CPU_ISSET((first + i) % CPU_SETSIZE, &allowed))
			CPU_SET((first + i) % CPU_SETSIZE, &cpus);
	}
	if (sched_setaffinity(0, sizeof(cpus), &cpus) < 0)
		sandbox_fail(EXIT_RUNSBX_FAILED,
			     "cannot limit the CPUs (%s); allow sched_setaffinity, or drop --cpus",
			     strerror(errno));
}

static void cap_file_size(void)
{
	struct rlimit size;

	getrlimit(RLIMIT_FSIZE, &size);
	size.rlim_cur = MIN(size.rlim_cur, limits.disk_bytes);
	size.rlim_max = MIN(size.rlim_max, limits.disk_bytes);
	setrlimit(RLIMIT_FSIZE, &size);
}

void limits_start(const struct limits *given)
{
	limits = *given;
	spare_fd = fcntl(procfs_fd(), F_DUPFD_CLOEXEC, 0);
	sched_getaffinity(0, sizeof(cpus), &cpus);
	if (limits.cpus)
		choose_cpus();
	if (limits.cpu_time_ms)
		usage_track_cpu();
	if (limits.disk_bytes && limits.cap_file_size)
		cap_file_size();
	quota_start(limits.disk_bytes ? limits.disk_bytes : INT64_MAX, on_quota_full);
	schedule(&sampler, time_to_first_limit(0), 0);
}

enum limit_kind limits_final_check(void)
{
	overlay_measure();
	if (!quota_fits(0))
		overlay_reclaim();
	return quota_fits(0) ? LIMIT_NONE : LIMIT_DISK;
}

void limits_check_tasks(void)
{
	limits_watch();
	if (limits.pids && task_count_reaches(limits.pids))
		reach(LIMIT_PIDS);
}

bool limits_shown_memory(uint64_t *total, uint64_t *used)
{
	struct sysinfo host;

	/* Near the host's size, the host's own figures say more: others use that memory too. */
	if (!limits.memory_bytes || sysinfo(&host) < 0 ||
	    limits.memory_bytes / host.mem_unit > host.totalram / 8 * 7)
		return false;
	uint64_t memory = memory_used(limits.memory_bytes);
	*total = limits.memory_bytes;
	*used = MIN(memory, *total);
	return true;
}

uint64_t limits_peak_memory(void)
{
	return peak_memory;
}

uint64_t limits_memory(void)
{
	return limits.memory_bytes;
}

const cpu_set_t *limits_cpus(void)
{
	return limits.cpus ? &cpus : NULL;
}
