/* runsbx checkpoint: saves a sandbox's processes and files, and then deletes it. */
#include <poll.h>
#include <sys/ioctl.h>

#include "tools/runsbx/client.h"
#include "tools/runsbx/conduit.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/outfile.h"
#include "tools/runsbx/paths.h"
#include "tools/runsbx/state.h"
#include "tools/runsbx/verbs.h"

/* No event tells that a pipe has become empty. */
#define DRAIN_CHECK_MS 2

/* Returns once both the sandbox and the helper have said that `file` has all of it. */
static int write_file(struct conduit *conduit, int file, const struct options *options,
		      struct buf *why)
{
	automessage struct control_message answer = { 0 };
	autobuf struct buf description = { 0 };
	/* First, so that a bad key stops no guest. */
	autoclose int channel = conduit_start_writer(conduit, file, options, why);
	int err = channel < 0
			  ? channel
			  : conduit_ask_sandbox(conduit, options->operands[0],
						options->leave_running ? 0 : CHECKPOINT_MUST_FIT,
						&description, why);

	if (err < 0)
		return err;
	/* One that has left may have said why. */
	(void)control_send(channel, CONTROL_DESCRIBE, &description, NULL, 0);
	err = conduit_await_helper(conduit, channel, &answer, why);
	if (err < 0) {
		conduit_find_cause(conduit, why);
		return err;
	}
	err = client_await(conduit->sender, &answer, why);
	return err < 0 || answer.type == CONTROL_DONE ? err : client_misunderstood(why);
}

/* A small checkpoint fits in a pipe, and would be lost with the sandbox if nobody read it. */
static int await_reader(const struct outfile *file, struct buf *why)
{
	struct pollfd slot = { .fd = file->fd };
	struct stat st;
	int unread;

	if (fstat(file->fd, &st) < 0 || !S_ISFIFO(st.st_mode))
		return 0;
	while (ioctl(file->fd, FIONREAD, &unread) == 0 && unread > 0) {
		if (slot.revents)
			return explain(why, -EPIPE,
				       "cannot write '%s': %s; have its reader take all of it",
				       file->path, strerror(EPIPE));
		(void)poll(&slot, 1, DRAIN_CHECK_MS);
	}
	return 0;
}

/* Its guests are frozen for as long as `hold` is open. */
static int retire(const char *id, int hold, struct buf *why)
{
	automessage struct control_message answer = { 0 };
	autobuf struct buf request = { 0 };
	autobuf struct buf cause = { 0 };
	autoclose int connection = client_connect(id, &cause);
	struct sandbox_ending ending;

	/* Somebody else has ended it meanwhile. */
	if (connection == -ENOENT ||
	    (connection >= 0 && state_peer(connection) != state_peer(hold)))
		return 0;
	if (connection < 0)
		return explain(why, connection, "the checkpoint is written, but: %s", cause.data);
	buf_put_u32(&request, DELETE_FORCE | DELETE_CHECKPOINTED);
	(void)control_send(connection, CONTROL_DELETE, &request, NULL, 0);
	while (client_receive(connection, &answer, INT64_MAX) == 0) {
		if (answer.type == CONTROL_ENDED &&
		    control_decode_ending(&answer.payload, &ending) == 0 && ending.failed)
			return explain(why, -EIO,
				       "sandbox '%s' is checkpointed and deleted, but: %s", id,
				       ending.text);
	}
	return 0;
}

static int checkpoint(const struct options *options, struct buf *why)
{
	autooutfile struct outfile file = OUTFILE_NONE;
	autoconduit struct conduit conduit = CONDUIT_NONE;

	if (!options->file)
		return explain(why, -EINVAL,
			       "checkpoint needs a file to write; name it with --file");
	if (path_would_overwrite(options->file, options->key_file))
		return explain(why, -EINVAL,
			       "--file %s would overwrite its own key; give it another name",
			       options->file);

	int err = outfile_open(&file, options->file, why);
	file.confidential = true;
	if (err == 0)
		err = outfile_begin(&file, why);
	if (err == 0)
		err = conduit_open(&conduit, why);
	if (err == 0)
		err = write_file(&conduit, file.fd, options, why);
	/* They need not wait for the disk. */
	if (options->leave_running)
		conduit_close(&conduit);
	if (err == 0)
		err = await_reader(&file, why);
	if (err == 0)
		err = outfile_commit(&file, why);
	return err < 0 || options->leave_running
		       ? err
		       : retire(options->operands[0], conduit.sender, why);
}

int verb_checkpoint(const struct options *options)
{
	autobuf struct buf why = { 0 };

	if (checkpoint(options, &why) == 0)
		return EXIT_SUCCESS;
	complain(why.data);
	return EXIT_RUNSBX_FAILED;
}
