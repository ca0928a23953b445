#include "platform/procfs.h"
#include "platform/puppet.h"
#include "sentry/checkpoint/core.h"

#include <linux/membarrier.h>
#include <sys/prctl.h>

#ifndef PR_SET_MDWE
#define PR_SET_MDWE 65
#define PR_GET_MDWE 66
#endif

#define ARCH_GET_TILE_PERMISSION 0x1022
#define ARCH_ASK_TILE_PERMISSION 0x1023
#define TILE_DATA 18

#define LIMIT_COUNT 16

/* What the host keeps for a process, as it is stored and as it lies in a puppet's data. */
struct process_settings {
	struct rlimit limits[LIMIT_COUNT];
	uint64_t vector_permissions;
	uint32_t is_subreaper, no_huge_pages, write_xor_execute;
	uint32_t barriers; /* the MEMBARRIER_CMD_REGISTER_* that it has used */
};

#define AT(member) (puppet_data() + offsetof(struct process_settings, member))

/* Each is refused until it has been registered, by the command that is the next bit. */
static const uint32_t barriers[] = {
	MEMBARRIER_CMD_PRIVATE_EXPEDITED,
	MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE,
	MEMBARRIER_CMD_PRIVATE_EXPEDITED_RSEQ,
};

int process_check(const struct process *process, struct buf *why)
{
	const struct task *leader = leader_of(process);
	struct process_stat stat;

	if (process->is_entangled)
		return state_refuse_process(
			why, process,
			"shares its memory, descriptors or folders in a way that neither "
			"threads nor forks do, which cannot be saved; let it end first");
	/* One that is exiting looks the same for a moment, but has no other thread asleep. */
	if (procfs_process_stat(process->pid, &stat) == 0 && stat.state == 'Z' && leader) {
		const struct task *next = list_next(&process->tasks, leader, struct task, sibling);

		if (next && procfs_process_stat(next->tracee.tid, &stat) == 0 && stat.state == 'S')
			return state_refuse_process(
				why, process,
				"has outlived its first thread, which cannot be "
				"saved; let it end first");
	}
	return timers_check(process, why);
}

static int ask_settings(struct task *task, struct process_settings *settings)
{
	enum {
		HUGE_PAGES,
		WRITE_XOR_EXECUTE,
		FIXED = 4,
		BARRIERS = FIXED + LIMIT_COUNT
	};
	struct syscall calls[BARRIERS + ARRAY_SIZE(barriers)] = {
		[HUGE_PAGES] = SYSCALL(prctl, PR_GET_THP_DISABLE),
		[WRITE_XOR_EXECUTE] = SYSCALL(prctl, PR_GET_MDWE),
		SYSCALL(prctl, PR_GET_CHILD_SUBREAPER, AT(is_subreaper)),
		SYSCALL(arch_prctl, ARCH_GET_TILE_PERMISSION, AT(vector_permissions)),
	};
	long results[ARRAY_SIZE(calls)];

	for (size_t i = 0; i < LIMIT_COUNT; i++)
		calls[FIXED + i] =
			SYSCALL(prlimit64, 0, i, 0, AT(limits) + i * sizeof(struct rlimit));
	for (size_t i = 0; i < ARRAY_SIZE(barriers); i++)
		calls[BARRIERS + i] = SYSCALL(membarrier, barriers[i]);

	int err = task_write(task, puppet_data(), settings, sizeof(*settings));
	if (err == 0)
		err = puppet_run(&task->tracee, calls, ARRAY_SIZE(calls), results);
	if (err == 0)
		err = task_read(task, puppet_data(), settings, sizeof(*settings));
	if (err < 0)
		return err;
	settings->limits[RLIMIT_CORE] = task->process->core_limit;
	settings->no_huge_pages = results[HUGE_PAGES] > 0;
	settings->write_xor_execute = (uint32_t)MAX(results[WRITE_XOR_EXECUTE], 0);
	for (size_t i = 0; i < ARRAY_SIZE(barriers); i++)
		settings->barriers |= results[BARRIERS + i] == 0 ? barriers[i] << 1 : 0;
	return (int)MIN(results[FIXED], 0);
}

int process_save(struct saver *saver, struct process *process)
{
	const struct proc_settings *proc = &process->proc_settings;
	struct task *task = leader_of(process);
	struct process_settings settings = { 0 };
	autobuf struct buf part = { 0 };
	int err = ask_settings(task, &settings);

	buf_put_u32(&part, (uint32_t)pid_to_guest(process->pid));
	buf_append(&part, &settings, sizeof(settings));
	buf_put_u32(&part, process->dumpable);
	buf_put_u32(&part, (uint32_t)proc->oom_score_adj);
	buf_put_u32(&part, proc->has_coredump_filter);
	buf_put_u32(&part, proc->coredump_filter);
	buf_put_u32(&part, proc->has_loginuid);
	buf_put_u32(&part, proc->loginuid);
	persona_put_path(&part, process->exe);
	machine_put_clocks(&part, process);
	if (err == 0)
		err = signals_put(&part, task);
	return err < 0 ? err : saver_put(saver, PART_PROCESS, &part);
}

/* No limit rises above what this sandbox gives. The core limit is virtual. */
static size_t add_limits(struct syscall *calls, struct process_settings *settings, pid_t pid)
{
	size_t count = 0;

	for (size_t i = 0; i < LIMIT_COUNT; i++) {
		struct rlimit *wanted = &settings->limits[i], now;

		if (i == RLIMIT_CORE || prlimit(pid, i, NULL, &now) < 0)
			continue;
		wanted->rlim_max = MIN(wanted->rlim_max, now.rlim_max);
		wanted->rlim_cur = MIN(wanted->rlim_cur, wanted->rlim_max);
		if (wanted->rlim_cur != now.rlim_cur || wanted->rlim_max != now.rlim_max)
			calls[count++] = SYSCALL(prlimit64, 0, i, AT(limits) + i * sizeof(now), 0);
	}
	return count;
}

static int apply_settings(struct task *task, struct process_settings *settings)
{
	struct syscall calls[LIMIT_COUNT + ARRAY_SIZE(barriers) + 4];
	size_t count = add_limits(calls, settings, task->process->pid);

	task->process->core_limit = settings->limits[RLIMIT_CORE];
	for (size_t i = 0; i < ARRAY_SIZE(barriers); i++) {
		if (settings->barriers & barriers[i] << 1)
			calls[count++] = SYSCALL(membarrier, barriers[i] << 1);
	}
	if (settings->is_subreaper)
		calls[count++] = SYSCALL(prctl, PR_SET_CHILD_SUBREAPER, 1);
	if (settings->no_huge_pages)
		calls[count++] = SYSCALL(prctl, PR_SET_THP_DISABLE, 1);
	if (settings->write_xor_execute)
		calls[count++] = SYSCALL(prctl, PR_SET_MDWE, settings->write_xor_execute);
	if (settings->vector_permissions >> TILE_DATA & 1)
		calls[count++] = SYSCALL(arch_prctl, ARCH_ASK_TILE_PERMISSION, TILE_DATA);

	const int err = task_write(task, puppet_data(), settings, sizeof(*settings));
	return err < 0 ? err : puppet_run_all(&task->tracee, calls, count);
}

int process_load(struct loader *loader, struct task *task, struct reader *payload)
{
	struct process *process = task->process;
	struct proc_settings *proc = &process->proc_settings;
	struct process_settings settings = { 0 };

	reader_copy(payload, &settings, sizeof(settings));
	process->dumpable = reader_u32(payload);
	proc->oom_score_adj = (int)reader_u32(payload);
	proc->has_coredump_filter = reader_u32(payload);
	proc->coredump_filter = reader_u32(payload);
	proc->has_loginuid = reader_u32(payload);
	proc->loginuid = reader_u32(payload);

	/* Only /proc/PID/exe needs it. */
	node_put(take_ptr(&process->exe));
	(void)persona_find(loader, reader_string(payload), 0, &process->exe);
	machine_load_clocks(payload, process);

	/* Before the limits, one of which bounds the pending signals. */
	int err = payload->failed ? -EBADMSG : signals_load(payload, task);
	if (err == 0)
		err = reader_finish(payload);
	return err < 0 ? err : apply_settings(task, &settings);
}
