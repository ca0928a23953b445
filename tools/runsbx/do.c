/* runsbx do: runs a command in a new sandbox, and discards it. */
#include "tools/runsbx/message.h"
#include "tools/runsbx/plan.h"
#include "tools/runsbx/supervise.h"
#include "tools/runsbx/verbs.h"

struct run {
	const struct options *options;
	struct plan plan;
	struct cgroup cgroup;
	struct streams streams;
	struct signals signals;
	int report_fd;
	struct outcome outcome;
	bool took_interrupt;
};

static void run_free(struct run *run)
{
	plan_free(&run->plan);
	close_fd(&run->report_fd);
	buf_free(&run->outcome.why);
}

static int prepare(struct run *run, struct buf *why)
{
	const struct options *options = run->options;
	int err = streams_open(&run->streams, options, why);

	if (err < 0)
		return err;
	if (options->report) {
		run->report_fd = report_open(options->report, why);
		if (run->report_fd < 0)
			return run->report_fd;
	}
	return plan_build(&run->plan, options, why);
}

static int enter_cgroup(struct run *run, const char *parent, pid_t sentry, struct buf *why)
{
	const struct limits *limits = &run->plan.config.limits;
	int err = cgroup_check_parent(parent, limits, why);

	if (err == 0)
		err = cgroup_create(&run->cgroup, parent, why);
	if (err == 0)
		err = cgroup_confine(&run->cgroup, limits, sentry, why);
	if (err < 0)
		cgroup_remove(&run->cgroup);
	return err;
}

/* Moving a process between cgroups can take longer than a whole run, so the defaults do without. */
static int choose_cgroup(struct run *run, pid_t sentry, struct buf *why)
{
	const struct limits *given = &run->options->config.limits;
	char membership[CGROUP_MEMBERSHIP_SIZE];

	if (run->options->cgroup)
		return enter_cgroup(run, run->options->cgroup, sentry, why);
	if (!given->memory_bytes && !given->pids && !given->cpus)
		return 0;
	cgroup_read_membership(membership);

	autofree char *own = cgroup_find_delegated(CGROUP_ROOT, membership);
	autobuf struct buf ignored = { 0 };
	/* The sentry enforces the limits either way. */
	if (own)
		(void)enter_cgroup(run, own, sentry, &ignored);
	return 0;
}

static int send_command(const struct run *run, int socket)
{
	const struct options *options = run->options;
	const struct streams *streams = &run->streams;
	const struct environment *environment = &run->plan.environment;
	const bool other_user = options->user || run->plan.config.rootfs.kind != ROOTFS_HOST;
	autobuf struct buf command = { 0 };
	struct command_spec spec = {
		.argv = (const char **)options->operands,
		.envp = environment->envp,
		.workdir = run->plan.workdir,
		.workdir_optional = !options->workdir,
		.user = options->user ? options->user : "",
		.home_from_user = other_user && !environment->sets_home,
		.name_from_user = other_user && !environment->sets_user,
		.fd_count = streams->count,
		.terminal_fd = streams->terminal_number,
		.ignored_signals = run->signals.ignored,
		.blocked_signals = run->signals.blocked,
	};

	memcpy(spec.fd_numbers, streams->numbers, sizeof(spec.fd_numbers));
	control_encode_command(&command, &spec);

	int err = plan_send(&run->plan, socket);
	if (err < 0)
		return err;
	return control_send(socket, CONTROL_START, &command, streams->fds, streams->count);
}

static int launch(struct run *run, struct buf *why)
{
	const int64_t start = monotonic_ns(), timeout = run->options->timeout_ns;
	struct terminal *terminal = run->streams.terminal;
	struct child sentry;
	int err = child_start(&sentry, run->streams.null_fd, run->signals.ignored, why);

	if (err < 0)
		return err;
	err = plan_add_defaults(&run->plan, why);
	if (err == 0)
		err = choose_cgroup(run, sentry.pid, why);
	if (err < 0) {
		child_finish(&sentry, 0);
		return err;
	}
	if (terminal)
		terminal_resume(terminal);
	err = send_command(run, sentry.socket);
	/* A sentry that has already left may have said why. */
	if (err < 0 && err != -EPIPE) {
		child_finish(&sentry, 0);
		return explain(why, err,
			       "cannot send the command to the sentry: %s; pass fewer variables "
			       "and descriptors",
			       strerror(-err));
	}
	streams_handed_over(&run->streams);
	supervise(&sentry, &run->streams, &run->signals, &run->cgroup,
		  timeout ? start + timeout : NEVER, &run->outcome);
	run->outcome.wall_ms = (uint64_t)((monotonic_ns() - start) / NS_PER_MS);
	run->took_interrupt = terminal && terminal_took_interrupt(terminal);
	return 0;
}

static void execute(struct run *run)
{
	struct buf *why = &run->outcome.why;
	int err = prepare(run, why);

	if (err == 0 && signals_capture(&run->signals) < 0)
		err = explain(why, run->signals.fd, "cannot watch for signals: %s; raise ulimit -n",
			      strerror(-run->signals.fd));
	if (err == 0)
		err = launch(run, why);
	if (err < 0)
		run->outcome.failure = EXIT_RUNSBX_FAILED;
	cgroup_remove(&run->cgroup);
	/* In this order, so that no signal finds the terminal raw. */
	streams_close(&run->streams);
	if (run->signals.fd >= 0)
		signals_release(&run->signals);
}

/* A limit bounds the run, so a blocked standard error must not prolong it. */
static void mention_limit(const struct run *run)
{
	struct pollfd slot = { .fd = STDERR_FILENO, .events = POLLOUT };
	autobuf struct buf why = { 0 };

	outcome_explain_limit(&run->outcome, run->options->limit_texts[run->outcome.command.limit],
			      &run->plan.config.limits, &why);
	if (poll(&slot, 1, GRACE_NS / NS_PER_MS) > 0)
		complain(why.data);
}

static void write_report(struct run *run)
{
	struct outcome *outcome = &run->outcome;
	autobuf struct buf why = { 0 };

	if (report_write(run->report_fd, run->options->report, outcome, &why) < 0 &&
	    !outcome->failure) {
		outcome->failure = EXIT_RUNSBX_FAILED;
		buf_printf(&outcome->why, "%s", why.data);
	}
}

/* A shell leaves a loop only if its child died of SIGINT, and a script only if it got one too. */
static void pass_on_interrupt(const struct run *run)
{
	if (run->took_interrupt)
		kill(0, SIGINT);
	signals_die_of(SIGINT);
}

int verb_do(const struct options *options)
{
	__attribute__((cleanup(run_free))) struct run run = {
		.options = options,
		.cgroup = CGROUP_NONE,
		.signals.fd = -1,
		.report_fd = -1,
	};
	const struct outcome *outcome = &run.outcome;

	if (!*options->operands) {
		complain("no command was given; write runsbx -- CMD..., or see runsbx --help");
		return EXIT_RUNSBX_FAILED;
	}
	execute(&run);
	if (run.report_fd >= 0)
		write_report(&run);
	if (outcome->failure)
		complain(outcome->why.data);
	else if (outcome_limit(outcome) && !options->quiet)
		mention_limit(&run);
	else if (!outcome_limit(outcome) && outcome_signal(outcome) == SIGINT)
		pass_on_interrupt(&run);
	return outcome_exit_status(outcome);
}
