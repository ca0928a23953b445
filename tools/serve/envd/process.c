/* The service process.Process. */
#include "tools/agent/process.h"

#include <ctype.h>
#include <signal.h>
#include <sys/wait.h>

#include "tools/agent/text.h"
#include "tools/runsbx/message.h"
#include "tools/serve/connect.h"
#include "tools/serve/envd/call.h"
#include "tools/serve/envd/proto.h"
#include "tools/serve/envd/routes.h"

#define SERVICE "/process.Process/"

/* In Go's words, which clients show and compare. */
static json_t *json_of_end(int status)
{
	if (WIFEXITED(status)) {
		json_t *text = json_sprintf("exit status %d", WEXITSTATUS(status));

		return json_pack("{si sb sO* so}", "exitCode", WEXITSTATUS(status), "exited", true,
				 "error", WEXITSTATUS(status) ? text : NULL, "status", text);
	}

	const char *name = sigdescr_np(WTERMSIG(status));
	json_t *text =
		name ? json_sprintf("signal: %c%s", tolower((unsigned char)name[0]), name + 1)
		     : json_sprintf("signal: signal %d", WTERMSIG(status));
	return json_pack("{si sb sO so}", "exitCode", -1, "exited", false, "error", text, "status",
			 text);
}

static int next_event(struct envd_call *call, void *process, int64_t deadline, json_t **message)
{
	struct agent_event event;
	const int err = agent_process_next(process, &event, deadline, &call->why);

	if (err < 0)
		return err == -EFBIG ? -EMSGSIZE : err;
	if (event.type != WIRE_EXITED) {
		const char *stream = event.type == WIRE_STDOUT   ? "stdout"
				     : event.type == WIRE_STDERR ? "stderr"
								 : "pty";

		*message = json_pack("{s{s{so}}}", "event", "data", stream,
				     text_base64(event.data, event.size));
		return 1;
	}
	/* Whoever set the time hears that it ran out, and any other that the command was killed. */
	if (event.timed_out && monotonic_ns() >= call->deadline)
		return -ETIMEDOUT;
	*message = json_pack("{s{so}}", "event", "end", json_of_end(event.wait_status));
	return 0;
}

static int stream_events(struct envd_call *call, struct agent_process *process)
{
	return connect_send(call->request,
			    json_pack("{s{s{si}}}", "event", "start", "pid", (int)process->pid))
		       ?: envd_stream(call, next_event, process,
				      json_pack("{s{s{}}}", "event", "keepalive"));
}

static void read_words(const json_t *config, struct strlist *words, struct buf *why)
{
	const json_t *args = proto_array(config, "args", why);

	strlist_add(words, xstrdup(proto_required(config, "cmd", why)));
	for (size_t i = 0; i < json_array_size(args); i++) {
		const char *word = json_string_value(json_array_get(args, i));

		if (!word)
			proto_refuse("args", "an array of strings", why);
		strlist_add(words, xstrdup(word ?: ""));
	}
	strlist_add(words, NULL);
}

/* The user's own would otherwise replace them. */
static void keep_login_variables(const struct envd_call *call, struct strlist *variables)
{
	static const char *const names[] = { "HOME", "USER", "LOGNAME", "SHELL" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const char *value = json_string_value(json_object_get(call->sandbox_env, names[i]));

		if (value)
			strlist_add(variables, xasprintf("%s=%s", names[i], value));
	}
}

static void read_variables(const json_t *config, struct strlist *variables, struct buf *why)
{
	json_t *envs = proto_object(config, "envs", why), *value;
	const char *name;

	json_object_foreach(envs, name, value)
	{
		if (!name[0] || strchr(name, '=') || !json_is_string(value))
			proto_refuse("envs", "an object of strings, under names without '='", why);
		strlist_add(variables, xasprintf("%s=%s", name, json_string_value(value) ?: ""));
	}
	strlist_add(variables, NULL);
}

static void read_size(const json_t *body, uint16_t *columns, uint16_t *rows, struct buf *why)
{
	const json_t *size = proto_object(proto_object(body, "pty", why), "size", why);

	*columns = (uint16_t)proto_number(size, "cols", UINT16_MAX, why);
	*rows = (uint16_t)proto_number(size, "rows", UINT16_MAX, why);
}

static int start(struct envd_call *call, const json_t *body, struct agent_process *process)
{
	struct buf *why = &call->why;
	const json_t *config = proto_object(body, "process", why);
	autolist struct strlist words = { 0 };
	autolist struct strlist variables = { 0 };

	read_words(config, &words, why);
	keep_login_variables(call, &variables);
	read_variables(config, &variables, why);

	struct agent_launch launch = {
		.argv = (const char *const *)words.items,
		.env = (const char *const *)variables.items,
		.folder = proto_string(config, "cwd", why),
		.tag = proto_string(body, "tag", why),
		/* Clients from before that field count on an input. */
		.input = !proto_find(body, "stdin") || proto_flag(body, "stdin", why),
		.terminal = proto_object(body, "pty", why) != NULL,
		.timeout_ms = call->timeout_ms,
	};
	read_size(body, &launch.columns, &launch.rows, why);

	const int err =
		proto_check(why) ?: agent_process_start(process, &call->agent, &launch, why);
	/* To a client, not_found would be about the sandbox or a process. */
	return err == -ENOENT ? -EINVAL : err;
}

struct search {
	const char *tag;
	uint32_t pid;
};

static int match_tag(void *context, const struct agent_process_info *info)
{
	struct search *search = context;

	if (!search->pid && streq(info->tag, search->tag))
		search->pid = info->pid;
	return 0;
}

/* Reads the selector, after the other fields. Returns the pid. */
static int select_process(struct envd_call *call, const json_t *body)
{
	struct buf *why = &call->why;
	const json_t *selector = proto_object(body, "process", why);
	struct search search = {
		.tag = proto_string(selector, "tag", why),
		.pid = proto_number(selector, "pid", UINT32_MAX, why),
	};

	if (!proto_find(selector, "pid") && !search.tag[0])
		proto_refuse("process", "given, with a pid or a tag", why);

	int err = proto_check(why);
	if (err == 0 && !search.pid && search.tag[0])
		err = agent_process_list(&call->agent, match_tag, &search, why);
	if (err == 0 && (search.pid == 0 || search.pid > INT32_MAX))
		return explain(why, -ESRCH, "no such command is running");
	return err < 0 ? err : (int)search.pid;
}

static int attach(struct envd_call *call, const json_t *body, struct agent_process *process)
{
	const int pid = select_process(call, body);

	return pid < 0 ? pid
		       : agent_process_attach(process, &call->agent, (uint32_t)pid, &call->why);
}

static int serve_stream(struct request *request,
			int (*begin)(struct envd_call *, const json_t *, struct agent_process *))
{
	autocall struct envd_call call = { 0 };
	autojson json_t *body = NULL;
	autoprocess struct agent_process process = AGENT_PROCESS_NONE;

	if (envd_read_message(request, &body) < 0 || envd_call_begin(&call, request) < 0)
		return -EIO;

	const int err = begin(&call, body, &process);
	return err < 0 ? envd_fail(&call, err) : stream_events(&call, &process);
}

static int add_process(void *list, const struct agent_process_info *info)
{
	struct reader words = info->words;
	json_t *program = json_of_name(reader_string(&words)), *args = json_array();

	while (words.left > 0)
		json_array_append_new(args, json_of_name(reader_string(&words)));
	return envd_list_add(list, json_pack("{si so* s{so so so so*}}", "pid", (int)info->pid,
					     "tag", info->tag[0] ? json_of_name(info->tag) : NULL,
					     "config", "cmd", program, "args", args, "envs",
					     json_of_pairs(info->env), "cwd",
					     info->folder[0] ? json_of_name(info->folder) : NULL));
}

static int list_processes(struct envd_call *call, const json_t *body, struct envd_list *list)
{
	return agent_process_list(&call->agent, add_process, list, &call->why);
}

/* A command has one input, whichever of the two names it goes by. */
static int write_input(struct envd_call *call, int pid, const json_t *holder)
{
	const json_t *input = proto_object(holder, "input", &call->why);
	autobuf struct buf bytes = { 0 };

	if (!proto_find(input, "stdin") == !proto_find(input, "pty"))
		proto_refuse("input", "given, with either stdin or pty", &call->why);
	proto_bytes(input, proto_find(input, "pty") ? "pty" : "stdin", &bytes, &call->why);
	return proto_check(&call->why)
		       ?: agent_process_write(&call->agent, (uint32_t)pid, bytes.data, bytes.length,
					      &call->why);
}

static int send_input(struct envd_call *call, const json_t *body, json_t *reply)
{
	const int pid = select_process(call, body);

	return pid < 0 ? pid : write_input(call, pid, body);
}

/* Returns the pid that the stream is for, or 0 before its start. */
static int take_input_event(struct envd_call *call, const json_t *event, int pid)
{
	const json_t *start_event = proto_object(event, "start", &call->why);
	const json_t *data = proto_object(event, "data", &call->why);

	if (start_event)
		return select_process(call, start_event);
	if (data && pid == 0)
		proto_refuse("start", "sent before any data", &call->why);
	return proto_check(&call->why) ?: (data ? write_input(call, pid, data) : 0) ?: pid;
}

static int handle_stream_input(struct request *request)
{
	autocall struct envd_call call = { 0 };
	int pid = 0;

	if (envd_call_begin(&call, request) < 0)
		return -EIO;
	while (pid >= 0) {
		autojson json_t *event = NULL;

		if (connect_read(request, &event) < 0)
			return -EIO;
		if (!event)
			return connect_send(request, json_object()) ?: connect_end(request);
		pid = take_input_event(&call, event, pid);
	}
	return envd_fail(&call, pid);
}

static int close_input(struct envd_call *call, const json_t *body, json_t *reply)
{
	const int pid = select_process(call, body);

	return pid < 0 ? pid : agent_process_close_input(&call->agent, (uint32_t)pid, &call->why);
}

static int read_signal(const json_t *body, struct buf *why)
{
	const json_t *value = proto_find(body, "signal");
	const char *name = json_string_value(value) ?: "";

	if (streq(name, "SIGNAL_SIGKILL") || json_integer_value(value) == SIGKILL)
		return SIGKILL;
	if (!streq(name, "SIGNAL_SIGTERM") && json_integer_value(value) != SIGTERM)
		proto_refuse("signal", "SIGNAL_SIGTERM or SIGNAL_SIGKILL", why);
	return SIGTERM;
}

static int send_signal(struct envd_call *call, const json_t *body, json_t *reply)
{
	const int signal = read_signal(body, &call->why), pid = select_process(call, body);

	return pid < 0 ? pid
		       : agent_process_signal(&call->agent, (uint32_t)pid, signal, &call->why);
}

static int update(struct envd_call *call, const json_t *body, json_t *reply)
{
	uint16_t columns, rows;

	read_size(body, &columns, &rows, &call->why);

	const int pid = select_process(call, body);
	if (pid < 0 || !proto_find(body, "pty"))
		return pid;
	return agent_process_resize(&call->agent, (uint32_t)pid, columns, rows, &call->why);
}

static int handle_start(struct request *request)
{
	return serve_stream(request, start);
}

static int handle_connect(struct request *request)
{
	return serve_stream(request, attach);
}

static int handle_list(struct request *request)
{
	return envd_listing(request, "processes", list_processes);
}

static int handle_send_input(struct request *request)
{
	return envd_unary(request, send_input);
}

static int handle_close_input(struct request *request)
{
	return envd_unary(request, close_input);
}

static int handle_signal(struct request *request)
{
	return envd_unary(request, send_signal);
}

static int handle_update(struct request *request)
{
	return envd_unary(request, update);
}

const struct http_route process_routes[] = {
	CONNECT_ROUTE(SERVICE "Start", handle_start),
	CONNECT_ROUTE(SERVICE "Connect", handle_connect),
	CONNECT_ROUTE(SERVICE "List", handle_list),
	CONNECT_ROUTE(SERVICE "SendInput", handle_send_input),
	CONNECT_ROUTE(SERVICE "StreamInput", handle_stream_input),
	CONNECT_ROUTE(SERVICE "CloseStdin", handle_close_input),
	CONNECT_ROUTE(SERVICE "SendSignal", handle_signal),
	CONNECT_ROUTE(SERVICE "Update", handle_update),
	{ 0 },
};
