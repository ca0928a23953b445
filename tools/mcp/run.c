/* The tools run_command and run_code. */
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "tools/agent/code.h"
#include "tools/agent/files.h"
#include "tools/mcp/rpc.h"
#include "tools/mcp/tool.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/supervise.h"

/* Clients commonly give up after a minute, and would then see none of the output. */
#define USUAL_TIMEOUT_S 50
#define MAX_TIMEOUT_S 3600
#define INTERRUPT_GRACE_NS (3 * NS_PER_SEC)
/* Linux takes no longer argument. */
#define MAX_COMMAND_BYTES (128 * 1024 - 1)
#define CHUNK_BYTES 65536

#define CLIP_RULE                                                                        \
	"Of a stream longer than " TEXT_OF(MAX_CLIP_BYTES) " bytes, only the start and " \
							   "the end are returned."

struct outputs {
	struct clip out, err;
};

static void outputs_free(struct outputs *outputs)
{
	clip_free(&outputs->out);
	clip_free(&outputs->err);
}

#define autooutputs __attribute__((cleanup(outputs_free)))

static void add_outputs(struct content *content, const struct outputs *outputs)
{
	content_add_clip(content, NULL, &outputs->out);
	content_add_clip(content, "stderr", &outputs->err);
}

/* Takes what the pipe holds now, and no more: a process in the background may never stop. */
static int drain(struct agent_exec *exec, int stream, struct clip *clip, struct buf *why)
{
	const int fd = stream == STDOUT_FILENO ? exec->output : exec->errors;
	char chunk[CHUNK_BYTES];
	int held = 0;

	(void)ioctl(fd, FIONREAD, &held);
	for (ssize_t got; held > 0 && (got = read(fd, chunk, sizeof(chunk))) > 0;
	     held -= (int)got) {
		if (agent_exec_account(exec, stream, chunk, (size_t)got) < 0)
			return explain(
				why, -EFBIG,
				"the output exceeds --max-output, so the command was killed");
		clip_add(clip, chunk, (size_t)got);
	}
	return 0;
}

static int drain_both(struct agent_exec *exec, struct outputs *outputs, struct buf *why)
{
	return drain(exec, STDOUT_FILENO, &outputs->out, why)
		       ?: drain(exec, STDERR_FILENO, &outputs->err, why);
}

static int attend_command(struct agent_exec *exec, int64_t deadline, struct outputs *outputs,
			  struct buf *why)
{
	enum {
		CANCEL,
		CONNECTION,
		OUTPUT,
		ERRORS,
		SLOTS
	};
	struct pollfd slots[SLOTS] = {
		[CANCEL] = *exec->call->cancel,
		[CONNECTION] = { .fd = exec->connection, .events = POLLIN },
		[OUTPUT] = { .fd = exec->output, .events = POLLIN },
		[ERRORS] = { .fd = exec->errors, .events = POLLIN },
	};

	while (monotonic_ns() < deadline) {
		int err = poll_until(slots, SLOTS, deadline);

		if (err < 0 || slots[CANCEL].revents)
			return agent_explain(why, err < 0 ? err : -ECANCELED);
		err = drain_both(exec, outputs, why);
		if (err < 0)
			return err;
		if (slots[CONNECTION].revents)
			return agent_exec_wait(exec, AGENT_NEVER, why);
		for (int i = OUTPUT; i <= ERRORS; i++) {
			if (slots[i].revents && !(slots[i].revents & POLLIN))
				slots[i].fd = -1;
		}
	}
	return -ETIME;
}

enum {
	COMMAND_TEXT,
	COMMAND_FOLDER,
	COMMAND_TIMEOUT
};

static int run_in_shell(const char *shell, const char *folder, const struct agent_call *call,
			const struct argument *arguments, struct content *content, struct buf *why)
{
	const struct agent_command command = {
		.argv = (const char *const[]){ shell, "-c", "--", arguments[COMMAND_TEXT].text,
					       NULL },
		.folder = folder,
		.output = true,
		.errors = true,
	};
	const int64_t timeout = arguments[COMMAND_TIMEOUT].number;
	autoexec struct agent_exec exec = AGENT_EXEC_NONE;
	autooutputs struct outputs outputs = { 0 };
	int err = agent_exec_start(&exec, call, &command, why);

	if (err == 0)
		err = attend_command(&exec, monotonic_ns() + timeout * NS_PER_SEC, &outputs, why);
	add_outputs(content, &outputs);
	if (err == -ETIME)
		return explain(
			why, err,
			"the command was killed after %jd s; raise the timeout, or run it in "
			"the background",
			(intmax_t)timeout);
	if (err < 0 || exec.wait_status == 0)
		return err;
	if (WIFSIGNALED(exec.wait_status))
		content_note(content, "killed by signal %d", WTERMSIG(exec.wait_status));
	else
		content_note(content, "exit status %d", WEXITSTATUS(exec.wait_status));
	content->failed = true;
	return 0;
}

static int run_in_best_shell(const struct agent_call *call, const struct argument *arguments,
			     struct content *content, struct buf *why)
{
	if (arguments[COMMAND_TEXT].length > MAX_COMMAND_BYTES)
		return explain(
			why, -E2BIG,
			"the command is longer than %d bytes; write it to a file, and run that",
			MAX_COMMAND_BYTES);

	const char *typed = arguments[COMMAND_FOLDER].text;
	autobuf struct buf folder = { 0 };
	const int err = (typed ? agent_find_folder(call, typed, &folder, why) : 0)
				?: run_in_shell("bash", folder.data, call, arguments, content, why);
	if (err != -ENOEXEC)
		return err;
	buf_truncate(why, 0);
	return run_in_shell("/bin/sh", folder.data, call, arguments, content, why);
}

const struct tool run_command_tool = {
	.name = "run_command",
	.title = "Run a shell command",
	.description =
		"Runs a command with bash (or sh, where there is none) in the sandbox, and returns its "
		"output, and its exit status unless that is 0. Each call has a new shell, with no "
		"input and no terminal, so cd and variables do not carry over. Files and background "
		"processes do: start a server with `CMD >/tmp/log 2>&1 &`. " CLIP_RULE,
	.parameters = {
		[COMMAND_TEXT] = { "command", "The command line, or a script of several lines.",
				   PARAMETER_STRING, .required = true },
		[COMMAND_FOLDER] = { "cwd", "The folder to run in. The default is the working folder.",
				     PARAMETER_STRING },
		[COMMAND_TIMEOUT] = { "timeout",
				      "Seconds until the command and all that it started are killed.",
				      PARAMETER_INTEGER, .usual = USUAL_TIMEOUT_S,
				      .most = MAX_TIMEOUT_S },
	},
	.open_world = true,
	.run = run_in_best_shell,
};

struct transcript {
	struct outputs outputs; /* results go among the standard output, as at a prompt */
	struct clip error;
	bool mid_line;
};

static void transcript_free(struct transcript *transcript)
{
	outputs_free(&transcript->outputs);
	clip_free(&transcript->error);
}

static void add_string(struct clip *clip, const json_t *string)
{
	if (string)
		clip_add(clip, json_string_value(string), json_string_length(string));
}

static void add_result(struct transcript *transcript, const json_t *event, struct content *content)
{
	/* In the order in which they serve a model. */
	static const char *const texts[] = { "markdown", "text", "latex", "html", "svg" };
	struct clip *out = &transcript->outputs.out;
	json_t *png = json_object_get(event, "png"), *jpeg = json_object_get(event, "jpeg");
	const json_t *text = NULL;

	if (png || jpeg)
		content_add_picture(content, png ? "image/png" : "image/jpeg", png ?: jpeg);
	for (size_t i = 0; !text && i < ARRAY_SIZE(texts); i++)
		text = json_object_get(event, texts[i]);
	if (!text)
		return;
	/* Such as "<HTML object>", which tells nothing. */
	if (json_string_value(text)[0] == '<' && json_object_get(event, "html"))
		text = json_object_get(event, "html");
	clip_add(out, "\n", transcript->mid_line);
	add_string(out, text);
	clip_add(out, "\n", 1);
	transcript->mid_line = false;
}

static void add_event(struct transcript *transcript, const json_t *event, struct content *content)
{
	const json_t *text = json_object_get(event, "text");

	if (code_event_is(event, "stdout")) {
		add_string(&transcript->outputs.out, text);
		transcript->mid_line =
			json_string_value(text)[json_string_length(text) - 1] != '\n';
	} else if (code_event_is(event, "stderr")) {
		add_string(&transcript->outputs.err, text);
	} else if (code_event_is(event, "result")) {
		add_result(transcript, event, content);
	} else if (code_event_is(event, "error")) {
		add_string(&transcript->error, json_object_get(event, "traceback"));
		content->failed = true;
	}
}

static int follow_cell(struct code_run *run, int64_t deadline, struct transcript *transcript,
		       struct content *content, struct buf *why)
{
	for (;;) {
		autojson json_t *event = NULL;
		const int result = code_next(run, &event, deadline, why);

		if (result <= 0)
			return result;
		add_event(transcript, event, content);
	}
}

enum {
	CODE_SOURCE,
	CODE_LANGUAGE,
	CODE_TIMEOUT,
	CODE_RESTART
};

static int attend_cell(struct code_run *run, int64_t timeout, struct transcript *transcript,
		       struct content *content, struct buf *why)
{
	autobuf struct buf cause = { 0 };
	int err = follow_cell(run, monotonic_ns() + timeout * NS_PER_SEC, transcript, content, why);

	if (err != -ETIMEDOUT)
		return err;
	/* Its traceback tells where it was stuck. */
	code_interrupt(run);
	err = follow_cell(run, monotonic_ns() + INTERRUPT_GRACE_NS, transcript, content, &cause);
	buf_truncate(why, 0);
	return explain(
		why, -ETIMEDOUT, "the code was interrupted after %jd s; %s", (intmax_t)timeout,
		err == 0            ? "raise the timeout if it needs longer"
		: err == -ETIMEDOUT ? "it has not stopped, so the next call may lose its variables"
				    : cause.data);
}

static int run_code(const struct agent_call *call, const struct argument *arguments,
		    struct content *content, struct buf *why)
{
	const struct code_cell cell = {
		.context = arguments[CODE_LANGUAGE].text,
		.source = arguments[CODE_SOURCE].text,
	};
	__attribute__((cleanup(transcript_free))) struct transcript transcript = { 0 };
	autocode struct code_run run = CODE_RUN_NONE;
	int err = arguments[CODE_RESTART].on ? code_restart(call, cell.context, why) : 0;

	if (err == 0)
		err = code_begin(&run, call, &cell, why);
	if (err == 0)
		err = attend_cell(&run, arguments[CODE_TIMEOUT].number, &transcript, content, why);
	add_outputs(content, &transcript.outputs);
	content_add_clip(content, "error", &transcript.error);
	return err;
}

const struct tool run_code_tool = {
	.name = "run_code",
	.title = "Run code",
	.description =
		"Runs code in the sandbox as a notebook runs a cell: variables, functions and imports "
		"last from call to call, separately for each language. Returns what it prints, the value "
		"of its last expression, and any error with its traceback. Plots from matplotlib and R, "
		"and pictures given to display(), come back as images. Python and JavaScript may await "
		"at the top level, and in Python a line such as `!ls` or `%pip install NAME` runs a "
		"command. " CLIP_RULE,
	.parameters = {
		[CODE_SOURCE] = { "code", "The source code.", PARAMETER_STRING, .required = true },
		[CODE_LANGUAGE] = { "language", "Its interpreter must be installed in the sandbox.",
				    PARAMETER_STRING,
				    .choices = (const char *const[]){ "python", "javascript", "bash",
								      "r", NULL } },
		[CODE_TIMEOUT] = { "timeout",
				   "Seconds until the code is interrupted. Variables survive that.",
				   PARAMETER_INTEGER, .usual = USUAL_TIMEOUT_S, .most = MAX_TIMEOUT_S },
		[CODE_RESTART] = { "restart",
				   "Start a new interpreter first, which forgets all variables.",
				   PARAMETER_BOOLEAN },
	},
	.open_world = true,
	.run = run_code,
};
