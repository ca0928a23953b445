/* runsbx restore: a new sandbox, as the flags describe it, with a checkpoint's processes and files.
 */
#include "tools/runsbx/restore.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "tools/runsbx/message.h"
#include "tools/runsbx/run.h"
#include "tools/runsbx/server.h"
#include "tools/runsbx/verbs.h"

static bool is_standard_input(const char *path)
{
	return streq(path, "-") || streq(path, "/dev/stdin");
}

/* The command must not be given what the helper reads. */
static int take_standard_input(void)
{
	autoclose int fd = check(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STANDARD_STREAMS));
	autoclose int null = fd < 0 ? fd : check(open("/dev/null", O_RDONLY | O_CLOEXEC));
	const int err = null < 0 ? null : check(dup2(null, STDIN_FILENO));

	return err < 0 ? err : take_fd(&fd);
}

static int ask_file(struct conduit *conduit, const struct options *options, struct buf *description,
		    struct buf *why)
{
	autoclose int file = is_standard_input(options->file)
				     ? take_standard_input()
				     : check(open(options->file, O_RDONLY | O_NOCTTY | O_CLOEXEC));

	if (file < 0)
		return explain(why, file,
			       "cannot read '%s': %s; name a checkpoint that you can read",
			       options->file, strerror(-file));
	if (isatty(file))
		return explain(why, -ENOTTY,
			       "a checkpoint cannot be typed; name a file, or redirect one");
	return conduit_ask_file(conduit, file, options, description, why);
}

int restore_begin(struct run *run, struct buf *why)
{
	struct restore *restore = &run->restore;
	autobuf struct buf description = { 0 };

	if (!restore->wanted)
		return 0;

	int err = conduit_open(&restore->conduit, why);
	if (err == 0 && restore->parent)
		err = conduit_ask_sandbox(&restore->conduit, restore->parent, CHECKPOINT_FOR_FORK,
					  &description, why);
	else if (err == 0)
		err = ask_file(&restore->conduit, run->options, &description, why);
	if (err < 0)
		return err;
	if (description_decode(&description, &restore->description) < 0)
		return explain(
			why, -EBADMSG,
			"the checkpoint is corrupt: its description is malformed; use another "
			"copy");
	run->command = restore->description.command.items;
	run->plan.old_placeholders = &restore->description.placeholders;
	return 0;
}

int restore_hide_key(struct run *run, struct buf *why)
{
	const struct options *options = run->options;

	if (!run->restore.wanted || !options->key_file)
		return 0;
	return secrets_hide_file(&run->plan.rules, "--key-file", options->key_file, why);
}

int restore_before_command(struct run *run, struct buf *why)
{
	const struct restore *restore = &run->restore;
	const struct conduit_end *end = &restore->conduit.receiving;
	autobuf struct buf payload = { 0 };

	if (!restore->wanted)
		return 0;
	/* A fork has its parent's flags, so it reads nothing that the parent could not. */
	buf_put_u32(&payload, (restore->parent || run->options->any_user ? RESTORE_ANY_USER : 0) |
				      (run->options->paused ? RESTORE_PAUSED : 0));

	int err = control_send(run->sentry.socket, CONTROL_LAYER, NULL, &end->layer, 1);
	if (err == 0)
		err = control_send(run->sentry.socket, CONTROL_RESTORE, &payload, &end->state, 1);
	/* A sentry that has already left may have said why. */
	if (err < 0 && err != -EPIPE)
		return explain(why, err, "cannot restore: %s; raise ulimit -n", strerror(-err));
	return 0;
}

void restore_abandon(struct restore *restore)
{
	const struct conduit_end *end = &restore->conduit.receiving;

	if (end->state < 0)
		return;
	(void)shutdown(end->layer, SHUT_RDWR);
	(void)shutdown(end->state, SHUT_RDWR);
}

void restore_end(struct run *run)
{
	struct outcome *outcome = &run->outcome;

	if (!restore_is_pending(&run->restore))
		return;
	if (outcome->failure && outcome->abandoned_on)
		outcome->failure = 0;
	if (outcome->failure)
		conduit_find_cause(&run->restore.conduit, &outcome->why);
	conduit_close(&run->restore.conduit);
	server_proceed(run->server);
}

void restore_free(struct restore *restore)
{
	conduit_close(&restore->conduit);
	description_free(&restore->description);
}

static int check_flags(const struct options *options, struct buf *why)
{
	const char *const kept[] = { options->file, options->key_file };

	if (!options->file)
		return explain(why, -EINVAL,
			       "restore needs a checkpoint to read; name it with --file");
	if (options->import_tar || options->sync_tar)
		return explain(why, -EINVAL,
			       "a checkpoint brings its own files; leave out --%s-tar",
			       options->import_tar ? "import" : "sync");
	if (options->passed_fd_count)
		return explain(why, -EINVAL,
			       "restored processes get only the standard streams; leave out "
			       "--pass-fd");
	return outputs_spare(options, kept, ARRAY_SIZE(kept), "the checkpoint or its key", why);
}

int verb_restore(const struct options *options)
{
	autorun struct run run = RUN_INIT(options);
	autobuf struct buf why = { 0 };

	if (check_flags(options, &why) < 0) {
		complain(why.data);
		return EXIT_RUNSBX_FAILED;
	}
	run.id = options->operands[0];
	run.command = options->operands + 1;
	run.restore.wanted = true;
	return run_sandbox(&run);
}
