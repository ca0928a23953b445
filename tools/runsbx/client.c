#include "tools/runsbx/client.h"

#include <poll.h>

#include "tools/runsbx/message.h"
#include "tools/runsbx/state.h"

int client_connect(const char *id, struct buf *why)
{
	int err = state_check_id(id, why);
	if (err < 0)
		return err;

	autoclose int folder = state_open(false, why);
	if (folder < 0 && folder != -ENOENT)
		return folder;

	const int connection = folder < 0 ? folder : state_connect(folder, id);
	if (connection == -ENOENT)
		return explain(why, connection,
			       "sandbox '%s' not found; runsbx list shows those that exist", id);
	if (connection < 0)
		return explain(why, connection,
			       "cannot reach sandbox '%s': %s; ask as the user who started it", id,
			       strerror(-connection));
	return connection;
}

int client_receive(int connection, struct control_message *answer, int64_t deadline)
{
	int err;

	control_message_reset(answer);
	while ((err = control_receive(connection, answer)) == -EAGAIN) {
		const int64_t left = deadline - monotonic_ns();

		if (left <= 0)
			return -ETIMEDOUT;
		(void)poll(&(struct pollfd){ .fd = connection, .events = POLLIN }, 1,
			   (int)MIN(left / NS_PER_MS + 1, INT32_MAX));
	}
	return err;
}

int client_misunderstood(struct buf *why)
{
	return explain(why, -EBADMSG,
		       "the sandbox's answer is malformed; use the runsbx that started it");
}

int client_await(int connection, struct control_message *answer, struct buf *why)
{
	struct command_failure failure;
	int err = client_receive(connection, answer, INT64_MAX);

	if (err == -EPIPE || (err == 0 && answer->type == CONTROL_ENDED))
		return explain(why, -EPIPE,
			       "the sandbox ended before it had answered; runsbx list shows those "
			       "that are left");
	if (err < 0)
		return client_misunderstood(why);
	if (answer->type != CONTROL_FAILED)
		return 0;
	if (control_decode_failure(&answer->payload, &failure) < 0)
		return client_misunderstood(why);
	return explain(why, -EREMOTEIO, "%.*s", CONTROL_MAX_TEXT, failure.message);
}

int client_ask(int connection, enum control_type type, const struct buf *payload, const int *fds,
	       uint32_t fd_count, struct control_message *answer, struct buf *why)
{
	int err = control_send(connection, type, payload, fds, fd_count);

	/* One that has already hung up may have said why. */
	if (err < 0 && err != -EPIPE)
		return explain(why, err, "cannot send the request: %s; raise ulimit -n",
			       strerror(-err));
	return client_await(connection, answer, why);
}
