/* SIGKILL at random moments, from before the sentry starts until guests are busy. */
#include "test/e2e/stress.h"
#include "test/stress/seeded.h"

#include <sys/prctl.h>

#define EXIT_DEADLINE_S 20

/* Guests that fork, exec and write, beside one that does its best to stay. All end by themselves.
 */
static const char *const workload =
	"setsid sh -c 'trap \"\" HUP TERM; exec sleep 60' </dev/null >/dev/null 2>&1 & echo ready;"
	"for i in $(seq 5000); do echo x >file; cat file | cat >copy; done";

static struct process *start_sandbox(const char *platform, const char *folder)
{
	return START(.argv = RUNSBX_WITH("--platform", platform, "--", "sh", "-c", workload),
		     .env = WORDS(xasprintf("TMPDIR=%s", folder),
				  xasprintf("XDG_RUNTIME_DIR=%s", folder)),
		     .folder = folder);
}

/* The child is not waited for until runsbx has seen it die, so its id is good. */
static pid_t await_sentry(const struct process *runsbx)
{
	const char *path = xasprintf("/proc/%d/task/%d/children", runsbx->pid, runsbx->pid);

	while (monotonic_ns() < runsbx->deadline) {
		autofree char *children = (char *)read_file(path);
		pid_t pid = (pid_t)strtol(children, NULL, 10);

		if (pid > 0)
			return pid;
		usleep(20);
	}
	cr_assert_fail("no sentry came");
	abort();
}

/* The test is a subreaper, so whatever is left of the sandbox is among its children. */
static void reap_all(void)
{
	int64_t deadline = monotonic_ns() + EXIT_DEADLINE_S * NS_PER_SEC;

	for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG | __WALL)) >= 0;) {
		if (pid > 0)
			continue;
		if (monotonic_ns() > deadline)
			cr_assert_fail("left behind: %s", read_file("/proc/thread-self/children"));
		usleep(200);
	}
}

/* Moments are spread over multiples of this, so that they cover start-up on a machine of any speed.
 */
static int64_t start_up_us(const char *platform, const char *folder)
{
	int64_t start = monotonic_ns();
	struct process *run = start_sandbox(platform, folder);

	process_await(run, "ready");
	int64_t taken = (monotonic_ns() - start) / 1000;
	cr_assert(kill(run->pid, SIGKILL) == 0);
	process_finish(run);
	reap_all();
	return taken;
}

static void kill_once(const char *platform, const char *folder, bool sentry, int64_t delay_us)
{
	struct process *run = start_sandbox(platform, folder);
	pid_t victim = sentry ? await_sentry(run) : run->pid;

	usleep(delay_us);
	cr_assert(kill(victim, SIGKILL) == 0);
	process_finish(run);
	cr_assert(sentry ? run->status == 125 : run->signal == SIGKILL, "%s",
		  process_describe(run));
	reap_all();
	stress_count(sentry ? "sentry" : "runsbx", 1);
	stress_count("before-the-command", run->out.length == 0);
}

PLATFORM_TEST(kill, leaves_nothing)
{
	const char *folder = scratch_folder(USER_CALLER), *before = snapshot(folder);
	uint64_t state = stress_setting("STRESS_SEED", 1);

	if (!path_exists("/proc/thread-self/children"))
		cr_skip_test("this kernel does not list a process's children");
	cr_assert(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);

	int64_t span = 8 * start_up_us(platform, folder);
	/* The two platforms share the count. */
	for (int i = stress_setting("STRESS_KILLS", 48) / 2; i > 0; i--) {
		/* Short spans as often as long ones, since the early steps are the quick ones. */
		uint64_t range = 1 + (span >> seeded_next(&state) % 4);

		kill_once(platform, folder, i % 2, (int64_t)(seeded_next(&state) % range));
		assert_unchanged(folder, before);
	}
}
