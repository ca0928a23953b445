#include "tools/serve/code/routes.h"

#include "tools/agent/code.h"
#include "tools/runsbx/message.h"
#include "tools/serve/envd/call.h"
#include "tools/serve/fields.h"
#include "tools/serve/record.h"
#include "tools/serve/token.h"

#define CHUNK_BYTES 65536
#define MAX_ENV_BYTES (64u << 10)
/* Proxies, and Node's fetch(), cut a reply that is silent for minutes. */
#define KEEPALIVE_NS (20 * NS_PER_SEC)

/* The SDK shows the body of a 404 or a 502, and of other replies only the status. */
static int refuse(struct envd_call *call, int err)
{
	return envd_fail(call, err == -EBUSY ? -EAGAIN : err);
}

static int read_env(const json_t *body, struct strlist *env, struct buf *why)
{
	autojson json_t *variables = NULL;
	const int err = field_strings(body, "env_vars", MAX_ENV_BYTES, &variables, why);
	const char *name;
	json_t *value;

	json_object_foreach(variables, name, value)
	{
		if (!*name || strchr(name, '='))
			return explain(why, -EINVAL, "'%.100s' cannot be a variable's name", name);
		strlist_add(env, xasprintf("%s=%s", name, json_string_value(value)));
	}
	strlist_add(env, NULL);
	return err;
}

static int read_cell(const json_t *body, struct code_cell *cell, struct strlist *env,
		     struct buf *why)
{
	const char *language = NULL;
	const int err = field_string(body, "code", &cell->source, why)
				?: field_string(body, "context_id", &cell->context, why)
				?: field_string(body, "language", &language, why)
				?: read_env(body, env, why);

	if (err < 0)
		return err;
	if (!cell->source)
		return explain(why, -EINVAL, "code is missing");
	if (cell->context && language)
		return explain(why, -EINVAL, "give context_id or language, and not both");
	cell->env = (const char *const *)env->items;
	cell->context = cell->context ?: code_default_context(language, why);
	return cell->context ? 0 : -ENOENT;
}

/* Programs written for E2B expect a string's value without the quotes of its repr(). */
static void strip_quotes(json_t *result)
{
	const json_t *value = json_object_get(result, "text");
	const char *text = json_string_value(value);
	const size_t length = json_string_length(value);

	if (length >= 2 && (text[0] == '\'' || text[0] == '"') && text[length - 1] == text[0])
		json_object_set_new(result, "text", json_stringn(text + 1, length - 2));
}

/* The Python SDK cannot call on_stdout or on_stderr without this. */
static void add_timestamp(json_t *output)
{
	json_object_set_new(output, "timestamp", json_integer(now_ms() * NS_PER_MS));
}

/* Escapes can make a line six times its text, so it is never held whole. */
struct line {
	struct request *request;
	struct buf pending;
};

static int add_to_line(const char *data, size_t size, void *context)
{
	struct line *line = context;

	buf_append(&line->pending, data, size);
	if (line->pending.length < CHUNK_BYTES)
		return 0;

	const int err = http_write(line->request, line->pending.data, line->pending.length);
	buf_truncate(&line->pending, 0);
	return err < 0 ? -1 : 0;
}

/* In ASCII, since the SDK decodes each piece of the reply apart. Takes over `event`. */
static int send_event(struct request *request, json_t *event)
{
	autojson json_t *owned = event;
	struct line line = { .request = request };
	int err = -EPIPE;

	if (code_event_is(owned, "result"))
		strip_quotes(owned);
	if (code_event_is(owned, "stdout") || code_event_is(owned, "stderr"))
		add_timestamp(owned);
	if (json_dump_callback(owned, add_to_line, &line, JSON_COMPACT | JSON_ENSURE_ASCII) == 0) {
		buf_printf(&line.pending, "\n");
		err = http_write(request, line.pending.data, line.pending.length);
	}
	buf_free(&line.pending);
	return err;
}

static int send_failure(struct request *request, int err, const struct buf *why)
{
	const char *name = err == -EFBIG ? "OutputLimit" : "ContextDied";
	autofree char *traceback = xasprintf("%s: %s", name, why->data);

	return send_event(request,
			  json_pack("{sssssoso}", "type", "error", "name", name, "value",
				    json_of_text(why->data), "traceback", json_of_text(traceback)));
}

static json_t *keepalive(void)
{
	return json_pack("{ss}", "type", "keepalive");
}

static int stream_events(struct request *request, struct code_run *run)
{
	http_begin(request, HTTP_OK, "application/x-ndjson", HTTP_UNKNOWN_LENGTH);
	/* The first line has the headers sent, which ends the SDK's wait for the request. */
	for (json_t *event = keepalive(); send_event(request, event) == 0;) {
		autobuf struct buf why = { 0 };
		const int result = code_next(run, &event, monotonic_ns() + KEEPALIVE_NS, &why);

		if (result == 0)
			return 0;
		if (result == -EHOSTDOWN || result == -ECANCELED)
			break;
		if (result == -ETIMEDOUT)
			event = keepalive();
		else if (result < 0)
			return send_failure(request, result, &why);
	}
	/* At a broken connection the SDK asks whether the sandbox still runs, and says so. */
	http_abort(request);
	return 0;
}

static int execute(struct request *request)
{
	autocall struct envd_call call = { 0 };
	autojson json_t *body = NULL;
	autolist struct strlist env = { 0 };
	autocode struct code_run run = CODE_RUN_NONE;
	struct code_cell cell = { 0 };

	if (http_read_json(request, &body) < 0 || envd_call_begin(&call, request) < 0)
		return -EIO;

	const int err = read_cell(body, &cell, &env, &call.why)
				?: code_begin(&run, &call.agent, &cell, &call.why);
	return err < 0 ? refuse(&call, err) : stream_events(request, &run);
}

static int create_context(struct request *request)
{
	autocall struct envd_call call = { 0 };
	autojson json_t *body = NULL;
	const char *language = NULL, *folder = NULL;
	char id[RANDOM_TEXT_SIZE];
	json_t *context = NULL;

	if (http_read_json(request, &body) < 0 || envd_call_begin(&call, request) < 0)
		return -EIO;
	random_digits(id, RANDOM_DIGITS);

	const int err = field_string(body, "language", &language, &call.why)
				?: field_string(body, "cwd", &folder, &call.why)
				?: code_create(&call.agent, id, language, folder, &context, &call.why);
	return err < 0 ? refuse(&call, err) : http_reply_json(request, HTTP_OK, context);
}

static int list_contexts(struct request *request)
{
	autocall struct envd_call call = { 0 };
	json_t *contexts;

	if (envd_call_begin(&call, request) < 0)
		return -EIO;

	const int err = code_list(&call.agent, &contexts, &call.why);
	return err < 0 ? refuse(&call, err) : http_reply_json(request, HTTP_OK, contexts);
}

static int change_context(struct request *request,
			  int (*change)(const struct agent_call *, const char *, struct buf *))
{
	autocall struct envd_call call = { 0 };

	if (envd_call_begin(&call, request) < 0)
		return -EIO;

	const int err = change(&call.agent, route_parameter(request), &call.why);
	return err < 0 ? refuse(&call, err) : http_reply_empty(request);
}

static int remove_context(struct request *request)
{
	return change_context(request, code_remove);
}

static int restart_context(struct request *request)
{
	return change_context(request, code_restart);
}

const struct http_route code_routes[] = {
	{ "POST", "/execute", execute, .access = ACCESS_CODE },
	{ "POST", "/contexts", create_context, .access = ACCESS_CODE },
	{ "GET", "/contexts", list_contexts, .access = ACCESS_CODE },
	{ "DELETE", "/contexts/*", remove_context, .access = ACCESS_CODE },
	{ "POST", "/contexts/*/restart", restart_context, .access = ACCESS_CODE },
	{ 0 },
};
