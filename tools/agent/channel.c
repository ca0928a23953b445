#include "tools/agent/channel.h"

#include <sys/wait.h>

#include "tools/runsbx/message.h"

#define ROOT "0:0"
/* For what follows at once from something that has already happened. */
#define SETTLING_NS NS_PER_SEC

static size_t count_words(const char *const *words)
{
	size_t count = 0;

	while (words[count])
		count++;
	return count;
}

static int open_as(struct agent_channel *channel, const struct agent_call *call, const char *user,
		   bool as_root, const char *const *words, const char *const *env, struct buf *why)
{
	/* The ids that the user "user" gets if it has to be made: see tools/inside/user.h. */
	autofree char *who = user ? xasprintf("%u:%u:%s", geteuid(), getegid(), user) : NULL;
	const char *const head[] = { INSIDE_PATH, WIRE_VERSION, who ?: "" };
	const size_t count = count_words(words);
	autofree const char **argv = xcalloc(ARRAY_SIZE(head) + count + 1, sizeof(*argv));
	const struct agent_command command = {
		.argv = argv,
		.env = env,
		.folder = as_root ? "/" : NULL,
		.input = true,
		.output = true,
	};

	memcpy(argv, head, sizeof(head));
	memcpy(argv + ARRAY_SIZE(head), words, count * sizeof(*argv));
	*channel = (struct agent_channel){ .call = call, .entering = *call };
	channel->entering.user = as_root ? ROOT : NULL;
	return agent_exec_start(&channel->exec, &channel->entering, &command, why);
}

int channel_open(struct agent_channel *channel, const struct agent_call *call,
		 const char *const *words, const char *const *env, struct buf *why)
{
	return open_as(channel, call, call->user, call->user != NULL, words, env, why);
}

int channel_open_as_root(struct agent_channel *channel, const struct agent_call *call,
			 const char *const *words, struct buf *why)
{
	return open_as(channel, call, NULL, true, words, NULL, why);
}

int channel_call(struct agent_channel *channel, const struct agent_call *call, const char *prefix,
		 const char *name, struct buf *why)
{
	autofree char *socket = xasprintf("%s%s", prefix, name);

	return channel_open_as_root(channel, call, (const char *[]){ "call", socket, NULL }, why);
}

/* A guest must not pass for the sandbox's end, or for the caller's own time running out. */
static int accept_failure(struct reader body, struct buf *why)
{
	const uint32_t number = reader_u32(&body);
	const char *subject = reader_string(&body);

	if (reader_finish(&body) < 0 || number == 0 || number > EHWPOISON)
		return agent_explain(why, -EBADMSG);

	const int err = -(int)number;
	buf_printf(why, "%.*s", CONTROL_MAX_TEXT, subject);
	if (err == -EHOSTDOWN || err == -ETIMEDOUT || err == -ECANCELED || err == -EBADMSG)
		return -EIO;
	return err;
}

/* The output has ended early. The sandbox may know why. */
static int explain_silence(struct agent_channel *channel, struct buf *why)
{
	struct agent_exec *exec = &channel->exec;
	autobuf struct buf cause = { 0 };
	int err = agent_exec_wait(exec, monotonic_ns() + SETTLING_NS, &cause);

	/* A keeper's own run has ended long ago. Its sandbox hangs up just after killing it. */
	if (err == 0 &&
	    agent_poll(channel->call, &(struct pollfd){ .fd = exec->connection, .events = POLLIN },
		       1, monotonic_ns() + SETTLING_NS) == 0)
		return agent_explain(why, -EHOSTDOWN);
	if (err == -ENOEXEC)
		return explain(why, -EBADMSG, "cannot start " INSIDE_NAME ": %s", cause.data);
	if (err < 0 && err != -ETIMEDOUT)
		return explain(why, err, "%s", cause.data);
	return explain(why, -EBADMSG,
		       INSIDE_NAME " was ended in the sandbox before it had answered");
}

int channel_receive(struct agent_channel *channel, struct wire_frame *frame, int64_t deadline,
		    struct buf *why)
{
	struct pollfd slot = { .fd = channel->exec.output, .events = POLLIN };
	int err;

	while ((err = wire_take(&channel->inbox, frame)) == -EAGAIN) {
		/* Bytes that keep coming must not put the deadline off. */
		if (channel->inbox.data.length > channel->inbox.taken &&
		    monotonic_ns() > MIN(deadline, AGENT_NEVER - SETTLING_NS) + SETTLING_NS)
			return agent_explain(why, -ETIMEDOUT);
		err = agent_poll(channel->call, &slot, 1, deadline);
		if (err < 0)
			return agent_explain(why, err);

		const ssize_t got = wire_fill(&channel->inbox, slot.fd);
		if (got <= 0 && got != -EAGAIN)
			return explain_silence(channel, why);
		channel->received += (size_t)MAX(got, 0);
	}
	if (err < 0)
		return agent_explain(why, err);
	if (frame->type != WIRE_FAILED)
		return 0;
	channel_finish(channel);
	return accept_failure(frame->body, why);
}

int channel_send(struct agent_channel *channel, enum wire_type type, const void *data, size_t size,
		 int64_t deadline, struct buf *why)
{
	autobuf struct buf out = { 0 };
	struct wire_frame frame;

	wire_put(&out, type, data, size);

	const int err = agent_exec_write(&channel->exec, out.data, out.length, deadline);
	if (err != -EPIPE)
		return err < 0 ? agent_explain(why, err) : 0;
	/* One that has left may have said why. */
	return channel_receive(channel, &frame, deadline, why) ?: agent_explain(why, -EBADMSG);
}

int channel_expect(struct agent_channel *channel, enum wire_type type, struct wire_frame *frame,
		   int64_t deadline, struct buf *why)
{
	const int err = channel_receive(channel, frame, deadline, why);

	return err == 0 && frame->type != type ? agent_explain(why, -EBADMSG) : err;
}

int channel_item(struct agent_channel *channel, enum wire_type type, struct wire_frame *frame,
		 int64_t deadline, struct buf *why)
{
	const int err = channel_receive(channel, frame, deadline, why);

	if (err < 0)
		return err;
	if (channel->received > AGENT_MAX_LIST_BYTES)
		return explain(why, -EMSGSIZE, "the list is longer than %u MiB; ask for less",
			       AGENT_MAX_LIST_BYTES >> 20);
	if (frame->type != WIRE_DONE)
		return frame->type == type ? 1 : agent_explain(why, -EBADMSG);
	channel_finish(channel);
	return 0;
}

int channel_release(struct agent_channel *channel, struct buf *why)
{
	const int err = agent_exec_wait(&channel->exec, agent_deadline(channel->call), why);

	return err == -ENOEXEC ? -EBADMSG : err;
}

void channel_finish(struct agent_channel *channel)
{
	autobuf struct buf ignored = { 0 };

	close_fd(&channel->exec.input);
	if (channel->exec.audit.socket >= 0)
		(void)agent_exec_wait(&channel->exec, monotonic_ns() + SETTLING_NS, &ignored);
}

void channel_close(struct agent_channel *channel)
{
	/* A keeper is to notice that nobody reads. */
	close_fd(&channel->exec.output);
	agent_exec_close(&channel->exec);
	buf_free(&channel->inbox.data);
	channel->inbox.taken = 0;
}
