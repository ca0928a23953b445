#include "sentry/launch.h"

#include "fs/content.h"
#include "fs/pty.h"
#include "platform/channel.h"
#include "platform/notify.h"
#include "platform/spawn.h"
#include "sentry/command.h"
#include "sentry/confine.h"
#include "sentry/filter.h"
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

static void enter_workdir(const struct actor *actor, const struct command_spec *spec)
{
	autonode struct node *dir = NULL;
	struct guest_path path;
	int err = guest_path_set(&path, spec->workdir);

	if (err == 0)
		err = vfs_lookup(actor, &path, WALK_FOLLOW | WALK_DIRECTORY, &dir);
	if (err == 0)
		err = node_permission(dir, actor->cred, X_OK);
	if (err < 0 && !spec->workdir_optional)
		sandbox_fail(EXIT_RUNSBX_FAILED,
			     "cannot enter '%s': %s; give -w a folder that the sandbox can see",
			     spec->workdir, strerror(-err));
	if (err < 0)
		return;
	node_put(actor->fs->cwd);
	actor->fs->cwd = take_ptr(&dir);
}

static _Noreturn void spawn_failed(enum spawn_step step, int err)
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

	if (step == SPAWN_EXEC && err == -E2BIG)
		sandbox_fail(
			EXIT_CANNOT_RUN,
			"the arguments and environment are too long; pass less, or use a file");
	sandbox_fail(EXIT_RUNSBX_FAILED, "%s (%s); %s", by_step[step].what, strerror(-err),
		     by_step[step].remedy);
}

static bool is_taken(const struct spawn_request *request, int number)
{
	for (size_t i = 0; i < request->fd_count; i++) {
		if (request->fds[i].number == number)
			return true;
	}
	return false;
}

static void use_ptrace_platform(struct spawn_request *request)
{
	int number = (int)MIN(request->open_files.rlim_max - 1, PREFERRED_CHANNEL_FD);

	while (is_taken(request, number))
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

static void pass_descriptors(struct spawn_request *request, const struct command_spec *spec,
			     const int *fds)
{
	request->terminal = -1;
	for (uint32_t i = 0; i < spec->fd_count; i++) {
		request->fds[request->fd_count++] =
			(struct spawn_fd){ fds[i], spec->fd_numbers[i] };
		if (spec->fd_numbers[i] == spec->terminal_fd)
			request->terminal = fds[i];
	}
}

struct process *launch(const struct sandbox_config *config, const struct command_spec *spec,
		       const int *fds)
{
	struct spawn_request request = {
		.open_files = raise_descriptor_limit(),
		.ignored_signals = spec->ignored_signals,
		.blocked_signals = spec->blocked_signals,
	};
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
	enter_workdir(&actor, spec);

	struct command command = command_resolve(&actor, spec, &user);
	request.argv = command.argv;
	request.envp = command.envp;
	pass_descriptors(&request, spec, fds);
	if (request.terminal >= 0 && pty_adopt(request.terminal, actor.cred) < 0)
		sandbox_fail(EXIT_RUNSBX_FAILED,
			     "the command's terminal is not a pty; mount devpts on /dev/pts");

	pid_t pid = spawn_as_oom_victim(&request, config->platform, oom_score);
	struct task *task = task_create_first(pid, actor.cred, actor.fs);
	task->exec = take_ptr(&command.exec);
	exec_commit(task);
	tracee_start(&task->tracee);
	/* The guest starts meanwhile, but none of its calls is served before this. */
	confine_calls();
	command_free(&command);
	free(user.name);
	free(user.home);
	return task->process;
}
