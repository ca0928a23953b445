#include "tools/agent/code.h"

#include "tools/agent/files.h"
#include "tools/interpreter/commands.h"
#include "tools/interpreter/language.h"
#include "tools/runsbx/message.h"

#define autojson __attribute__((cleanup(json_decrefp)))

#define CHUNK_BYTES 65536
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
/* For what follows at once from something that has already happened. */
#define SETTLING_NS NS_PER_SEC
#define MAX_QUOTED 80

const char *code_default_context(const char *language, struct buf *why)
{
	const struct language *known = language_named(language && *language ? language : "python");

	if (!known)
		explain(why, 0, "the language must be " LANGUAGE_NAMES ", not '%.*s'", MAX_QUOTED,
			language);
	return known ? known->name : NULL;
}

static bool is_default(const char *id)
{
	const struct language *language = language_named(id);

	return language && streq(language->name, id);
}

static int say_absent(const char *id, struct buf *why)
{
	buf_truncate(why, 0);
	return explain(why, -ESRCH, "context '%.*s' not found; it may have been removed or killed",
		       MAX_QUOTED, id);
}

/*
 * All that a context ever does is logged under the command that started it. So that one's labels,
 * which hold for one request, get a prefix; and every command has the context's id to join them by.
 */
static int enter(struct code_run *run, const struct agent_call *call, const char *label_prefix,
		 const char *const *words, const char *const *env, struct buf *why)
{
	const char *id = words[1];

	code_close(run);
	for (const char *const *label = call->labels; label && *label; label++)
		strlist_add(&run->labels, xasprintf("%s%s", label_prefix, *label));
	if (id)
		strlist_add(&run->labels, xasprintf("context=%s", id));
	strlist_add(&run->labels, NULL);
	run->call = *call;
	run->call.user = call->user ? "root" : NULL;
	run->call.labels = (const char *const *)run->labels.items;
	return channel_open(&run->channel, &run->call, words, env, why);
}

void code_close(struct code_run *run)
{
	channel_close(&run->channel);
	strlist_free(&run->labels);
	code_answer_free(&run->answer);
	run->received = 0;
}

static int explain_silence(struct code_run *run, struct buf *why)
{
	autobuf struct buf cause = { 0 };
	const int err = agent_exec_wait(&run->channel.exec, monotonic_ns() + SETTLING_NS, &cause);

	if (err == -EHOSTDOWN || err == -ENOEXEC)
		return explain(why, err == -ENOEXEC ? -EIO : err, "%s", cause.data);
	return explain(why, -EIO, "the context's process was ended, and its variables are lost");
}

static int read_more(struct code_run *run, int64_t deadline, struct buf *why)
{
	struct agent_exec *exec = &run->channel.exec;
	struct pollfd slot = { .fd = exec->output, .events = POLLIN };
	char chunk[CHUNK_BYTES];
	/* Bytes that keep coming must not put the deadline off. */
	const int err =
		monotonic_ns() > deadline ? -ETIMEDOUT : agent_poll(&run->call, &slot, 1, deadline);

	if (err < 0)
		return agent_explain(why, err);

	const ssize_t got = check_long(read(exec->output, chunk, sizeof(chunk)));
	if (got == -EAGAIN)
		return 0;
	if (got <= 0)
		return explain_silence(run, why);
	run->received += (size_t)got;
	if (run->received > MAX_ANSWER_BYTES)
		return explain(why, -EFBIG, "the cell's output exceeds %u MiB; write it to a file",
			       MAX_ANSWER_BYTES >> 20);
	if (agent_exec_account(exec, STDOUT_FILENO, chunk, (size_t)got) < 0)
		return explain(why, -EFBIG, "the cell's output exceeds --max-output; print less");
	frames_add(&run->answer.frames, chunk, (size_t)got);
	return 0;
}

int code_next(struct code_run *run, json_t **event, int64_t deadline, struct buf *why)
{
	int result;

	while ((result = code_answer_next(&run->answer, event, why)) == -EAGAIN) {
		const int err = read_more(run, deadline, why);

		if (err < 0)
			return err;
	}
	if (result <= 0 && result != -EBADMSG)
		channel_finish(&run->channel);
	return result;
}

/* Reads an answer to its end, and adds the contexts in it to the array. */
static int gather(struct code_run *run, json_t *contexts, struct buf *why)
{
	const int64_t deadline = agent_deadline(&run->call);

	for (;;) {
		autojson json_t *event = NULL;
		const int result = code_next(run, &event, deadline, why);

		if (result <= 0)
			return result;
		if (!code_event_is(event, "context") || json_array_size(contexts) == MAX_CONTEXTS)
			return agent_explain(why, -EBADMSG);
		json_object_del(event, "type");
		json_array_append(contexts, event);
	}
}

/* A named user's paths start in their home, which this also has made if they are new. */
static int find_folder(const struct agent_call *call, const char *folder, struct buf *path,
		       struct buf *why)
{
	if (call->user)
		return agent_find_folder(call, folder ?: "", path, why);
	buf_printf(path, "%s", folder ?: "");
	return 0;
}

int code_create(const struct agent_call *call, const char *id, const char *language,
		const char *folder, json_t **context, struct buf *why)
{
	const char *name = code_default_context(language, why);
	autocode struct code_run run = CODE_RUN_NONE;
	autojson json_t *contexts = json_array();
	autobuf struct buf path = { 0 };
	int err = name ? find_folder(call, folder, &path, why) : -ENOENT;
	const char *const words[] = { "context-start", id, name, path.data, NULL };

	if (err == 0)
		err = enter(&run, call, "first-", words, NULL, why);
	if (err == 0)
		err = gather(&run, contexts, why);
	/* Until the command has ended by itself, a hang-up would kill the context with it. */
	if (err == 0)
		err = channel_release(&run.channel, why);
	if (err == 0 && json_array_size(contexts) != 1)
		err = agent_explain(why, -EBADMSG);
	if (err < 0)
		return err;
	*context = json_incref(json_array_get(contexts, 0));
	json_object_set_new(*context, "id", json_string(id));
	json_object_set_new(*context, "language", json_string(name));
	return 0;
}

static int create_default(const struct agent_call *call, const char *id, struct buf *why)
{
	autojson json_t *context = NULL;

	buf_truncate(why, 0);
	return code_create(call, id, id, NULL, &context, why);
}

int code_list(const struct agent_call *call, json_t **contexts, struct buf *why)
{
	autocode struct code_run run = CODE_RUN_NONE;
	autojson json_t *found = json_array();
	int err = enter(&run, call, "", (const char *[]){ "context-list", NULL }, NULL, why);

	if (err == 0)
		err = gather(&run, found, why);
	*contexts = err < 0 ? NULL : take_ptr(&found);
	return err;
}

/* The command is given `env` as well, which has it checked for secrets and named in the log. */
static int send_request(struct code_run *run, const struct agent_call *call, const char *id,
			const struct buf *request, const char *const *env, struct buf *why)
{
	struct agent_exec *exec = &run->channel.exec;

	if (!code_is_context_id(id))
		return say_absent(id, why);

	int err = enter(run, call, "", (const char *[]){ "context-call", id, NULL }, env, why);
	if (err < 0)
		return err;
	agent_exec_account(exec, STDIN_FILENO, request->data, request->length);
	err = agent_exec_write(exec, request->data, request->length, agent_deadline(call));
	/* One that has left may have said why. */
	return err < 0 && err != -EPIPE ? agent_explain(why, err) : 0;
}

static int order(const struct agent_call *call, const char *id, enum frame_kind kind,
		 struct buf *why)
{
	autocode struct code_run run = CODE_RUN_NONE;
	autojson json_t *ignored = json_array();
	autobuf struct buf request = { 0 };

	frame_put_text(&request, kind, "");

	const int err =
		send_request(&run, call, id, &request, NULL, why) ?: gather(&run, ignored, why);
	return err == -ESRCH ? say_absent(id, why) : err;
}

int code_restart(const struct agent_call *call, const char *id, struct buf *why)
{
	const int err = order(call, id, FRAME_RESTART, why);

	return err == -ESRCH && is_default(id) ? create_default(call, id, why) : err;
}

int code_remove(const struct agent_call *call, const char *id, struct buf *why)
{
	return order(call, id, FRAME_REMOVE, why);
}

/* Source as an editor on Windows saves it runs like any other. */
static void put_source(struct buf *request, const char *source)
{
	autobuf struct buf clean = { 0 };

	if (skip_prefix(source, BYTE_ORDER_MARK))
		source += strlen(BYTE_ORDER_MARK);
	for (const char *end; (end = strstr(source, "\r\n")); source = end + 1)
		buf_append(&clean, source, (size_t)(end - source));
	buf_append(&clean, source, strlen(source));
	frame_put(request, FRAME_CODE, clean.data, clean.length);
}

static int offer(struct code_run *run, const struct agent_call *call, const struct code_cell *cell,
		 struct buf *why)
{
	autobuf struct buf request = { 0 };
	autojson json_t *event = NULL;

	for (const char *const *entry = cell->env; entry && *entry; entry++)
		frame_put_text(&request, FRAME_ENV, *entry);
	put_source(&request, cell->source);

	int err = send_request(run, call, cell->context, &request, cell->env, why);
	if (err == 0)
		err = code_next(run, &event, agent_deadline(call), why);
	if (err < 0)
		return err;
	return event && code_event_is(event, "accepted") ? 0 : agent_explain(why, -EBADMSG);
}

int code_begin(struct code_run *run, const struct agent_call *call, const struct code_cell *cell,
	       struct buf *why)
{
	if (strlen(cell->source) > MAX_CODE_BYTES)
		return explain(why, -EINVAL,
			       "the code is longer than %u MiB; put its data in a file",
			       MAX_CODE_BYTES >> 20);

	int err = offer(run, call, cell, why);
	if (err == -ESRCH && is_default(cell->context))
		err = create_default(call, cell->context, why) ?: offer(run, call, cell, why);
	return err == -ESRCH ? say_absent(cell->context, why) : err;
}

void code_interrupt(struct code_run *run)
{
	autobuf struct buf request = { 0 };

	frame_put_text(&request, FRAME_INTERRUPT, "");
	(void)agent_exec_write(&run->channel.exec, request.data, request.length, monotonic_ns());
}
