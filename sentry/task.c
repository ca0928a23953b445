#include "sentry/task.h"

#include "fs/handle.h"
#include "platform/procfs.h"
#include "sentry/exec.h"
#include "sentry/futex.h"
#include "sentry/lock.h"
#include "sentry/ptrace/trace.h"
#include "sentry/translate.h"

#include <sched.h>
#include <signal.h>

#define MIN_ZOMBIES_PER_SWEEP 64

static struct hash_table by_pid;
static struct list processes;
static size_t task_count, clone_count, zombie_count;
static uint64_t births;
static uint64_t last_memory_id;

struct task *task_find(pid_t tid)
{
	struct tracee *tracee = tracee_find(tid);

	return tracee ? task_of(tracee) : NULL;
}

struct task *process_any_task(const struct process *process)
{
	return list_first(&process->tasks, struct task, sibling);
}

const struct list *process_list(void)
{
	return &processes;
}

static struct process *listed_process(pid_t pid)
{
	return hash_first_match(&by_pid, (uint64_t)pid, offsetof(struct process, link));
}

static void forget_zombie(struct process *process)
{
	hash_remove(&by_pid, &process->link);
	list_remove(&process->sibling);
	zombie_count--;
	cred_put(process->last_cred);
	free(process);
}

/* The sentry does not see a parent wait, after which the id may be any host process's. */
static bool is_still_zombie(pid_t pid)
{
	struct process_stat stat;

	if (kill(pid, 0) < 0 || procfs_process_stat(pid, &stat) < 0 || stat.state != 'Z')
		return false;
	return task_find(stat.parent) != NULL;
}

struct process *process_find(pid_t pid)
{
	struct process *process = listed_process(pid);

	if (!process || !list_empty(&process->tasks) || is_still_zombie(pid))
		return process;
	forget_zombie(process);
	return NULL;
}

static void sweep_zombies(void)
{
	list_for_each(process, &processes, struct process, sibling)
		process_find(process->pid);
}

struct task *task_by_guest_id(struct task *caller, pid_t guest_tid)
{
	return guest_tid ? task_find(pid_to_host(guest_tid)) : caller;
}

bool guest_id_exists(pid_t guest_tid)
{
	pid_t tid = pid_to_host(guest_tid);

	return guest_tid == 0 || task_find(tid) || process_find(tid);
}

bool process_group_exists(pid_t group)
{
	list_for_each(process, &processes, struct process, sibling) {
		pid_t pid = process->pid;

		if (getpgid(pid) == group && process_find(pid))
			return true;
	}
	return false;
}

bool task_may_inspect(const struct task *task, const struct task *target)
{
	const struct cred *own = task->actor.cred, *other = target->actor.cred;
	uid_t uid = own->uid.effective;
	gid_t gid = own->gid.effective;

	if (task->process == target->process || cred_capable(own, CAP_SYS_PTRACE))
		return true;
	return target->process->dumpable && !(other->cap_permitted & ~own->cap_permitted) &&
	       other->uid.real == uid && other->uid.effective == uid && other->uid.saved == uid &&
	       other->gid.real == gid && other->gid.effective == gid && other->gid.saved == gid;
}

static struct process *process_new(pid_t pid, const struct process *parent)
{
	struct process *process = xcalloc(1, sizeof(*process));

	process->pid = pid;
	process->memory_id = ++last_memory_id;
	process->dumpable = true;
	process->core_limit.rlim_max = RLIM_INFINITY;
	if (parent) {
		process->exe = parent->exe ? node_get(parent->exe) : NULL;
		process->job = parent->job;
		process->dumpable = parent->dumpable;
		process->core_limit = parent->core_limit;
		process->proc_settings = parent->proc_settings;
		process->monotonic_shift = parent->monotonic_shift;
		process->boottime_shift = parent->boottime_shift;
		audit_spawn(process, parent);
	}
	hash_insert(&by_pid, &process->link, (uint64_t)pid);
	list_append(&processes, &process->sibling);
	births++;
	return process;
}

static struct task *task_new(pid_t tid, struct process *process, struct cred *cred,
			     struct fs_context *fs)
{
	struct task *task = xcalloc(1, sizeof(*task));

	tracee_attach(&task->tracee, tid);
	task->actor = (struct actor){ process->pid, tid, cred, fs, &task->tracee.waiter };
	task->process = process;
	if (pids_are_translated())
		task->tracee.follow.before_exit = futex_leave;
	list_append(&process->tasks, &task->sibling);
	task_count++;
	return task;
}

struct task *task_create_first(pid_t pid, struct cred *cred, struct fs_context *fs)
{
	/* Earlier commands are still listed, and one of them may have had this id. */
	sweep_zombies();
	pids_note_birth(pid);

	struct task *task = task_new(pid, process_new(pid, NULL), cred, fs);
	fast_path_enter(task, NULL, 0);
	return task;
}

uint64_t process_births(void)
{
	return births;
}

size_t task_total(void)
{
	return task_count;
}

bool task_count_reaches(size_t limit)
{
	if (task_count + clone_count + zombie_count >= limit)
		sweep_zombies();
	return task_count + clone_count + zombie_count >= limit;
}

void task_begin_clone(struct task *task, uint64_t flags)
{
	static size_t zombies_per_sweep = MIN_ZOMBIES_PER_SWEEP;

	if (zombie_count >= zombies_per_sweep) {
		sweep_zombies();
		zombies_per_sweep = MIN_ZOMBIES_PER_SWEEP + zombie_count + task_count;
	}
	/* The child inherits what was written to /proc/self. */
	proc_collect_writes();
	fast_path_begin_clone(task);
	task->clone_flags = flags;
	task->cloning = true;
	trap_expect_child(&task->tracee);
	clone_count++;
}

void task_end_clone(struct task *task)
{
	clone_count -= task->cloning;
	task->cloning = false;
}

static struct fs_context *copy_fs(const struct fs_context *fs)
{
	return fs_context_new(fs->root, fs->cwd, fs->umask);
}

/* Whether a clone with these flags is a thread, a fork or a vfork() like any other. */
static bool is_usual_clone(uint64_t flags)
{
	if (flags & CLONE_THREAD)
		return flags & CLONE_FILES;
	return !(flags & (CLONE_FILES | CLONE_FS | CLONE_SIGHAND)) &&
	       (!(flags & CLONE_VM) || flags & CLONE_VFORK);
}

void task_cloned(struct tracee *tracee, pid_t child)
{
	struct task *parent = task_of(tracee);
	struct process *process = parent->process, *stale = listed_process(child);
	struct fs_context *fs = parent->actor.fs;

	task_end_clone(parent);
	if (stale)
		forget_zombie(stale);
	pids_note_birth(child);
	if (!(parent->clone_flags & CLONE_THREAD))
		process = process_new(child, process);
	if (process != parent->process && parent->clone_flags & CLONE_VM) {
		process->memory_id = parent->process->memory_id;
		process->borrows_memory = true;
	}
	process->is_entangled |= !is_usual_clone(parent->clone_flags);
	if (parent->clone_flags & CLONE_FS)
		fs->refs++;
	else
		fs = copy_fs(fs);

	struct task *task = task_new(child, process, cred_get(parent->actor.cred), fs);
	task->parent_tid = process == parent->process ? parent->parent_tid : tracee->tid;
	fast_path_enter(task, parent, parent->clone_flags);
	translate_clone(task, parent);
	huddle_note_child(task, parent);
	shm_inherit(task, parent, parent->clone_flags);
	sem_inherit(task, parent, parent->clone_flags);
}

void task_execed(struct tracee *tracee)
{
	struct task *task = task_of(tracee);

	task->actor.tid = tracee->tid;
	fast_path_leave(task);
	fast_path_enter(task, NULL, 0);
	shm_leave(task);
	task->process->memory_id = ++last_memory_id;
	task->process->borrows_memory = task->process->is_entangled = false;
	task->process->monotonic_shift = task->process->boottime_shift = 0;
	exec_commit(task);
}

static void process_end(struct process *process, int status)
{
	node_put(take_ptr(&process->exe));
	lock_swap_free(take_ptr(&process->lock_swap));
	zombie_count++;
	audit_exit(process, status);
	if (process->ended)
		process->ended(process, status);
}

/* The host reports a first thread's end after all others', so any that are left are lost. */
static void end_other_threads(const struct task *first, int status)
{
	list_for_each(task, &first->process->tasks, struct task, sibling) {
		if (task != first)
			tracee_lost(&task->tracee, status);
	}
}

void task_exited(struct tracee *tracee, int status)
{
	struct task *task = task_of(tracee);
	struct process *process = task->process;

	if (tracee->tid == process->pid && !tracee->replaced)
		end_other_threads(task, status);
	trace_task_exited(task, status);
	task_end_clone(task);
	fast_path_leave(task);
	huddle_note_exit(task);
	shm_leave(task);
	sem_leave(task);
	exec_request_free(task->exec);
	list_remove(&task->sibling);
	if (list_empty(&process->tasks))
		process->last_cred = cred_get(task->actor.cred);
	cred_put(task->actor.cred);
	fs_context_put(task->actor.fs);
	task_count--;
	free(task);
	if (list_empty(&process->tasks))
		process_end(process, status);
}

void task_set_cred(struct task *task, struct cred *cred)
{
	cred_put(task->actor.cred);
	task->actor.cred = cred;
}

void task_unshare_fs(struct task *task)
{
	struct fs_context *shared = task->actor.fs;

	task->actor.fs = copy_fs(shared);
	fs_context_put(shared);
}

static void visit_descriptors(void)
{
	list_for_each(process, &processes, struct process, sibling) {
		const struct task *oldest = process_any_task(process);

		if (!oldest)
			continue;
		handle_census_visit(oldest->tracee.tid);
		/* A first thread that has exited stays, without descriptors, until the rest do. */
		const struct task *next = list_next(&process->tasks, oldest, struct task, sibling);
		if (next)
			handle_census_visit(next->tracee.tid);
	}
}

void task_census(void)
{
	visit_descriptors();
	handle_census_end();
}

void task_survey(void)
{
	visit_descriptors();
	handle_census_abandon();
}

int task_read_path(const struct task *task, int dirfd, guest_addr from, struct guest_path *path)
{
	int length = guest_read_string(task->tracee.tid, from, path->text, sizeof(path->text));

	path->dirfd = dirfd;
	return MIN(length, 0);
}

int task_lookup(const struct task *task, int dirfd, guest_addr from, unsigned int flags,
		struct node **out)
{
	struct guest_path path;
	int err = task_read_path(task, dirfd, from, &path);

	return err < 0 ? err : vfs_lookup(&task->actor, &path, flags, out);
}
