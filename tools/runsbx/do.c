/* runsbx do: runs a command in a new sandbox, and discards it. */
#include "tools/runsbx/environment.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/supervise.h"
#include "tools/runsbx/verbs.h"

struct run {
	const struct options *options;
	struct environment environment;
	char *workdir;
	struct streams streams;
	struct signals signals;
	int report_fd;
	struct outcome outcome;
	bool took_interrupt;
};

static void run_free(struct run *run)
{
	environment_free(&run->environment);
	free(run->workdir);
	close_fd(&run->report_fd);
	buf_free(&run->outcome.why);
}

/* The sentry does not share the caller's folder, so it needs an absolute path. */
static int choose_workdir(struct run *run, struct buf *why)
{
	const char *wanted = run->options->workdir;

	if (wanted && wanted[0] == '/') {
		run->workdir = xstrdup(wanted);
		return 0;
	}

	autofree char *current = getcwd(NULL, 0);
	if (!current && wanted)
		return explain(
			why, last_error(),
			"cannot find the current folder: %m; give --workdir an absolute path");
	if (wanted)
		run->workdir = xasprintf("%s/%s", streq(current, "/") ? "" : current, wanted);
	else
		run->workdir = xstrdup(current ? current : "/");
	return 0;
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
	err = environment_build(&run->environment, options, environ, why);
	return err < 0 ? err : choose_workdir(run, why);
}

static int send_command(const struct run *run, int socket)
{
	const struct options *options = run->options;
	const struct streams *streams = &run->streams;
	autobuf struct buf config = { 0 };
	autobuf struct buf command = { 0 };
	struct command_spec spec = {
		.argv = (const char **)options->operands,
		.envp = run->environment.envp,
		.workdir = run->workdir,
		.workdir_optional = !options->workdir,
		.user = options->user ? options->user : "",
		.home_from_user = options->user && !run->environment.sets_home,
		.name_from_user = options->user && !run->environment.sets_user,
		.fd_count = streams->count,
		.terminal_fd = streams->terminal_number,
		.ignored_signals = run->signals.ignored,
		.blocked_signals = run->signals.blocked,
	};

	memcpy(spec.fd_numbers, streams->numbers, sizeof(spec.fd_numbers));
	control_encode_config(&config, &options->config);
	control_encode_command(&command, &spec);

	int err = control_send(socket, CONTROL_CONFIGURE, &config, NULL, 0);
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
	supervise(&sentry, &run->streams, &run->signals, timeout ? start + timeout : NEVER,
		  &run->outcome);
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

	outcome_explain_limit(&run->outcome, run->options->timeout_text, &why);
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
