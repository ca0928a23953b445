/* Signals to runsbx, and the promise that no guest outlives it. */
#include "test/e2e/harness.h"

#include <poll.h>
#include <sys/syscall.h>

#define EXIT_DEADLINE_MS 10000

Test(signals, are_forwarded)
{
	static const int numbers[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2 };

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		const char *script = xasprintf(
			"trap 'exit 42' %d; echo ready; while :; do sleep 0.02; done", numbers[i]);
		struct process *run = START(.argv = SANDBOXED_SH(script));

		process_await(run, "ready");
		cr_assert(kill(run->pid, numbers[i]) == 0);
		assert_status(process_finish(run), 42);
	}
}

Test(signals, unhandled_one_gives_its_status)
{
	struct process *run = START(.argv = SANDBOXED_SH("echo ready; exec sleep 100"));

	process_await(run, "ready");
	cr_assert(kill(run->pid, SIGTERM) == 0);
	assert_status(process_finish(run), 128 + SIGTERM);
}

Test(signals, ignored_ones_stay_ignored)
{
	const char *script = "trap '' HUP; $0 -- $1 | grep -E '^(ignored|blocked)='";

	assert_output(RUN(.argv = WORDS("sh", "-c", script, RUNSBX, guest_program("probe"))),
		      "ignored=HUP,\nblocked=\n");
}

/* A sandbox whose command waits for a line, beside a guest that does its best to stay. */
struct sandbox {
	struct process *runsbx;
	/* As pidfds, which cannot come to mean another process. */
	int sentry, command, straggler;
};

static pid_t status_field(pid_t pid, const char *name)
{
	const char *line =
		strstr(read_file(xasprintf("/proc/%d/status", pid)), xasprintf("\n%s:", name));

	cr_assert(line, "process %d has no %s", pid, name);
	return (pid_t)strtol(line + strlen(name) + 2, NULL, 10);
}

static int open_pidfd(pid_t pid)
{
	int fd = (int)syscall(SYS_pidfd_open, pid, 0);

	cr_assert(fd >= 0, "cannot watch process %d: %m", pid);
	return fd;
}

static struct sandbox start_sandbox(void)
{
	const char *script =
		"setsid sh -c 'trap \"\" HUP TERM; exec 2>/dev/null; echo $PPID $$ ready;"
		"  exec sleep 60 >&2' & read line";
	struct process *runsbx = START(.argv = SANDBOXED_SH(script), .keep_input_open = true);
	char *rest;

	process_await(runsbx, "ready\n");
	/* Guests keep their host pids, and the sentry is their tracer. */
	pid_t command = (pid_t)strtol(runsbx->out.data, &rest, 10);
	pid_t straggler = (pid_t)strtol(rest, NULL, 10);
	pid_t tracer = status_field(command, "TracerPid");
	cr_assert(tracer > 0, "the command has no tracer");
	pid_t sentry = status_field(tracer, "Tgid");
	cr_assert_eq(status_field(sentry, "PPid"), runsbx->pid);
	return (struct sandbox){ runsbx, open_pidfd(sentry), open_pidfd(command),
				 open_pidfd(straggler) };
}

static void assert_all_gone(const struct sandbox *sandbox)
{
	struct pollfd exits[] = {
		{ .fd = sandbox->sentry, .events = POLLIN },
		{ .fd = sandbox->command, .events = POLLIN },
		{ .fd = sandbox->straggler, .events = POLLIN },
	};

	cr_assert(poll(&exits[0], 1, EXIT_DEADLINE_MS) == 1, "the sentry lives on");
	cr_assert(poll(&exits[1], 1, EXIT_DEADLINE_MS) == 1, "the command lives on");
	cr_assert(poll(&exits[2], 1, EXIT_DEADLINE_MS) == 1, "a guest lives on");
}

Test(lifetime, guests_are_gone_before_runsbx_exits)
{
	struct sandbox sandbox = start_sandbox();
	struct pollfd straggler = { .fd = sandbox.straggler, .events = POLLIN };

	process_send(sandbox.runsbx, "end\n");
	assert_status(process_finish(sandbox.runsbx), 0);
	cr_assert(poll(&straggler, 1, 0) == 1, "a guest has outlived runsbx");
	assert_all_gone(&sandbox);
}

Test(lifetime, killing_runsbx_ends_everything)
{
	struct sandbox sandbox = start_sandbox();

	cr_assert(kill(sandbox.runsbx->pid, SIGKILL) == 0);
	assert_all_gone(&sandbox);
	cr_assert_eq(process_finish(sandbox.runsbx)->signal, SIGKILL);
}

Test(lifetime, killing_the_sentry_ends_everything)
{
	struct sandbox sandbox = start_sandbox();

	cr_assert(syscall(SYS_pidfd_send_signal, sandbox.sentry, SIGKILL, NULL, 0) == 0);
	assert_all_gone(&sandbox);
	buf_truncate(&sandbox.runsbx->out, 0);
	assert_complaint(process_finish(sandbox.runsbx), 125, "sentry");
}
