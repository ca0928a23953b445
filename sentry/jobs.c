#include "sentry/jobs.h"

#include "fs/overlay.h"
#include "fs/quota.h"
#include "platform/zygote.h"
#include "sentry/checkpoint/areas.h"
#include "sentry/checkpoint/restore.h"
#include "sentry/dispatch.h"
#include "sentry/launch.h"
#include "sentry/limits.h"
#include "sentry/sink.h"

#include <signal.h>

/* For the program, its interpreter, and folders on the way to them. */
#define DESCRIPTORS_PER_BIRTH 24

#define TERMINATE_GRACE_NS (3 * NS_PER_SEC)
#define TERMINATE_CHECK_NS (5 * NS_PER_MS)

struct job {
	struct list link; /* in `waiting` or `running` */
	uint64_t id;
	/* NULL for the first command, and once the client has left. */
	struct request *request;
	pid_t pid;          /* 0 until it is born */
	int pending_signal; /* what was sent before that */
	uint64_t denied_before, served_before;

	/* What its birth needs. */
	struct buf payload;
	struct command_spec spec;
	int fds[CONTROL_MAX_FDS];
	struct command command;
	struct cred *cred;
	struct fs_context *fs;
};

/* What commands inherit. */
static struct {
	struct actor actor;
	const char **envp;
	char *workdir;
	bool workdir_optional;
	struct rlimit open_files;
	uint64_t audit_job;
} base;

/* The zygote works on the first of those that wait, if `birth_under_way`. */
static struct list waiting, running;
static bool birth_under_way;
static struct job *first;

static struct job *job_new(struct list *list)
{
	static uint64_t last_id;
	struct job *job = xcalloc(1, sizeof(*job));

	job->id = ++last_id;
	job->denied_before = dispatch_denied();
	job->served_before = dispatch_served();
	list_append(list, &job->link);
	return job;
}

/* A descriptor that stayed here would hide a guest's close() from its other end. */
static void release_birth(struct job *job)
{
	for (uint32_t i = 0; i < job->spec.fd_count; i++)
		close_fd(&job->fds[i]);
	command_spec_free(&job->spec);
	buf_free(&job->payload);
	command_free(&job->command);
	if (job->cred)
		cred_put(take_ptr(&job->cred));
	if (job->fs)
		fs_context_put(take_ptr(&job->fs));
}

static void job_free(struct job *job)
{
	if (job->request)
		job->request->state = NULL;
	observe_end_job(job->id);
	release_birth(job);
	list_remove(&job->link);
	free(job);
}

/* Only live guests are signalled, whose ids cannot have been reused. NULL is every job. */
static void signal_members(const struct job *job, int signal)
{
	list_for_each(process, process_list(), struct process, sibling) {
		if (process_any_task(process) && (!job || process->job == job->id))
			kill(process->pid, signal);
	}
}

static void signal_job(struct job *job, const struct signal_request *request)
{
	if (trap_is_over())
		return;
	if (request->scope == SIGNAL_SANDBOX && job == first)
		signal_members(NULL, request->signal);
	else if (!job)
		return;
	else if (!job->pid)
		job->pending_signal = job->pending_signal == SIGKILL ? SIGKILL : request->signal;
	else if (request->scope == SIGNAL_SANDBOX)
		signal_members(job, request->signal);
	else
		/* A session's leader cannot leave its group. */
		kill(request->scope == SIGNAL_GROUP ? -job->pid : job->pid, request->signal);
}

void jobs_signal(const struct signal_request *request)
{
	signal_job(first, request);
}

static void report_end(const struct job *job, int status)
{
	const struct rusage *used = trap_last_usage();
	autobuf struct buf payload = { 0 };
	const struct command_report report = {
		.wait_status = status,
		.cpu_ms = sandbox_cpu_ms(used),
		.peak_memory_bytes = (uint64_t)used->ru_maxrss * 1024,
		.overlay_bytes = quota_used(),
		.denied = dispatch_denied() - job->denied_before,
		.served_calls = dispatch_served() - job->served_before,
	};

	control_encode_report(&payload, &report);
	request_reply(job->request, CONTROL_EXITED, &payload, NULL, 0);
}

static void on_end(struct process *process, int status)
{
	if (first && process->job == first->id)
		sandbox_finish(status, LIMIT_NONE);
	/* A command that has overrun a limit must not be reported as a success. */
	limits_sample();
	list_for_each(job, &running, struct job, link) {
		if (job->id != process->job)
			continue;
		if (job->request)
			report_end(job, status);
		job_free(job);
	}
}

static void attach(struct job *job, struct process *process)
{
	job->pid = process->pid;
	process->job = job->id;
	process->ended = on_end;
}

void jobs_adopt_first(struct task *task)
{
	first = job_new(&running);
	attach(first, task->process);
}

pid_t jobs_command_pid(void)
{
	return first ? first->pid : 0;
}

bool jobs_are_all_born(void)
{
	return list_empty(&waiting);
}

static void fail(struct job *job, const struct refusal *refusal)
{
	struct request *request = job->request;

	if (job == first)
		sandbox_refuse(refusal);
	job_free(job);
	if (request)
		request_fail(request, refusal->status, "%s", refusal->message);
}

static void start_next(void);

static void on_birth(pid_t pid, enum spawn_step failed_step)
{
	struct job *job = list_first(&waiting, struct job, link);
	struct refusal refusal;

	birth_under_way = false;
	if (pid < 0) {
		launch_explain(failed_step, pid, &refusal);
		fail(job, &refusal);
		start_next();
		return;
	}

	struct task *task = task_create_first(pid, take_ptr(&job->cred), take_ptr(&job->fs));
	task->process->audit.job = job->spec.audit_job;
	task->exec = take_ptr(&job->command.exec);
	exec_commit(task);
	attach(job, task->process);
	observe_command(task, job->command.argv, job->command.envp);
	list_remove(&job->link);
	list_append(&running, &job->link);
	release_birth(job);
	if (job->pending_signal)
		kill(pid, job->pending_signal);
	tracee_start(&task->tracee);
	limits_watch();
	if (job == first)
		control_send(CONTROL_FD, CONTROL_STARTED, NULL, NULL, 0);
	start_next();
}

static int compare_names(const char *a, const char *b)
{
	return strncmp(a, b, strcspn(a, "=") + 1);
}

/* The base's variables, with `own` in place of those of the same name. */
static const char **merge_environment(const char **own)
{
	const size_t own_count = command_count_words(own);
	const char **merged =
		xcalloc(own_count + command_count_words(base.envp) + 1, sizeof(*merged));
	const char **end = merged;

	/* Both are sorted by name. */
	for (const char **inherited = base.envp; *inherited || *own;) {
		const int order = !*own ? -1 : !*inherited ? 1 : compare_names(*inherited, *own);

		*end++ = order < 0 ? *inherited : *own++;
		inherited += order <= 0;
	}
	return merged;
}

static int enter_workdir(const struct actor *actor, const struct command_spec *spec,
			 struct refusal *refusal)
{
	const bool needs_base = spec->workdir[0] != '/';
	int err = needs_base ? command_enter(actor, base.workdir, refusal) : 0;

	if (err < 0 && !base.workdir_optional)
		return err;
	return spec->workdir[0] ? command_enter(actor, spec->workdir, refusal) : 0;
}

static int resolve_as(struct job *job, const struct actor *actor, const struct account *user,
		      struct refusal *refusal)
{
	struct command_spec spec = job->spec;
	autofree const char **envp = merge_environment(spec.envp);

	spec.envp = envp;
	audit_begin_search(spec.audit_job);

	int err = enter_workdir(actor, &spec, refusal);
	if (err == 0)
		err = command_resolve(actor, &spec, user, &job->command, refusal);
	audit_end_search();
	return err;
}

/* Finds the user, the folder and the program, in the sandbox as it is now. */
static int resolve(struct job *job, struct refusal *refusal)
{
	const struct fs_context *fs = base.actor.fs;
	struct account user = { 0 };
	struct waiter waiter = { 0 };
	struct actor actor = { .cred = base.actor.cred, .waiter = &waiter };
	int err = 0;

	actor.fs = job->fs = fs_context_new(fs->root, fs->root, fs->umask);
	if (job->spec.user[0])
		err = user_resolve_inside(&actor, &job->spec, &user, refusal);
	else
		user.cred = cred_get(base.actor.cred);
	actor.cred = job->cred = user.cred;
	if (err == 0)
		err = resolve_as(job, &actor, &user, refusal);
	waiter_reset(&waiter);
	account_free_names(&user);
	return err;
}

/* Asked beforehand, since a look-up that lacks a descriptor would pass for a missing file. */
static int check_room(struct refusal *refusal)
{
	int probes[DESCRIPTORS_PER_BIRTH], err = 0;

	for (size_t i = 0; i < ARRAY_SIZE(probes); i++)
		probes[i] = dup(STDIN_FILENO);
	if (probes[ARRAY_SIZE(probes) - 1] < 0)
		err = refusal_set(refusal, EXIT_RUNSBX_FAILED,
				  "the sandbox has no room for another command; let some end, or "
				  "start it under a higher ulimit -n");
	for (size_t i = 0; i < ARRAY_SIZE(probes); i++)
		close_fd(&probes[i]);
	return err;
}

/* The first command's spectator is the whole sandbox's, and is there already. */
static int start_spectator(const struct job *job, struct refusal *refusal)
{
	if (!job->spec.observed || !job->request)
		return 0;

	autoclose int socket = observe_start(job->id, job->spec.observed);
	if (socket < 0)
		return refusal_set(refusal, EXIT_RUNSBX_FAILED,
				   "the sandbox cannot watch another command (%s); let some end",
				   strerror(-socket));
	request_reply(job->request, CONTROL_SPECTATOR, NULL, &socket, 1);
	return 0;
}

static int begin_birth(struct job *job, struct refusal *refusal)
{
	struct spawn_request request = { .open_files = base.open_files };
	int err = check_room(refusal);

	if (err == 0)
		err = resolve(job, refusal);
	if (err == 0)
		err = start_spectator(job, refusal);
	if (err == 0)
		err = launch_describe(&request, &job->spec, job->fds, &job->command, job->cred,
				      refusal);
	if (err < 0)
		return err;
	descriptors_note_command(job->fds, job->spec.fd_numbers, job->spec.fd_count, job == first);
	err = zygote_spawn(&request, on_birth);
	return err < 0 ? launch_explain(SPAWN_FORK, err, refusal) : 0;
}

static void start_next(void)
{
	for (struct job *job; !birth_under_way && (job = list_first(&waiting, struct job, link));) {
		struct refusal refusal;

		if (begin_birth(job, &refusal) < 0)
			fail(job, &refusal);
		else
			birth_under_way = true;
	}
}

static int compare_variables(const void *left, const void *right)
{
	return compare_names(*(const char *const *)left, *(const char *const *)right);
}

static void keep_environment(const struct command_spec *spec, const struct account *user)
{
	struct command command = { 0 };

	command_build_environment(&command, spec, user);

	const size_t count = command_count_words(command.envp);
	base.envp = xcalloc(count + 1, sizeof(*base.envp));
	for (size_t i = 0; i < count; i++)
		base.envp[i] = xstrdup(command.envp[i]);
	qsort(base.envp, count, sizeof(*base.envp), compare_variables);
	command_free(&command);
}

static _Noreturn void founding_failed(enum spawn_step step, int err)
{
	struct refusal refusal;

	launch_explain(step, err, &refusal);
	sandbox_refuse(&refusal);
}

/* Restored processes descend from a command of no name, whose ties to the log and the trace they
 * keep. */
static void on_founder(pid_t pid, enum spawn_step failed_step)
{
	const struct fs_context *fs = base.actor.fs;

	if (pid < 0)
		founding_failed(failed_step, pid);

	struct task *founder = task_create_first(pid, cred_get(base.actor.cred),
						 fs_context_new(fs->root, fs->root, fs->umask));
	founder->process->audit.job = base.audit_job;
	observe_command(founder, NULL, NULL);

	struct task *command = restore_processes(founder);
	if (command)
		jobs_adopt_first(command);
	if (restore_ends_paused())
		freeze_end_in_pause();
	else
		freeze_end();
	limits_sample();
	control_send(CONTROL_FD, CONTROL_STARTED, NULL, NULL, 0);
}

static void spawn_founder(void)
{
	const rlim_t most = base.open_files.rlim_max;
	const struct spawn_request request = {
		.argv = (const char *[]){ "runsbx", NULL },
		.envp = (const char *[]){ NULL },
		.terminal = -1,
		.open_files = { most, most },
	};
	const int err = zygote_spawn(&request, on_founder);

	if (err < 0)
		founding_failed(SPAWN_FORK, err);
}

void jobs_open(const struct actor *actor, const struct account *user,
	       const struct command_spec *spec, const int *fds, struct rlimit open_files)
{
	base.actor = (struct actor){ .cred = actor->cred, .fs = actor->fs };
	base.workdir = xstrdup(spec->workdir);
	base.workdir_optional = spec->workdir_optional;
	base.open_files = open_files;
	base.audit_job = spec->audit_job;
	keep_environment(spec, user);
	if (restore_is_expected()) {
		spawn_founder();
		return;
	}
	if (!spec->argv[0]) {
		limits_sample();
		control_send(CONTROL_FD, CONTROL_STARTED, NULL, NULL, 0);
		return;
	}

	/* It is a command like any other, which inherits all that it can. */
	struct command_spec own = *spec;
	own.envp = (const char *[]){ NULL };
	own.workdir = own.user = "";
	own.home_from_user = own.name_from_user = false;
	first = job_new(&waiting);
	control_encode_command(&first->payload, &own);
	(void)control_decode_command(&first->payload, &first->spec);
	for (uint32_t i = 0; i < spec->fd_count; i++)
		first->fds[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, 0);
	start_next();
}

static void on_client(struct request *request, struct control_message *message)
{
	struct job *job = request->state;
	struct signal_request signal = { SIGKILL, SIGNAL_SANDBOX };

	if (message && message->type == CONTROL_DISCARD) {
		for (uint32_t i = 0; i < message->fd_count; i++)
			sink_start(take_fd(&message->fds[i]));
		return;
	}
	if (!job || (message && message->type == CONTROL_SIGNAL &&
		     control_decode_signal(&message->payload, &signal) < 0))
		return;
	/* CONTROL_KILL, and a client that has left, end the whole job. */
	signal_job(job, &signal);
	if (!message)
		job->request = NULL;
}

void jobs_serve_exec(struct request *request)
{
	struct control_message *message = &request->message;
	struct command_spec spec;

	if (!base.envp || trap_is_over()) {
		request_fail(request, EXIT_RUNSBX_FAILED,
			     "the sandbox has stopped, since its command ended; run a new one");
		return;
	}
	if (control_decode_command(&message->payload, &spec) < 0 || !spec.argv[0] ||
	    spec.fd_count != message->fd_count) {
		command_spec_free(&spec);
		request_fail(request, EXIT_RUNSBX_FAILED,
			     "the sandbox does not understand this command; use the runsbx that "
			     "started it");
		return;
	}

	struct job *job = job_new(&waiting);
	job->request = request;
	job->spec = spec;
	job->payload = message->payload;
	message->payload = (struct buf){ 0 };
	for (uint32_t i = 0; i < spec.fd_count; i++)
		job->fds[i] = take_fd(&message->fds[i]);
	request->state = job;
	request->heard = on_client;
	overlay_expire();
	limits_check_tasks();
	start_next();
}

void jobs_serve_pause(struct request *request)
{
	const bool has_guests = !trap_is_over();

	audit_request(request, request->message.type == CONTROL_PAUSE ? "pause" : "resume", NULL);
	if (has_guests)
		trap_pause(request->message.type == CONTROL_PAUSE);
	request_answer(request, CONTROL_DONE, NULL);
	/* Last, since it may end the sandbox. */
	if (has_guests)
		limits_sample();
}

void jobs_kill(void)
{
	/* A sandbox with no command has none to have been killed. */
	sandbox_finish(first || !base.envp ? SIGKILL : 0, LIMIT_NONE);
}

static int64_t terminate_by;

static void await_termination(struct timer *timer)
{
	if (task_total() == 0 || monotonic_ns() >= terminate_by)
		jobs_kill();
	else
		timer_start(timer, monotonic_ns() + TERMINATE_CHECK_NS);
}

void jobs_terminate(void)
{
	static struct timer timer = { .fire = await_termination };

	if (terminate_by)
		return;
	terminate_by = monotonic_ns() + TERMINATE_GRACE_NS;
	signal_members(NULL, SIGTERM);
	signal_members(NULL, SIGCONT);
	trap_pause(false);
	limits_watch();
	await_termination(&timer);
}
