/* runsbx wait, delete, pause and resume: each is one request to a named sandbox. */
#include "tools/runsbx/manage.h"

#include <signal.h>

#include "tools/runsbx/client.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/state.h"
#include "tools/runsbx/verbs.h"

/* How long `delete --force` waits for a sign of life. */
#define FORCE_PATIENCE_NS (5 * NS_PER_SEC)

static int give_up(const struct buf *why)
{
	complain(why->data);
	return EXIT_RUNSBX_FAILED;
}

/* The strings of `ending` point into `answer`. Fails with -EPIPE if the sandbox has crashed. */
static int await_ending(int connection, int64_t deadline, struct control_message *answer,
			struct sandbox_ending *ending)
{
	int err = client_receive(connection, answer, deadline);

	if (err < 0)
		return err;
	return answer->type == CONTROL_ENDED ? control_decode_ending(&answer->payload, ending)
					     : -EBADMSG;
}

int verb_wait(const struct options *options)
{
	const char *id = options->operands[0];
	automessage struct control_message answer = { 0 };
	autobuf struct buf why = { 0 };
	autoclose int connection = client_connect(id, &why);
	struct sandbox_ending ending;

	if (connection < 0)
		return give_up(&why);
	/* If it is ending just now, the answer is there all the same. */
	(void)control_send(connection, CONTROL_WAIT, NULL, NULL, 0);

	int err = await_ending(connection, INT64_MAX, &answer, &ending);
	if (err == -EPIPE)
		explain(&why, err, "the runsbx of sandbox '%s' was killed; run it anew", id);
	else if (err < 0)
		client_misunderstood(&why);
	if (err < 0)
		return give_up(&why);
	if (ending.text[0] && (ending.failed || !options->quiet))
		complain(ending.text);
	return ending.exit_status;
}

/* Its sentry and guests die with it, and the next look at its socket removes that. */
static int kill_supervisor(const char *id, int connection, struct buf *why)
{
	automessage struct control_message ignored = { 0 };
	const pid_t pid = state_peer(connection);

	if (pid <= 0 || kill(pid, SIGKILL) < 0)
		return explain(why, -ESRCH,
			       "sandbox '%s' does not answer; kill its runsbx in the container "
			       "where it was started",
			       id);
	while (client_receive(connection, &ignored, INT64_MAX) == 0)
		continue;

	autobuf struct buf absent = { 0 };
	autoclose int successor = client_connect(id, &absent);
	return 0;
}

int manage_delete(const char *id, bool force, int64_t deadline, struct buf *why)
{
	automessage struct control_message answer = { 0 };
	autobuf struct buf request = { 0 };
	autoclose int connection = client_connect(id, why);
	struct sandbox_ending ending;

	if (connection < 0)
		return connection;
	buf_put_u32(&request, force ? DELETE_FORCE : 0);
	(void)control_send(connection, CONTROL_DELETE, &request, NULL, 0);

	int err = client_receive(connection, &answer,
				 force ? monotonic_ns() + FORCE_PATIENCE_NS : INT64_MAX);
	if (err == -ETIMEDOUT)
		return kill_supervisor(id, connection, why);
	if (err == -EPIPE || (err == 0 && answer.type == CONTROL_ENDED))
		return 0;
	if (err < 0 || answer.type != CONTROL_DONE)
		return client_misunderstood(why);

	struct reader reader = reader_of(answer.payload.data, answer.payload.length);
	const bool was_running = reader_u32(&reader);

	err = await_ending(connection, deadline, &answer, &ending);
	if (err == -ETIMEDOUT)
		return kill_supervisor(id, connection, why);
	/* Such as an export that failed, of which nobody else may ever hear. */
	if (err < 0 || !ending.failed)
		return 0;
	if (was_running)
		return explain(why, -EIO, "sandbox '%s' is deleted, but: %s", id, ending.text);
	complain(ending.text);
	return 0;
}

int verb_delete(const struct options *options)
{
	int status = EXIT_SUCCESS;

	for (char *const *id = options->operands; *id; id++) {
		autobuf struct buf why = { 0 };

		if (manage_delete(*id, options->force, INT64_MAX, &why) < 0)
			status = give_up(&why);
	}
	return status;
}

static int ask(const char *id, enum control_type type)
{
	automessage struct control_message answer = { 0 };
	autobuf struct buf why = { 0 };
	autoclose int connection = client_connect(id, &why);

	if (connection < 0 || client_ask(connection, type, NULL, NULL, 0, &answer, &why) < 0)
		return give_up(&why);
	return EXIT_SUCCESS;
}

int verb_pause(const struct options *options)
{
	return ask(options->operands[0], CONTROL_PAUSE);
}

int verb_resume(const struct options *options)
{
	return ask(options->operands[0], CONTROL_RESUME);
}
