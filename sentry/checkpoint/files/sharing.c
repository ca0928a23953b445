/*
 * What guests have in common, found without kcmp(): a flag that is changed in one place shows in
 * the others. Every guest is frozen, and each flag is put back.
 *
 * Among descriptors that look alike, each in turn sets O_NONBLOCK to one bit of its rank. An open
 * file is left with the bit of the last of its descriptors, so one round for each bit tells all of
 * them which that is. Nothing that leads outside is touched.
 */
#include "sentry/checkpoint/files/descriptor.h"

/* Of a descriptor: how many look like it, its rank among those, and that of its file's last. */
struct ballot {
	size_t rivals, rank, last;
};

/* Whether all that look alike may be taken for one open file. */
static bool is_single(const struct descriptor *descriptor)
{
	return descriptor->type == FILE_OUTSIDE || descriptor->type == FILE_SOCKET ||
	       descriptor->type == FILE_INOTIFY;
}

/* Returns the most rivals that any has. */
static size_t rank_all(const struct table *table, struct ballot *ballots)
{
	size_t most = 0;

	for (size_t first = 0, end = 0; first < table->count; first = end) {
		while (end < table->count &&
		       descriptors_look_alike(table->sorted[first], table->sorted[end]))
			end++;

		const size_t rivals = is_single(table->sorted[first]) ? 1 : end - first;
		for (size_t i = first; i < end; i++)
			ballots[i] = (struct ballot){ .rivals = rivals, .rank = i - first };
		most = MAX(most, rivals);
	}
	return most;
}

/* With no `bit`, puts the flags back. A failure does not keep it from the other processes. */
static int set_flags(const struct table *table, const struct ballot *ballots, size_t bit)
{
	autobuf struct buf calls = { 0 };
	int err = 0;

	for (size_t i = 0; i < table->count; i++) {
		const struct descriptor *descriptor = &table->all[i];
		const struct ballot *ballot = &ballots[descriptor->place];
		const int flags = descriptor->flags ^ (ballot->rank & bit ? O_NONBLOCK : 0);

		if (ballot->rivals > MAX(bit, 1))
			buf_append(&calls,
				   &SYSCALL(fcntl, (uint64_t)descriptor->number, F_SETFL,
					    (uint64_t)flags),
				   sizeof(struct syscall));
		if (!calls.length ||
		    (i + 1 < table->count && descriptor[1].task == descriptor->task))
			continue;

		const int failure = puppet_run_all(&descriptor->task->tracee, (void *)calls.data,
						   calls.length / sizeof(struct syscall));
		err = err < 0 ? err : failure;
		buf_truncate(&calls, 0);
	}
	return err;
}

static int read_flags(const struct table *table, struct ballot *ballots, size_t bit)
{
	for (size_t i = 0; i < table->count; i++) {
		const struct descriptor *descriptor = table->sorted[i];
		struct fd_info info;

		if (ballots[i].rivals <= bit)
			continue;
		if (procfs_fd_info(descriptor->task->tracee.tid, descriptor->number, &info) < 0)
			return -ESRCH;
		if ((info.flags ^ descriptor->flags) & O_NONBLOCK)
			ballots[i].last |= bit;
	}
	return 0;
}

int sharing_find(struct table *table)
{
	autofree struct ballot *ballots = xcalloc(table->count + 1, sizeof(*ballots));
	const size_t most = rank_all(table, ballots);
	int err = 0;

	for (size_t bit = 1; err == 0 && bit < most; bit <<= 1) {
		err = set_flags(table, ballots, bit);
		if (err == 0)
			err = read_flags(table, ballots, bit);
	}

	const int put_back = set_flags(table, ballots, 0);
	if (err < 0 || put_back < 0)
		return err < 0 ? err : put_back;
	for (size_t i = 0; i < table->count; i++) {
		if (ballots[i].last >= ballots[i].rivals)
			return -ESTALE;
		table->sorted[i]->file = table->sorted[i - ballots[i].rank + ballots[i].last];
	}
	table_sort(table);
	return 0;
}

static int set_close_on_exec(const struct descriptor *descriptor, bool on)
{
	return (int)puppet_call(&descriptor->task->tracee,
				SYSCALL(fcntl, (uint64_t)descriptor->number, F_SETFD, on));
}

static bool sees_flip(struct task *task, const struct descriptor *flipped)
{
	return puppet_call(&task->tracee, SYSCALL(fcntl, (uint64_t)flipped->number, F_GETFD)) ==
	       (flipped->close_on_exec ? 0 : FD_CLOEXEC);
}

/* close_range() can give a thread a table of its own, unseen. */
static int check_threads(const struct descriptor *probe, struct buf *why)
{
	const struct process *process = probe->task->process;
	bool together = true;
	int err = set_close_on_exec(probe, !probe->close_on_exec);

	if (err < 0)
		return err;
	list_for_each(task, &process->tasks, struct task, sibling)
		together = together && sees_flip(task, probe);
	err = set_close_on_exec(probe, probe->close_on_exec);
	if (together)
		return err;
	return state_refuse_process(
		why, process, "has a thread with descriptors of its own; let that thread end");
}

int sharing_check_tables(const struct table *table, struct buf *why)
{
	int err = 0;

	for (size_t i = 0; err == 0 && i < table->count; i++) {
		const struct descriptor *first = &table->all[i];
		const struct list *threads = &first->task->process->tasks;

		if ((i == 0 || first[-1].task != first->task) && threads->next != threads->prev)
			err = check_threads(first, why);
	}
	return err;
}
