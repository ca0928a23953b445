/* runsbx exec: runs a command in a named sandbox, and attends it as `do` attends its own. */
#include "tools/runsbx/audit.h"
#include "tools/runsbx/client.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/paths.h"
#include "tools/runsbx/run.h"
#include "tools/runsbx/verbs.h"

/* What the flags leave unsaid is the sandbox's, except for the kind of terminal. */
static int describe(struct run *run, struct command_spec *spec, struct buf *why)
{
	const struct options *options = run->options;
	struct environment *environment = &run->plan.environment;

	environment->only_entries = true;
	if (run->streams.terminal)
		strlist_add(&environment->entries, xstrdup("TERM"));

	int err = environment_build(environment, options, environ, why);
	if (err == 0 && options->workdir && options->workdir[0] == '~')
		err = path_make_absolute(options->workdir, "--workdir", &run->plan.workdir, why);
	else
		run->plan.workdir = xstrdup(options->workdir ? options->workdir : "");
	*spec = (struct command_spec){
		.envp = environment->envp,
		.workdir = run->plan.workdir,
		.user = options->user ? options->user : "",
		.home_from_user = options->user && !environment->sets_home,
		.name_from_user = options->user && !environment->sets_user,
	};
	return err;
}

/* The sentry reads the command itself, and must never see a secret's value. */
static int vet(const struct run *run, struct command_spec spec, struct buf *why)
{
	automessage struct control_message answer = { 0 };
	autobuf struct buf payload = { 0 };
	autoclose int connection = client_connect(run->options->id, why);

	if (connection < 0)
		return connection;
	spec.argv = (const char **)run->command;
	spec.terminal_fd = -1;
	control_encode_command(&payload, &spec);
	return client_ask(connection, CONTROL_VET, &payload, NULL, 0, &answer, why);
}

static int enter(struct run *run, struct buf *why)
{
	struct command_spec spec;
	autobuf struct buf refusal = { 0 };
	/* The streams depend on its answer, but its failure belongs in the report. */
	const int joined = audit_join(run, &refusal);
	int err = streams_open(&run->streams, run->options, STREAMS_ENTERING, why);

	if (err == 0)
		err = run_open_report(run, why);
	if (err == 0)
		err = describe(run, &spec, why);
	if (err == 0 && joined == -ETIMEDOUT) {
		run->outcome.command.limit = LIMIT_TIMEOUT;
		return 0;
	}
	if (err == 0 && joined < 0)
		err = explain(why, joined, "%s", refusal.data);
	if (err == 0)
		err = vet(run, spec, why);
	if (err < 0)
		return err;
	run->sentry.socket = client_connect(run->options->id, why);
	if (run->sentry.socket < 0)
		return run->sentry.socket;
	err = run_begin(run, why);
	return err < 0 ? err : run_command(run, CONTROL_EXEC, &spec, why);
}

/* Processes that the command has left in the background may go on writing. */
static void leave_output_behind(const struct run *run)
{
	int pipes[STANDARD_STREAMS];
	const uint32_t count = streams_still_written(&run->streams, pipes);

	if (count > 0)
		(void)control_send(run->sentry.socket, CONTROL_DISCARD, NULL, pipes, count);
}

int verb_exec(const struct options *options)
{
	autorun struct run run = RUN_INIT(options);

	if (enter(&run, &run.outcome.why) < 0)
		run.outcome.failure = EXIT_RUNSBX_FAILED;
	if (run.outcome.reported)
		leave_output_behind(&run);
	child_finish(&run.sentry, 0);
	run_release(&run);
	audit_result(&run);
	return run_conclude(&run);
}
