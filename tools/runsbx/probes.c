#include "tools/runsbx/probes.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "platform/landlock.h"
#include "tools/runsbx/cgroup.h"

#ifndef MFD_EXEC
#define MFD_EXEC 0x10
#endif

#define TRIAL_TIMEOUT "20s"
#define MAX_TRIAL_OUTPUT 8192

/* The ABI from which Landlock also scopes signals and abstract sockets. */
#define FULL_LANDLOCK_ABI 6

bool release_is_at_least(const char *release, long major, long minor)
{
	char *end;
	const long has_major = strtol(release, &end, 10);
	const long has_minor = *end == '.' ? strtol(end + 1, NULL, 10) : 0;

	return has_major > major || (has_major == major && has_minor >= minor);
}

static void need_kernel(struct finding *finding, long major, long minor, const char *remedy)
{
	struct utsname host = { 0 };

	finding->ok = uname(&host) == 0 && release_is_at_least(host.release, major, minor);
	buf_printf(&finding->detail, "Linux %s; this needs %ld.%ld", host.release, major, minor);
	finding->remedy = remedy;
}

static void probe_kernel(struct finding *finding)
{
	need_kernel(finding, 5, 14, "upgrade the kernel: no older one is supported");
}

static void probe_notification(struct finding *finding)
{
	need_kernel(finding, 5, 19, "upgrade the kernel to use the faster notify platform");
}

static void probe_wake_up(struct finding *finding)
{
	need_kernel(finding, 6, 6, "upgrade the kernel to make served calls faster");
}

static void probe_replies(struct finding *finding)
{
	need_kernel(finding, 6, 18,
		    "upgrade the kernel to save a round trip on calls that must not happen twice");
}

static bool read_line(const char *path, char *out, size_t size)
{
	if (read_small_file(AT_FDCWD, path, out, size) < 0)
		return false;
	out[strcspn(out, "\n")] = '\0';
	return true;
}

static void probe_yama(struct finding *finding)
{
	char scope[16];
	const bool present = read_line("/proc/sys/kernel/yama/ptrace_scope", scope, sizeof(scope));

	finding->ok = !present || parse_index(scope) <= 1;
	buf_printf(&finding->detail, "ptrace_scope is %s", present ? scope : "absent");
	finding->remedy = "set sysctl kernel.yama.ptrace_scope to 1; from 3, that takes a reboot";
}

static int wait_for(pid_t pid)
{
	int status = 0;

	while (waitpid(pid, &status, 0) < 0) {
		if (errno != EINTR)
			return last_error();
	}
	return status;
}

/* A filter cannot be taken off again, so a child tries. It exits with the errno. */
static int try_listener(void)
{
	struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
	const struct sock_fprog filter = { 1, &allow };
	const pid_t pid = check(fork());

	if (pid == 0) {
		const bool failed = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
				    syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
					    SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter) < 0;

		_exit(failed ? errno : 0);
	}

	const int status = pid < 0 ? pid : wait_for(pid);
	if (status < 0)
		return status;
	return WIFEXITED(status) ? -WEXITSTATUS(status) : -EPERM;
}

static void probe_listener(struct finding *finding)
{
	const int err = try_listener();

	finding->ok = err == 0;
	if (err == 0) {
		buf_printf(&finding->detail, "a seccomp listener can be had");
	} else if (err == -EBUSY) {
		buf_printf(&finding->detail, "an outer seccomp listener is in the way");
		finding->remedy = "start runsbx outside it, or accept the slower ptrace platform";
	} else {
		buf_printf(&finding->detail, "a seccomp listener is refused: %s", strerror(-err));
		finding->remedy = "allow seccomp() and prctl() where runsbx runs";
	}
}

static void probe_memfd(struct finding *finding)
{
	autoclose int fd = check(memfd_create("probe", MFD_CLOEXEC | MFD_EXEC));

	/* Before Linux 6.3 there is no such flag, and every memfd can be executed. */
	if (fd == -EINVAL)
		fd = check(memfd_create("probe", MFD_CLOEXEC));
	finding->ok = fd >= 0;
	buf_printf(&finding->detail, "an executable memfd %s%s",
		   finding->ok ? "can be made" : "is refused: ", finding->ok ? "" : strerror(-fd));
	finding->remedy = "set sysctl vm.memfd_noexec to 0 or 1, and allow memfd_create()";
}

static void probe_landlock(struct finding *finding)
{
	const int abi = landlock_abi();

	finding->ok = abi > 0;
	if (abi > 0)
		buf_printf(&finding->detail, "ABI %d%s", abi,
			   abi < FULL_LANDLOCK_ABI ? ", without scopes for signals and sockets"
						   : "");
	else
		buf_printf(&finding->detail, "absent, so the seccomp filter is the only line");
	finding->remedy = "add landlock to the kernel's lsm= parameter, and allow its syscalls";
}

static void probe_cgroup(struct finding *finding)
{
	char membership[CGROUP_MEMBERSHIP_SIZE];

	cgroup_read_membership(membership);

	autofree char *own = cgroup_find_delegated(CGROUP_ROOT, membership);
	finding->ok = own;
	buf_printf(&finding->detail, "%s", own ? own : "none is delegated, so memory is sampled");
	finding->remedy = "for an exact limit, give --cgroup a delegated cgroup v2";
}

/* Guests get an RLIMIT_CORE of 1, the one value that a piped core_pattern respects. */
static void probe_cores(struct finding *finding)
{
	char pattern[256];
	struct rlimit limit = { 0 };

	finding->remedy = "mount /proc with its sys folder";
	if (!read_line("/proc/sys/kernel/core_pattern", pattern, sizeof(pattern))) {
		buf_printf(&finding->detail, "core_pattern cannot be read");
		return;
	}
	(void)getrlimit(RLIMIT_CORE, &limit);
	finding->ok = pattern[0] != '@' && (pattern[0] != '|' || limit.rlim_max > 0);
	buf_printf(&finding->detail, "core_pattern is '%s'; a guest's core %s", pattern,
		   finding->ok ? "is not written" : "may reach its handler");
	finding->remedy = pattern[0] == '|' ? "raise the hard limit of ulimit -c above 0"
					    : "set sysctl kernel.core_pattern to a file or a pipe";
}

/* Runs runsbx again, and collects its standard error. Returns its wait status. */
static int run_self(const char *const *argv, struct buf *errors)
{
	posix_spawn_file_actions_t actions;
	int ends[2];
	pid_t pid = -1;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return last_error();

	autoclose int from = ends[0];
	autoclose int to = ends[1];
	int err = -posix_spawn_file_actions_init(&actions);
	if (err < 0)
		return err;
	err = -posix_spawn_file_actions_adddup2(&actions, to, STDERR_FILENO);
	if (err == 0)
		err = -posix_spawn(&pid, "/proc/self/exe", &actions, NULL, (char *const *)argv,
				   environ);
	posix_spawn_file_actions_destroy(&actions);
	if (err != 0)
		return err;
	close_fd(&to);
	(void)buf_read_all(errors, from, MAX_TRIAL_OUTPUT);
	close_fd(&from);
	return wait_for(pid);
}

static void try_platform(struct finding *finding, const char *platform)
{
	/* An image may hold no program but runsbx. */
	autofree char *self = realpath("/proc/self/exe", NULL);
	const char *program = self && access("/bin/true", X_OK) < 0 ? self : "/bin/true";
	const char *const argv[] = { "runsbx",         "--platform",  platform,
				     "--timeout",      TRIAL_TIMEOUT, "--stdin=false",
				     "--stdout=false", "--",          program,
				     "--version",      NULL };
	autobuf struct buf errors = { 0 };
	const int status = run_self(argv, &errors);
	const char *said = errors.length ? skip_prefix(errors.data, "runsbx: ") : NULL;

	finding->ok = status == 0;
	finding->remedy = "see to what is off above";
	if (finding->ok)
		buf_printf(&finding->detail, "a sandbox started and ran %s", program);
	else if (said)
		buf_printf(&finding->detail, "%.*s", (int)strcspn(said, "\n"), said);
	else if (status < 0)
		buf_printf(&finding->detail, "cannot run runsbx: %s", strerror(-status));
	else
		buf_printf(&finding->detail, "%s failed in the sandbox, with status %d", program,
			   WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

static void try_notify(struct finding *finding)
{
	try_platform(finding, "notify");
}

static void try_ptrace(struct finding *finding)
{
	try_platform(finding, "ptrace");
}

const struct probe probes[] = {
	{ .name = "kernel", .run = probe_kernel },
	{ .name = "notification", .run = probe_notification },
	{ .name = "sync-wake-up", .run = probe_wake_up },
	{ .name = "safe-replies", .run = probe_replies },
	{ .name = "yama", .run = probe_yama },
	{ .name = "listener", .run = probe_listener },
	{ .name = "memfd", .run = probe_memfd },
	{ .name = "landlock", .run = probe_landlock },
	{ .name = "cgroup", .run = probe_cgroup },
	{ .name = "core-dumps", .run = probe_cores },
	{ .name = "platform-notify", .run = try_notify, .is_trial = true },
	{ .name = "platform-ptrace", .run = try_ptrace, .is_trial = true },
};

const size_t probe_count = ARRAY_SIZE(probes);
