#include "sentry/launch.h"

#include "fs/content.h"
#include "fs/pty.h"
#include "platform/channel.h"
#include "platform/notify.h"
#include "platform/spawn.h"
#include "platform/zygote.h"
#include "sentry/checkpoint/restore.h"
#include "sentry/confine.h"
#include "sentry/files.h"
#include "sentry/filter.h"
#include "sentry/jobs.h"
#include "sentry/limits.h"
#include "sentry/mounts.h"
#include "sentry/rootfs.h"
#include "sentry/sandbox.h"
#include "sentry/user.h"

/* Low enough to keep descriptor tables small, and high enough to be out of programs' way. */
#define PREFERRED_CHANNEL_FD 1023

#define WORST_OOM_SCORE "1000"

/* Returns the caller's limit, which the guest is to get. */
static struct rlimit raise_descriptor_limit(void)
{
	struct rlimit given;

	getrlimit(RLIMIT_NOFILE, &given);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ given.rlim_max, given.rlim_max });
	content_init(given.rlim_max);
	return given;
}

static struct node *build_and_confine(int image_fd, const struct sandbox_config *config,
				      const int *streams, size_t stream_count)
{
	struct tree tree = mounts_build(image_fd, config);

	limits_start(&config->limits);
	confine_files(tree.writable, tree.writable_count, streams, stream_count);
	for (size_t i = 0; i < tree.writable_count; i++)
		close(tree.writable[i]);
	veil_put(tree.veil);
	return tree.root;
}

int launch_explain(enum spawn_step step, int err, struct refusal *refusal)
{
	static const struct {
		const char *what, *remedy;
	} by_step[] = {
		[SPAWN_STUB] = { "cannot make an executable memfd",
				 "allow memfd_create, and set sysctl vm.memfd_noexec to 0 or 1" },
		[SPAWN_FORK] = { "cannot start a process", "raise the limit on processes" },
		[SPAWN_TRACE] = { "this host forbids ptrace",
				  "allow it in the container's seccomp profile, set sysctl "
				  "kernel.yama.ptrace_scope to 0 or 1, and run under no debugger" },
		[SPAWN_SESSION] = { "cannot give the command a session", "allow setsid" },
		[SPAWN_CONFINE] = { "cannot drop the command's privileges",
				    "allow capset, prctl and setrlimit" },
		[SPAWN_FILTER] = { "this host refuses the seccomp filter",
				   "allow seccomp, or try --platform ptrace" },
		[SPAWN_DESCRIPTORS] = { "cannot arrange the command's descriptors",
					"use Linux 5.14 or later, and allow close_range" },
		[SPAWN_EXEC] = { "cannot execute the loader", "allow the execution of memfds, and "
							      "set sysctl vm.mmap_min_addr to "
							      "65536 or less" },
	};

	if (err == -E2BIG)
		return refusal_set(
			refusal, EXIT_CANNOT_RUN,
			"the arguments and environment are too long; pass less, or use a file");
	if (step == SPAWN_FORK && err == -ESRCH)
		return refusal_set(refusal, EXIT_RUNSBX_FAILED,
				   "the process that starts the sandbox's commands was killed; "
				   "save its files with runsbx tar, and run a new one");
	if (step == SPAWN_FORK && err == -EBUSY)
		return refusal_set(refusal, EXIT_RUNSBX_FAILED,
				   "descriptor %d is the sandbox's own; give --pass-fd another",
				   channel_guest_fd());
	return refusal_set(refusal, EXIT_RUNSBX_FAILED, "%s (%s); %s", by_step[step].what,
			   strerror(-err), by_step[step].remedy);
}

static _Noreturn void spawn_failed(enum spawn_step step, int err)
{
	struct refusal refusal;

	launch_explain(step, err, &refusal);
	sandbox_refuse(&refusal);
}

static void use_ptrace_platform(struct spawn_request *request)
{
	int number = (int)MIN(request->open_files.rlim_max - 1, PREFERRED_CHANNEL_FD);

	while (spawn_uses_number(request, number))
		number--;
	int channel = channel_open(number);
	if (channel < 0)
		sandbox_fail(EXIT_RUNSBX_FAILED, "cannot make a socket pair (%s); allow socketpair",
			     strerror(-channel));
	request->fds[request->fd_count++] = (struct spawn_fd){ channel, number };
	request->filter = filter_for_ptrace(number);
	request->wants_listener = false;
}

static pid_t spawn(struct spawn_request *request, enum platform_kind platform)
{
	struct spawn_result result;
	int err = 0;

	if (platform != PLATFORM_PTRACE) {
		request->filter = filter_for_notify();
		request->wants_listener = true;
		err = spawn_guest(request, &result);
	}
	/* Under another listener, or before Linux 5.19. */
	if (platform == PLATFORM_PTRACE ||
	    (platform == PLATFORM_AUTO && err < 0 && result.failed_step == SPAWN_FILTER)) {
		use_ptrace_platform(request);
		err = spawn_guest(request, &result);
	}
	if (err < 0)
		spawn_failed(result.failed_step, err);
	if (request->wants_listener)
		notify_start(result.listener);
	return result.pid;
}

/* The guest inherits the score that makes it the OOM killer's first choice. */
static pid_t spawn_as_oom_victim(struct spawn_request *request, enum platform_kind platform,
				 int oom_score)
{
	char own[16];
	ssize_t length = read(oom_score, own, sizeof(own));

	if (length > 0)
		(void)write_all(oom_score, WORST_OOM_SCORE, strlen(WORST_OOM_SCORE));
	pid_t pid = spawn(request, platform);
	if (length > 0)
		(void)write_all(oom_score, own, (size_t)length);
	return pid;
}

int launch_describe(struct spawn_request *request, const struct command_spec *spec, const int *fds,
		    const struct command *command, const struct cred *owner,
		    struct refusal *refusal)
{
	request->argv = command->argv;
	request->envp = command->envp;
	request->ignored_signals = spec->ignored_signals;
	request->blocked_signals = spec->blocked_signals;
	request->terminal = -1;
	for (uint32_t i = 0; i < spec->fd_count; i++) {
		request->fds[request->fd_count++] =
			(struct spawn_fd){ fds[i], spec->fd_numbers[i] };
		if (spec->fd_numbers[i] == spec->terminal_fd)
			request->terminal = fds[i];
	}

	int err = request->terminal < 0 ? 0 : pty_adopt(request->terminal, owner);
	if (err == -ENOSPC)
		return refusal_set(refusal, EXIT_RUNSBX_FAILED,
				   "the sandbox has %d terminals already; close some, or redirect "
				   "the standard streams",
				   PTY_MAX);
	if (err < 0)
		return refusal_set(refusal, EXIT_RUNSBX_FAILED,
				   "the command's terminal is not a pty; mount devpts on /dev/pts");
	return 0;
}

/* What the two ways to go on from a built sandbox share. */
struct opening {
	const struct command_spec *spec;
	const int *fds;
	enum platform_kind platform;
	struct rlimit open_files;
	int oom_score;
};

static void spawn_command(const struct opening *opening, const struct actor *actor,
			  const struct account *user)
{
	struct spawn_request request = { .open_files = opening->open_files };
	struct command command = { 0 };
	struct refusal refusal;

	audit_begin_search(opening->spec->audit_job);
	if (command_resolve(actor, opening->spec, user, &command, &refusal) < 0 ||
	    launch_describe(&request, opening->spec, opening->fds, &command, actor->cred,
			    &refusal) < 0)
		sandbox_refuse(&refusal);
	audit_end_search();

	pid_t pid = spawn_as_oom_victim(&request, opening->platform, opening->oom_score);
	struct task *task = task_create_first(pid, actor->cred, actor->fs);
	task->process->audit.job = opening->spec->audit_job;
	task->exec = take_ptr(&command.exec);
	exec_commit(task);
	jobs_adopt_first(task);
	observe_command(task, command.argv, command.envp);
	tracee_start(&task->tracee);
	/* The guest starts meanwhile, but none of its calls is served before this. */
	confine_calls();
	command_free(&command);
}

static void spawn_zygote(const struct opening *opening, const struct actor *actor,
			 const struct account *user)
{
	const rlim_t most = opening->open_files.rlim_max;
	struct spawn_request request = { .open_files = { most, most } };
	int err = zygote_prepare(&request);

	if (err == 0)
		err = zygote_start(
			spawn_as_oom_victim(&request, opening->platform, opening->oom_score));
	if (err < 0)
		spawn_failed(SPAWN_FORK, err);
	confine_calls();
	jobs_open(actor, user, opening->spec, opening->fds, opening->open_files);
}

static void start_spectator(unsigned int observed)
{
	autoclose int socket = observe_start(ALL_JOBS, observed);

	if (socket < 0)
		sandbox_fail(EXIT_RUNSBX_FAILED, "cannot make a socket pair (%s); allow socketpair",
			     strerror(-socket));
	control_send(CONTROL_FD, CONTROL_SPECTATOR, NULL, &socket, 1);
}

void launch(const struct sandbox_config *config, const struct command_spec *spec, const int *fds)
{
	const struct rlimit open_files = raise_descriptor_limit();
	int image_fd = rootfs_open(&config->rootfs);
	struct account user = user_resolve(image_fd, spec);

	cred_map_caller(user.cred->uid.real, user.cred->gid.real);
	/* Opened while Landlock still lets it be. */
	autoclose int oom_score = open("/proc/self/oom_score_adj", O_RDWR | O_CLOEXEC);
	struct node *root = build_and_confine(image_fd, config, fds, spec->fd_count);
	struct waiter unused = { 0 };
	const struct actor actor = { .cred = user.cred,
				     .fs = fs_context_new(root, root, umask(0)),
				     .waiter = &unused };
	const struct opening opening = { spec, fds, config->platform, open_files, oom_score };
	struct refusal refusal;

	files_import_layer(restore_is_confined(user.cred) ? user.cred : NULL);
	if (restore_is_expected())
		restore_read_machine(spec, fds);
	if (spec->observed)
		start_spectator(spec->observed);
	if (command_enter(&actor, spec->workdir, &refusal) < 0 && !spec->workdir_optional)
		sandbox_refuse(&refusal);
	if (config->named)
		spawn_zygote(&opening, &actor, &user);
	else
		spawn_command(&opening, &actor, &user);
	account_free_names(&user);
}
