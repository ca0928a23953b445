/* runsbx-mcp: the Model Context Protocol on standard input and output, for one sandbox. */
#include <fcntl.h>
#include <signal.h>

#include "tools/mcp/calls.h"
#include "tools/mcp/sandbox.h"
#include "tools/mcp/tool.h"
#include "tools/runsbx/handover.h"
#include "tools/runsbx/message.h"

/* The newest first. What later ones added, such as annotations, earlier clients ignore. */
static const char *const versions[] = { "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05" };

static const int ending_signals[] = { SIGTERM, SIGINT, SIGHUP };

static void initialize(const struct rpc_request *request)
{
	const char *wanted = json_string_value(json_object_get(request->params, "protocolVersion"));
	const char *version = versions[0];
	autobuf struct buf instructions = { 0 };

	if (!wanted) {
		rpc_fail(request, RPC_INVALID_PARAMS, "\"protocolVersion\" must be a string");
		return;
	}
	for (size_t i = 0; i < ARRAY_SIZE(versions); i++) {
		if (streq(wanted, versions[i]))
			version = versions[i];
	}
	sandbox_describe(&instructions);
	rpc_reply(request, json_pack("{ss s{s{}} s{ssss} ss}", "protocolVersion", version,
				     "capabilities", "tools", "serverInfo", "name", "runsbx",
				     "version", RUNSBX_VERSION, "instructions", instructions.data));
}

static void handle(const struct rpc_request *request)
{
	if (!request->id) {
		if (streq(request->method, "notifications/cancelled"))
			calls_cancel(json_object_get(request->params, "requestId"));
		rpc_drop(request);
	} else if (streq(request->method, "initialize")) {
		initialize(request);
	} else if (streq(request->method, "ping")) {
		rpc_reply(request, json_object());
	} else if (streq(request->method, "tools/list")) {
		rpc_reply(request, json_pack("{so}", "tools", tools_describe()));
	} else if (streq(request->method, "tools/call")) {
		calls_start(request);
	} else {
		rpc_fail(request, RPC_NO_SUCH_METHOD, "there is no method '%s'", request->method);
	}
}

static void end_on_signal(int signal)
{
	sandbox_close_and_exit();
}

/* The sandbox's end rests on these, whatever the client has left ignored or blocked. */
static void reset_signals(void)
{
	sigset_t none;

	(void)signal(SIGTERM, SIG_DFL);
	(void)signal(SIGCHLD, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

int main(int argc, char **argv)
{
	static struct options options;
	autobuf struct buf why = { 0 };
	const char *runsbx;

	if (handover_accept(argv, &options, &runsbx, &why) < 0) {
		complain(why.data);
		return EXIT_RUNSBX_FAILED;
	}
	if (fcntl(STDIN_FILENO, F_GETFD) < 0 || fcntl(STDOUT_FILENO, F_GETFD) < 0)
		fatal("mcp speaks on standard input and output; leave both open");
	if (fcntl(STDERR_FILENO, F_GETFD) < 0 && open("/dev/null", O_WRONLY) != STDERR_FILENO)
		return EXIT_RUNSBX_FAILED;
	reset_signals();

	const int status = sandbox_open(&options, runsbx);
	if (status != 0)
		return status;
	(void)signal(SIGPIPE, SIG_IGN);
	for (size_t i = 0; i < ARRAY_SIZE(ending_signals); i++)
		sigaction(ending_signals[i], &(struct sigaction){ .sa_handler = end_on_signal },
			  NULL);
	/* Otherwise it is picked at the first use, which is not safe between threads. */
	json_object_seed(0);
	rpc_serve(handle);
	calls_finish();
	sandbox_close_and_exit();
}
