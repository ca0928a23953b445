#include "tools/runsbx/run.h"

#include <sys/resource.h>

#include "tools/runsbx/fork.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/server.h"
#include "tools/runsbx/steps.h"
#include "tools/runsbx/supervise.h"

void run_free(struct run *run)
{
	plan_free(&run->plan);
	snapshot_free(&run->snapshot);
	restore_free(&run->restore);
	keep_places_free(&run->keep);
	secrets_free(&run->secrets);
	audit_free(&run->audit);
	free(run->egress.narrowing);
	close_fd(&run->report_fd);
	buf_free(&run->outcome.why);
}

int run_open_report(struct run *run, struct buf *why)
{
	const int err = tracing_open(run, why);

	if (err < 0 || !run->options->report)
		return err;
	run->report_fd = report_open(run->options->report, why);
	return MIN(run->report_fd, 0);
}

static int prepare(struct run *run, struct buf *why)
{
	const struct options *options = run->options;
	int err = streams_open(&run->streams, options,
			       *run->command ? STREAMS_FIRST : STREAMS_UNUSED, why);

	if (err == 0 && options->idle_timeout_ns && !run->id)
		err = explain(
			why, -EINVAL,
			"--idle-timeout is for a sandbox with an id; use --timeout, or runsbx run");
	/* First, so that the loser of a race for the id leaves the winner's files alone. */
	if (err == 0 && run->id)
		err = server_open(run, why);
	if (err == 0)
		err = audit_check_outputs(options, why);
	if (err == 0)
		err = run_open_report(run, why);
	if (err == 0)
		err = plan_build(&run->plan, options, why);
	if (err == 0)
		err = secrets_load(run, why);
	tracing_hide(run);
	if (err == 0)
		err = audit_prepare(run, why);
	run->plan.config.named = run->id != NULL;
	return err < 0 ? err : steps_prepare(run, why);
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

int run_begin(struct run *run, struct buf *why)
{
	const int64_t timeout = run->options->timeout_ns;

	if (signals_capture(&run->signals) < 0)
		return explain(why, run->signals.fd,
			       "cannot watch for signals: %s; raise ulimit -n",
			       strerror(-run->signals.fd));
	run->start = monotonic_ns();
	run->deadline = timeout ? run->start + timeout : NEVER;
	return 0;
}

/* A sentry that has already left may have said why, so that is no failure yet. */
static int check_sent(int err, struct buf *why)
{
	if (err == 0 || err == -EPIPE)
		return 0;
	return explain(why, err,
		       "cannot send the command to the sentry: %s; pass fewer variables and "
		       "descriptors",
		       strerror(-err));
}

int run_command(struct run *run, enum control_type type, struct command_spec *spec, struct buf *why)
{
	static const char *no_command[] = { NULL };
	struct streams *streams = &run->streams;
	autobuf struct buf payload = { 0 };

	/* A restored command runs already. */
	spec->argv = run->restore.wanted ? no_command : (const char **)run->command;
	spec->fd_count = streams->count;
	memcpy(spec->fd_numbers, streams->numbers, sizeof(spec->fd_numbers));
	spec->observed = run->tracing.observed;
	spec->terminal_fd = streams->terminal_number;
	spec->ignored_signals = run->signals.ignored;
	spec->blocked_signals = run->signals.blocked;
	spec->audit_job = run->audit.job;
	control_encode_command(&payload, spec);
	if (streams->terminal)
		terminal_resume(streams->terminal);

	int err = check_sent(
		control_send(run->sentry.socket, type, &payload, streams->fds, streams->count),
		why);
	if (err < 0)
		return err;
	buf_free(&payload);
	streams_handed_over(streams);
	if (snapshot_await_import(run))
		supervise(run);
	run->outcome.wall_ms = (uint64_t)((monotonic_ns() - run->start) / NS_PER_MS);
	run->took_interrupt = streams->terminal && terminal_took_interrupt(streams->terminal);
	return 0;
}

static int run_first_command(struct run *run, struct buf *why)
{
	const struct options *options = run->options;
	const struct environment *environment = &run->plan.environment;
	const bool other_user = options->user || run->plan.config.rootfs.kind != ROOTFS_HOST;
	struct command_spec spec = {
		.envp = environment->envp,
		.workdir = run->plan.workdir,
		.workdir_optional = !options->workdir,
		.user = options->user ? options->user : "",
		.home_from_user = other_user && !environment->sets_home,
		.name_from_user = other_user && !environment->sets_user,
	};

	return run_command(run, CONTROL_START, &spec, why);
}

/* Each client takes a descriptor. Guests get the caller's limit, which the sentry has by now. */
static void raise_descriptor_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		(void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}

static int launch(struct run *run, struct buf *why)
{
	detach_hide_stderr(&run->detachment, run->streams.null_fd);

	int err = child_start(&run->sentry, run->streams.null_fd, run->signals.ignored, why);
	if (err == 0 && run->server)
		raise_descriptor_limit();
	if (err == 0)
		err = audit_launch(run, why);
	if (err == 0)
		err = egress_launch(run, why);
	if (err == 0)
		err = plan_add_defaults(&run->plan, why);
	if (err == 0 && run->snapshot.parent)
		err = fork_hold_to_parent(&run->plan.config, run->snapshot.parent, why);
	if (err == 0)
		err = choose_cgroup(run, run->sentry.pid, why);
	run->plan.config.certificates = run->secrets.certificates.data;
	if (err == 0)
		err = check_sent(plan_send(&run->plan, run->sentry.socket), why);
	if (err == 0)
		err = audit_introduce(run, why);
	if (err == 0)
		err = egress_introduce(run, why);
	if (err == 0)
		err = steps_before_command(run, why);
	return err < 0 ? err : run_first_command(run, why);
}

void run_release(struct run *run)
{
	detach_restore_stderr(&run->detachment);
	/* In this order, so that no signal finds the terminal raw. */
	streams_close(&run->streams);
	if (run->signals.fd >= 0)
		signals_release(&run->signals);
}

/* The first failure is the one to be told. */
static void note_failure(struct outcome *outcome, const struct buf *why)
{
	if (outcome->failure)
		return;
	outcome->failure = EXIT_RUNSBX_FAILED;
	buf_printf(&outcome->why, "%s", why->data);
}

static void execute(struct run *run)
{
	autobuf struct buf why = { 0 };
	int err = restore_begin(run, &why);

	if (err < 0) {
		note_failure(&run->outcome, &why);
		return;
	}
	audit_foresee(run);
	err = prepare(run, &why);
	if (err == 0)
		err = run_begin(run, &why);
	if (err == 0)
		err = launch(run, &why);
	if (run->on_end)
		run->on_end();
	run_release(run);
	restore_end(run);

	autobuf struct buf relay_fault = { 0 };

	if (run->audit.failure.length > 0)
		note_failure(&run->outcome, &run->audit.failure);
	if (egress_finish(run, &relay_fault) < 0)
		note_failure(&run->outcome, &relay_fault);
	if (err == 0 && run->outcome.reported)
		err = steps_after_command(run, &why);
	if (err < 0)
		note_failure(&run->outcome, &why);
}

static void end_audit(struct run *run)
{
	autobuf struct buf why = { 0 };

	if (audit_finish(run, &why) < 0)
		note_failure(&run->outcome, &why);
}

static void write_report(struct run *run)
{
	autobuf struct buf why = { 0 };

	if (run->report_fd >= 0 &&
	    report_write(run->report_fd, run->options->report, &run->outcome, &why) < 0)
		note_failure(&run->outcome, &why);
	close_fd(&run->report_fd);
}

/* Writes the report and the closing line, which is left in outcome.why. */
static void tell_outcome(struct run *run)
{
	const struct options *options = run->options;
	struct outcome *outcome = &run->outcome;
	struct pollfd slot = { .fd = STDERR_FILENO, .events = POLLOUT };
	autobuf struct buf trace_fault = { 0 };

	if (tracing_finish(run, &trace_fault) < 0)
		note_failure(outcome, &trace_fault);
	write_report(run);
	if (outcome->failure) {
		complain(outcome->why.data);
		return;
	}
	if (!outcome_limit(outcome) && !outcome->checkpointed) {
		if (!options->show_denied)
			egress_mention_denial(run);
		return;
	}
	if (outcome->checkpointed)
		buf_printf(&outcome->why,
			   "sandbox '%s' was checkpointed; runsbx restore lets it go on", run->id);
	else if (outcome->idled)
		buf_printf(
			&outcome->why,
			"no command entered the sandbox in time (--idle-timeout %s); raise it to "
			"keep the sandbox longer",
			options->idle_timeout_text);
	else
		outcome_explain_limit(outcome, options->limit_texts[outcome->command.limit],
				      &run->plan.config.limits, &outcome->why);
	/* A limit bounds the run, so a blocked standard error must not prolong it. */
	if (!options->quiet && poll(&slot, 1, GRACE_NS / NS_PER_MS) > 0)
		complain(outcome->why.data);
}

/* A shell leaves a loop only if its child died of SIGINT, and a script only if it got one too. */
static int leave(const struct run *run)
{
	const struct outcome *outcome = &run->outcome;

	if (!outcome->failure && !outcome_limit(outcome) && outcome_signal(outcome) == SIGINT) {
		if (run->took_interrupt)
			kill(0, SIGINT);
		signals_die_of(SIGINT);
	}
	return outcome_exit_status(outcome);
}

int run_conclude(struct run *run)
{
	tell_outcome(run);
	return leave(run);
}

int run_sandbox(struct run *run)
{
	int status;

	if (run->options->detach && !detach_begin(&run->detachment, &status))
		return status;
	execute(run);
	audit_result(run);
	/* A detached sandbox stays, and what is fetched from it is still to be recorded. */
	if (!run->options->detach || !run->outcome.started)
		end_audit(run);
	tell_outcome(run);
	server_finish(run->server, run->outcome.why.length ? run->outcome.why.data : "");
	end_audit(run);
	/* One that has told its end, or never got a command, leaves by itself. */
	child_finish(&run->sentry, run->outcome.reported || run->outcome.failure ? GRACE_NS : 0);
	cgroup_remove(&run->cgroup);
	server_close(take_ptr(&run->server));
	return leave(run);
}
