#include "tools/agent/process.h"

#include <signal.h>
#include <sys/wait.h>

#include "tools/runsbx/helper.h"
#include "tools/runsbx/message.h"

int agent_decode_event(const struct wire_frame *frame, struct agent_event *event)
{
	struct reader body = frame->body;

	if (frame->type == WIRE_STDOUT || frame->type == WIRE_STDERR ||
	    frame->type == WIRE_TERMINAL) {
		*event = (struct agent_event){ frame->type, body.next, body.left, 0, false };
		return body.left > 0 && body.left <= WIRE_CHUNK ? 0 : -EBADMSG;
	}

	const uint32_t status = reader_u32(&body), timed_out = reader_u32(&body);
	if (frame->type != WIRE_EXITED || reader_finish(&body) < 0 || status > UINT16_MAX ||
	    !(WIFEXITED(status) || (WIFSIGNALED(status) && WTERMSIG(status) < NSIG)))
		return -EBADMSG;
	*event = (struct agent_event){ WIRE_EXITED, "", 0, (int)status, timed_out };
	return 0;
}

static uint32_t read_pid(struct reader *body)
{
	const uint32_t pid = reader_u32(body);

	body->failed |= pid == 0 || pid > INT32_MAX;
	return pid;
}

int agent_decode_process(struct reader body, struct agent_process_info *info)
{
	info->pid = read_pid(&body);
	info->tag = reader_string(&body);
	info->folder = reader_string(&body);

	const uint32_t count = reader_u32(&body);
	info->env = body;
	body.failed |= count > WIRE_MAX_WORDS;
	for (uint32_t i = 0; i < count && !body.failed; i++)
		body.failed = !strchr(reader_string(&body), '=');
	info->env.left -= body.left;
	info->words = body;
	for (size_t i = 0; i < WIRE_MAX_WORDS && (i == 0 || body.left > 0) && !body.failed; i++)
		(void)reader_string(&body);
	return reader_finish(&body);
}

static int await_start(struct agent_process *process, struct buf *why)
{
	struct agent_channel *channel = &process->channel;
	struct wire_frame frame;
	const int err =
		channel_expect(channel, WIRE_STARTED, &frame, agent_deadline(channel->call), why);

	if (err < 0)
		return err;
	process->pid = read_pid(&frame.body);
	return reader_finish(&frame.body) < 0 ? agent_explain(why, -EBADMSG) : 0;
}

static void describe_launch(const struct agent_launch *launch, struct strlist *words)
{
	const uint32_t flags =
		(launch->input ? WIRE_WITH_INPUT : 0) | (launch->terminal ? WIRE_WITH_TERMINAL : 0);
	const uint32_t numbers[] = { flags, launch->columns, launch->rows, launch->timeout_ms };
	size_t count = 0;

	strlist_add(words, xstrdup("start"));
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		strlist_add(words, xasprintf("%u", numbers[i]));
	strlist_add(words, xstrdup(launch->tag ?: ""));
	strlist_add(words, xstrdup(launch->folder ?: ""));
	while (launch->env && launch->env[count])
		count++;
	strlist_add(words, xasprintf("%zu", count));
	for (size_t i = 0; i < count; i++)
		strlist_add(words,
			    xasprintf("%.*s", (int)strcspn(launch->env[i], "="), launch->env[i]));
	for (const char *const *word = launch->argv; *word; word++)
		strlist_add(words, xstrdup(*word));
	strlist_add(words, NULL);
}

int agent_process_start(struct agent_process *process, const struct agent_call *call,
			const struct agent_launch *launch, struct buf *why)
{
	autolist struct strlist words = { 0 };

	describe_launch(launch, &words);

	int err = channel_open(&process->channel, call, (const char *const *)words.items,
			       launch->env, why);
	if (err == 0)
		err = channel_release(&process->channel, why);
	return err < 0 ? err : await_start(process, why);
}

static int call_keeper(struct agent_channel *channel, const struct agent_call *call, uint32_t pid,
		       struct buf *why)
{
	char number[HELPER_NUMBER_SIZE];

	return channel_call(channel, call, WIRE_PROCESS_SOCKET, helper_number(number, pid), why);
}

int agent_process_attach(struct agent_process *process, const struct agent_call *call, uint32_t pid,
			 struct buf *why)
{
	int err = call_keeper(&process->channel, call, pid, why);

	if (err == 0)
		err = channel_send(&process->channel, WIRE_ATTACH, NULL, 0, agent_deadline(call),
				   why);
	if (err == 0)
		err = await_start(process, why);
	return err == 0 && process->pid != pid ? agent_explain(why, -EBADMSG) : err;
}

int agent_process_next(struct agent_process *process, struct agent_event *event, int64_t deadline,
		       struct buf *why)
{
	struct agent_channel *channel = &process->channel;
	autobuf struct buf ignored = { 0 };
	struct wire_frame frame;
	const int err = channel_receive(channel, &frame, deadline, why);

	if (err < 0)
		return err;
	if (agent_decode_event(&frame, event) < 0)
		return agent_explain(why, -EBADMSG);
	if (event->type == WIRE_EXITED) {
		channel_finish(channel);
		return 0;
	}

	const int stream = event->type == WIRE_STDERR ? STDERR_FILENO : STDOUT_FILENO;
	if (agent_exec_account(&channel->exec, stream, event->data, event->size) == 0)
		return 0;
	(void)agent_process_signal(channel->call, process->pid, SIGKILL, &ignored);
	return explain(why, -EFBIG, "the output limit was reached (--max-output)");
}

void agent_process_close(struct agent_process *process)
{
	channel_close(&process->channel);
}

static int ask(struct agent_channel *channel, enum wire_type type, const void *data, size_t size,
	       int64_t deadline, struct buf *why)
{
	struct wire_frame frame;

	return channel_send(channel, type, data, size, deadline, why)
		       ?: channel_expect(channel, WIRE_DONE, &frame, deadline, why);
}

int agent_process_write(const struct agent_call *call, uint32_t pid, const void *data, size_t size,
			struct buf *why)
{
	autochannel struct agent_channel channel = AGENT_CHANNEL_NONE;
	const int64_t deadline = agent_deadline(call);
	int err = call_keeper(&channel, call, pid, why);

	/* Even with nothing to write, it is asked whether it could. */
	for (size_t done = 0; err == 0 && (done < size || done == 0); done += WIRE_CHUNK) {
		const char *piece = size ? (const char *)data + done : "";
		const size_t length = MIN(size - done, WIRE_CHUNK);

		err = ask(&channel, WIRE_INPUT, piece, length, deadline, why);
		if (err == 0)
			(void)agent_exec_account(&channel.exec, STDIN_FILENO, piece, length);
	}
	if (err == 0)
		channel_finish(&channel);
	return err;
}

static int ask_once(const struct agent_call *call, uint32_t pid, enum wire_type type,
		    const uint32_t *numbers, size_t count, struct buf *why)
{
	autochannel struct agent_channel channel = AGENT_CHANNEL_NONE;
	int err = call_keeper(&channel, call, pid, why);

	if (err == 0)
		err = ask(&channel, type, numbers, count * sizeof(*numbers), agent_deadline(call),
			  why);
	if (err == 0)
		channel_finish(&channel);
	return err;
}

int agent_process_close_input(const struct agent_call *call, uint32_t pid, struct buf *why)
{
	return ask_once(call, pid, WIRE_CLOSE_INPUT, NULL, 0, why);
}

int agent_process_signal(const struct agent_call *call, uint32_t pid, int signal, struct buf *why)
{
	return ask_once(call, pid, WIRE_SIGNAL, (uint32_t[]){ (uint32_t)signal }, 1, why);
}

int agent_process_resize(const struct agent_call *call, uint32_t pid, uint16_t columns,
			 uint16_t rows, struct buf *why)
{
	return ask_once(call, pid, WIRE_RESIZE, (uint32_t[]){ columns, rows }, 2, why);
}

int agent_process_list(const struct agent_call *call,
		       int (*visit)(void *context, const struct agent_process_info *info),
		       void *context, struct buf *why)
{
	autochannel struct agent_channel channel = AGENT_CHANNEL_NONE;
	const int64_t deadline = agent_deadline(call);
	struct agent_process_info info;
	struct wire_frame frame;
	int err = channel_open_as_root(&channel, call, (const char *[]){ "processes", NULL }, why);

	while (err >= 0 &&
	       (err = channel_item(&channel, WIRE_PROCESS, &frame, deadline, why)) > 0) {
		if (agent_decode_process(frame.body, &info) < 0)
			return agent_explain(why, -EBADMSG);
		err = visit(context, &info);
	}
	return err;
}
