#include "platform/procfs.h"
#include "platform/puppet.h"
#include "sentry/checkpoint/core.h"
#include "sentry/checkpoint/lineage.h"
#include "sentry/limits.h"
#include "sentry/pids.h"

#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define THREAD_FLAGS \
	(CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM)

static int survey_process(const struct process *process, struct lineage *lineage, struct buf *why)
{
	const bool is_zombie = !process_any_task(process);
	struct process_stat stat;

	if (procfs_process_stat(process->pid, &stat) < 0)
		return -ESRCH;
	/* Its parent has just died, and the sentry is about to wait for it. */
	if (is_zombie && stat.parent == getpid())
		return -ESRCH;
	if (stat.exit_signal && stat.exit_signal != SIGCHLD)
		return state_refuse_process(
			why, process,
			"was cloned to end with signal %d, which cannot be saved; "
			"let it end first",
			stat.exit_signal);
	lineage_add(lineage,
		    &(struct relative){
			    .pid = pid_to_guest(process->pid),
			    .parent = stat.parent == getpid() ? 0 : pid_to_guest(stat.parent),
			    .session = pid_to_guest(stat.session),
			    .group = pid_to_guest(stat.group),
			    .signals_parent = stat.exit_signal,
			    .is_zombie = is_zombie,
			    .wait_status = is_zombie ? stat.wait_status & ~WCOREFLAG : 0,
		    });
	list_for_each(task, &process->tasks, struct task, sibling) {
		if (task->tracee.tid != process->pid)
			lineage_add_thread(lineage, pid_to_guest(task->tracee.tid));
	}
	return 0;
}

static int survey(struct lineage *lineage, pid_t command, struct buf *why)
{
	struct plan plan = { 0 };
	pid_t culprit = 0;
	int err = 0;

	lineage->sentry = pid_to_guest(getpid());
	lineage->command = command ? pid_to_guest(command) : 0;
	list_for_each(process, process_list(), struct process, sibling) {
		if (err == 0 && process_find(process->pid))
			err = survey_process(process, lineage, why);
	}
	if (err == 0)
		err = lineage_plan(lineage, &plan, &culprit);
	free(plan.steps);
	if (err != -EOPNOTSUPP)
		return err;
	return state_refuse(
		why,
		"process %d is in a session or group that its parent or leader has left, "
		"which cannot be rebuilt; let it end first",
		culprit);
}

int family_check(pid_t command, struct buf *why)
{
	__attribute__((cleanup(lineage_free))) struct lineage lineage = { 0 };
	const int err = survey(&lineage, command, why);

	/* While guests run, the tree may change under the survey. */
	return err == -ECANCELED ? err : 0;
}

int family_save(struct saver *saver, pid_t command)
{
	__attribute__((cleanup(lineage_free))) struct lineage lineage = { 0 };
	autobuf struct buf part = { 0 };
	const int err = survey(&lineage, command, &saver->why);

	if (err < 0)
		return err;
	lineage_encode(&lineage, &part);
	return saver_put(saver, PART_LINEAGE, &part);
}

struct nursery {
	struct loader *loader;
	const struct lineage *lineage;
	struct task *founder, **slots;
};

static struct task *task_in(const struct nursery *nursery, int slot)
{
	return slot == SLOT_FOUNDER ? nursery->founder : nursery->slots[slot];
}

static int give_birth(struct task *parent, uint64_t flags, pid_t id, struct task **out)
{
	int err;

	limits_check_tasks();
	task_begin_clone(parent, flags);
	pids_name_newborn(id);

	struct tracee *child = puppet_clone(&parent->tracee, flags, &err);
	pids_name_newborn(0);
	task_end_clone(parent);
	if (!child)
		return err;
	*out = task_of(child);
	return 0;
}

static uint64_t fork_flags(const struct nursery *nursery, const struct step *step)
{
	const struct lineage *lineage = nursery->lineage;

	if (step->other == SLOT_FOUNDER)
		return CLONE_PARENT | SIGCHLD;
	return (size_t)step->slot < lineage->count && lineage->relatives[step->slot].signals_parent
		       ? SIGCHLD
		       : 0;
}

static long dismiss(struct task *standin, struct task *parent)
{
	const pid_t pid = standin->process->pid;
	long err = puppet_end(&standin->tracee, 0);

	if (err == 0 && parent)
		err = puppet_call(&parent->tracee,
				  SYSCALL(wait4, (uint64_t)pid, 0, __WALL | WNOHANG));
	/* So that it does not count as a zombie. */
	process_find(pid);
	return err;
}

static long start_session(struct loader *loader, struct task *leader)
{
	const long id = puppet_call(&leader->tracee, SYSCALL(setsid, 0));

	if (id < 0)
		return id;
	return descriptors_enter_session(loader, &leader->tracee,
					 (uint32_t)pid_to_guest((pid_t)id));
}

static long take_step(struct nursery *nursery, const struct step *step)
{
	struct task *task = nursery->slots[step->slot], *other = task_in(nursery, step->other);

	switch (step->kind) {
	case STEP_FORK:
		return give_birth(other, fork_flags(nursery, step), step->id,
				  &nursery->slots[step->slot]);
	case STEP_SETSID:
		return start_session(nursery->loader, task);
	case STEP_SETPGID:
		return puppet_call(&task->tracee,
				   SYSCALL(setpgid, 0, (uint64_t)other->process->pid));
	case STEP_ADOPT:
	case STEP_STOP_ADOPT:
		return puppet_call(&task->tracee, SYSCALL(prctl, PR_SET_CHILD_SUBREAPER,
							  step->kind == STEP_ADOPT));
	case STEP_DISMISS:
		return dismiss(task, step->other == SLOT_FOUNDER ? NULL : other);
	}
	return -EBADMSG;
}

static int complete(const struct nursery *nursery, size_t slot)
{
	const struct relative *relative = &nursery->lineage->relatives[slot];
	const pid_t *threads = nursery->lineage->threads;
	struct task *task = nursery->slots[slot], *thread;
	int err = 0;

	if (relative->is_zombie)
		return puppet_end(&task->tracee, relative->wait_status);
	for (size_t i = 0; err == 0 && i < relative->thread_count; i++)
		err = give_birth(task, THREAD_FLAGS, threads[relative->first_thread + i], &thread);
	return err;
}

static int grow(struct loader *loader, const struct lineage *lineage, const struct plan *plan,
		struct task *founder)
{
	autofree struct task **slots = xcalloc(plan->slot_count + 1, sizeof(struct task *));
	struct nursery nursery = { loader, lineage, founder, slots };
	long err = 0;

	audit_hush_lives(true);
	for (size_t i = 0; err >= 0 && i < plan->count; i++)
		err = take_step(&nursery, &plan->steps[i]);
	if (err >= 0)
		err = dismiss(founder, NULL);
	for (size_t i = 0; err >= 0 && i < lineage->count; i++)
		err = complete(&nursery, i);
	audit_hush_lives(false);
	for (size_t i = 0; err >= 0 && i < lineage->count; i++) {
		const struct relative *relative = &lineage->relatives[i];

		if (!relative->is_zombie)
			audit_spawn(slots[i]->process,
				    state_find_process((uint32_t)relative->parent));
	}
	return (int)MIN(err, 0);
}

int family_load(struct loader *loader, struct reader *payload, struct task *founder,
		struct task **command)
{
	__attribute__((cleanup(lineage_free))) struct lineage lineage = { 0 };
	struct plan plan = { 0 };
	pid_t culprit;
	int err = lineage_decode(payload, &lineage);

	if (err == 0 && lineage_plan(&lineage, &plan, &culprit) < 0)
		err = -EBADMSG;
	if (err == 0 && lineage.count)
		err = machine_check_processor(loader);
	if (err == 0) {
		pids_alias(getpid(), lineage.sentry);
		err = grow(loader, &lineage, &plan, founder);
	}
	free(plan.steps);
	if (err == -EAGAIN)
		return state_refuse(&loader->why,
				    "the host allows no more processes; raise its limit");
	if (err == 0 && lineage.command)
		*command = task_find(pid_to_host(lineage.command));
	return err;
}
