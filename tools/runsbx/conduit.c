#include "tools/runsbx/conduit.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "fs/transfer.h"
#include "tools/runsbx/client.h"
#include "tools/runsbx/helper.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/plan.h"

/* So that each end works while the other does. The host may grant less. */
#define STATE_BUFFER_BYTES (4 << 20)

/* A sentry that fails closes its sockets a moment before it says why. */
#define LAST_WORD_MS 200

/* A standard descriptor that is closed must stay so, until the streams have been opened. */
static int lift(int fd)
{
	if (fd < 0 || fd >= STANDARD_STREAMS)
		return fd;

	autoclose int low = fd;
	return check(fcntl(low, F_DUPFD_CLOEXEC, STANDARD_STREAMS));
}

static int make_pair(int type, int *first, int *second, struct buf *why)
{
	int ends[2];
	int err = type == SOCK_SEQPACKET ? transfer_pair(ends)
					 : check(socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends));

	if (err == 0) {
		*first = lift(ends[0]);
		*second = lift(ends[1]);
		err = MIN(*first, *second);
	}
	return err < 0 ? explain(why, err, "cannot make a socket: %s; raise ulimit -n",
				 strerror(-err))
		       : 0;
}

static void close_end(struct conduit_end *end)
{
	close_fd(&end->layer);
	close_fd(&end->state);
}

int conduit_open(struct conduit *conduit, struct buf *why)
{
	struct conduit_end *from = &conduit->sending, *to = &conduit->receiving;
	int err = make_pair(SOCK_SEQPACKET, &from->layer, &to->layer, why);

	if (err == 0)
		err = make_pair(SOCK_STREAM, &from->state, &to->state, why);
	if (err == 0)
		(void)setsockopt(from->state, SOL_SOCKET, SO_SNDBUF, &(int){ STATE_BUFFER_BYTES },
				 sizeof(int));
	return err;
}

int conduit_ask_sandbox(struct conduit *conduit, const char *id, uint32_t flags,
			struct buf *description, struct buf *why)
{
	const int sockets[] = { conduit->sending.layer, conduit->sending.state };
	automessage struct control_message answer = { 0 };
	autobuf struct buf request = { 0 };

	conduit->sender = lift(client_connect(id, why));
	if (conduit->sender < 0)
		return conduit->sender;
	/* Files that guests have open are only lent, and read after the sentry has sent the last.
	 */
	buf_put_u32(&request, flags | CHECKPOINT_HOLD);

	int err = client_ask(conduit->sender, CONTROL_CHECKPOINT, &request, sockets,
			     ARRAY_SIZE(sockets), &answer, why);
	close_end(&conduit->sending);
	if (err < 0 || answer.type != CONTROL_DESCRIBE)
		return err < 0 ? err : client_misunderstood(why);
	buf_append(description, answer.payload.data, answer.payload.length);
	err = client_await(conduit->sender, &answer, why);
	return err < 0 || answer.type == CONTROL_ADMITTED ? err : client_misunderstood(why);
}

/* Returns its channel. */
static int start_helper(struct conduit *conduit, const char *command, const struct conduit_end *end,
			int file, const struct options *options, struct buf *why)
{
	const struct limits *limits = &options->config.limits;
	char numbers[6][HELPER_NUMBER_SIZE];
	autoclose int ours = -1;
	autoclose int theirs = -1;
	const int err = make_pair(SOCK_STREAM, &ours, &theirs, why);

	if (err < 0)
		return err;

	const int fds[] = { theirs, end->layer, end->state, file };
	const char *argv[] = { CHECKPOINT_HELPER,
			       command,
			       helper_number(numbers[0], theirs),
			       helper_number(numbers[1], end->layer),
			       helper_number(numbers[2], end->state),
			       helper_number(numbers[3], file),
			       options->file,
			       options->key_file ?: "",
			       helper_number(numbers[4], (int64_t)plan_disk_limit(limits)),
			       helper_number(numbers[5], (int64_t)plan_memory_limit(limits)),
			       NULL };
	const pid_t pid = helper_start(argv, fds, ARRAY_SIZE(fds), why);

	conduit->helper = MAX(pid, 0);
	return pid < 0 ? pid : take_fd(&ours);
}

int conduit_await_helper(struct conduit *conduit, int channel, struct control_message *answer,
			 struct buf *why)
{
	autobuf struct buf said = { 0 };
	const int err = client_await(channel, answer, &said);

	if (err != -EPIPE)
		return err < 0 ? explain(why, err, "%s", said.data) : 0;

	const int status = helper_wait(conduit->helper, why);
	conduit->helper = 0;
	return status < 0 ? status
			  : explain(why, -EIO,
				    "%s ended with status %d; install runsbx from one build, with "
				    "the libraries that it needs",
				    CHECKPOINT_HELPER, status);
}

int conduit_ask_file(struct conduit *conduit, int file, const struct options *options,
		     struct buf *description, struct buf *why)
{
	automessage struct control_message answer = { 0 };

	/*
	 * A socket that is closed with a byte unread resets its peer. The helper takes this one
	 * last, so the sentry sees no end of file unless all went well, even if the helper is
	 * killed.
	 */
	if (send(conduit->receiving.state, "", 1, MSG_NOSIGNAL) < 0)
		return explain(why, last_error(), "cannot use a socket: %m; free some memory");
	conduit->helper_sends = true;
	conduit->sender = start_helper(conduit, "load", &conduit->sending, file, options, why);
	close_end(&conduit->sending);

	const int err = conduit->sender < 0
				? conduit->sender
				: conduit_await_helper(conduit, conduit->sender, &answer, why);
	if (err == 0)
		buf_append(description, answer.payload.data, answer.payload.length);
	return err;
}

int conduit_start_writer(struct conduit *conduit, int file, const struct options *options,
			 struct buf *why)
{
	automessage struct control_message answer = { 0 };
	autoclose int channel =
		start_helper(conduit, "save", &conduit->receiving, file, options, why);
	const int err =
		channel < 0 ? channel : conduit_await_helper(conduit, channel, &answer, why);

	return err < 0 ? err : take_fd(&channel);
}

void conduit_find_cause(struct conduit *conduit, struct buf *why)
{
	struct pollfd slot = { .fd = conduit->sender, .events = POLLIN };
	automessage struct control_message answer = { 0 };
	autobuf struct buf cause = { 0 };

	if (conduit->sender < 0 || poll(&slot, 1, LAST_WORD_MS) <= 0)
		return;
	if (conduit->helper_sends)
		(void)conduit_await_helper(conduit, conduit->sender, &answer, &cause);
	else
		(void)client_await(conduit->sender, &answer, &cause);
	if (!cause.length)
		return;
	buf_truncate(why, 0);
	buf_append(why, cause.data, cause.length);
}

void conduit_close(struct conduit *conduit)
{
	if (conduit->helper > 0) {
		kill(conduit->helper, SIGKILL);
		waitpid(conduit->helper, NULL, 0);
	}
	conduit->helper = 0;
	close_end(&conduit->sending);
	close_end(&conduit->receiving);
	close_fd(&conduit->sender);
}
