#include "sentry/usage.h"

#include "platform/procfs.h"
#include "sentry/task.h"

#include <stdio.h>

static int64_t ended_cpu_ns;

/* The newest thread, since a first thread that has exited shows no memory. */
static pid_t live_thread(const struct process *process)
{
	if (list_empty(&process->tasks))
		return 0;
	return container_of(process->tasks.prev, struct task, sibling)->tracee.tid;
}

/* Whether an older process counts the same memory, as between vfork() and exec. */
static bool is_counted(const struct process *process)
{
	if (!process->borrows_memory)
		return false;
	list_for_each(other, process_list(), struct process, sibling) {
		if (other == process)
			break;
		if (other->memory_id == process->memory_id && live_thread(other))
			return true;
	}
	return false;
}

static uint64_t kilobytes(const char *text, const char *key)
{
	uint64_t value;

	return procfs_field(text, key, 10, &value) < 0 ? 0 : value;
}

/* `exact` replaces the counts of resident and swapped pages. */
static uint64_t total(uint64_t (*exact)(pid_t tid))
{
	uint64_t sum = 0;

	list_for_each(process, process_list(), struct process, sibling) {
		pid_t tid = live_thread(process);
		char status[4096];

		if (!tid || is_counted(process) ||
		    procfs_read(tid, "status", status, sizeof(status)) < 0)
			continue;
		sum += kilobytes(status, "VmPTE") + kilobytes(status, "HugetlbPages");
		sum += exact ? exact(tid)
			     : kilobytes(status, "RssAnon") + kilobytes(status, "RssShmem") +
				       kilobytes(status, "VmSwap");
	}
	return sum * 1024;
}

uint64_t usage_memory_bound(void)
{
	return total(NULL);
}

/* The pages of memfds are left out, since the quota on files has them. */
static uint64_t shared_anonymous(pid_t tid)
{
	char path[32], line[PATH_MAX + 128];
	bool counts = false;
	uint64_t sum = 0;

	format_into(path, sizeof(path), "/proc/%d/smaps", tid);
	FILE *smaps = fopen(path, "re");
	if (!smaps)
		return 0;
	while (fgets(line, sizeof(line), smaps)) {
		/* A mapping's first line starts with its address, and the others with a capital. */
		if (line[0] < 'A' || line[0] > 'Z') {
			const char *name = strpbrk(line, "/[");

			counts = name && (skip_prefix(name, "/dev/zero") ||
					  skip_prefix(name, "[anon_shmem:"));
		} else if (counts) {
			sum += kilobytes(line, "Pss");
		}
	}
	(void)fclose(smaps);
	return sum;
}

static uint64_t proportional(pid_t tid)
{
	char rollup[2048];

	if (procfs_read(tid, "smaps_rollup", rollup, sizeof(rollup)) < 0)
		return 0;
	return kilobytes(rollup, "Pss_Anon") + kilobytes(rollup, "SwapPss") +
	       (kilobytes(rollup, "Pss_Shmem") ? shared_anonymous(tid) : 0);
}

uint64_t usage_memory(void)
{
	return total(proportional);
}

static int64_t cpu_ns(pid_t pid)
{
	struct timespec time;
	clockid_t clock;

	if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) < 0)
		return 0;
	return time.tv_sec * NS_PER_SEC + time.tv_nsec;
}

/* A process's first thread is the last to be reported, with the time of them all. */
static void note_ending(struct tracee *tracee)
{
	if (tracee->tid == task_of(tracee)->process->pid)
		ended_cpu_ns += cpu_ns(tracee->tid);
}

void usage_track_cpu(void)
{
	trap_before_reaping(note_ending);
}

int64_t usage_live_cpu_ns(void)
{
	int64_t sum = 0;

	list_for_each(process, process_list(), struct process, sibling) {
		if (live_thread(process))
			sum += cpu_ns(process->pid);
	}
	return sum;
}

int64_t usage_cpu_ns(void)
{
	return ended_cpu_ns + cpu_ns(0) + usage_live_cpu_ns();
}
