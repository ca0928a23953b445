#include "tools/mcp/calls.h"

#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "tools/mcp/sandbox.h"
#include "tools/mcp/tool.h"
#include "tools/runsbx/message.h"

#define MAX_LABEL_BYTES 256
#define FINISH_TICK_MS 10

struct call {
	bool busy, cancelled;
	size_t unanswered; /* its slot may be taken again before it has replied */
	struct rpc_request request;
	const struct tool *tool;
	struct pollfd cancel;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct call calls[MAX_CALLS];

static char *request_label(const json_t *id)
{
	autobuf struct buf label = { 0 };
	autofree char *text =
		json_is_string(id) ? xasprintf("%.*s", MAX_LABEL_BYTES / 4, json_string_value(id))
				   : xasprintf("%" JSON_INTEGER_FORMAT, json_integer_value(id));

	buf_printf(&label, "request=");
	append_escaped(&label, text);
	return take_ptr(&label.data);
}

static json_t *perform(const struct call *call)
{
	autofree char *request = request_label(call->request.id);
	autofree char *tool = xasprintf("tool=%s", call->tool->name);
	const struct agent_call agent = {
		.sandbox = sandbox_id(),
		.labels = (const char *const[]){ request, tool, NULL },
		.cancel = &call->cancel,
	};
	struct content content = { 0 };
	autobuf struct buf why = { 0 };
	const json_t *arguments = json_object_get(call->request.params, "arguments");

	if (sandbox_check(&why) < 0 || tool_run(call->tool, &agent, arguments, &content, &why) < 0)
		content_fail(&content, why.data);
	return content_finish(&content);
}

static void *attend(void *argument)
{
	struct call *call = argument;
	const struct rpc_request request = call->request;
	autojson json_t *result = perform(call);

	/* A client that has its reply may at once send another call, even with this id. */
	pthread_mutex_lock(&lock);
	const bool cancelled = call->cancelled;
	close_fd(&call->cancel.fd);
	call->busy = false;
	pthread_mutex_unlock(&lock);

	if (cancelled)
		rpc_drop(&request);
	else
		rpc_reply(&request, take_ptr(&result));

	pthread_mutex_lock(&lock);
	call->unanswered--;
	pthread_mutex_unlock(&lock);
	return NULL;
}

/* Signals are left to the main thread. */
static int start_thread(struct call *call)
{
	sigset_t all, before;
	pthread_t thread;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	const int err = -pthread_create(&thread, NULL, attend, call);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (err == 0)
		pthread_detach(thread);
	return err;
}

/* Call it with the lock held. */
static int admit(const struct rpc_request *request, const struct tool *tool, struct buf *why)
{
	struct call *call = calls;

	/* One reply may still be on its way from a slot, but a client that reads none gets no more.
	 */
	while (call < calls + MAX_CALLS && (call->busy || call->unanswered > 1))
		call++;
	if (call == calls + MAX_CALLS)
		return explain(why, -EBUSY, "%d calls are under way; wait for one to end",
			       MAX_CALLS);
	call->request = *request;
	call->tool = tool;
	call->cancelled = false;
	call->cancel = (struct pollfd){ .fd = check(eventfd(0, EFD_CLOEXEC)), .events = POLLIN };

	const int err = call->cancel.fd < 0 ? call->cancel.fd : start_thread(call);
	if (err < 0) {
		close_fd(&call->cancel.fd);
		return explain(why, err, "cannot start the call: %s", strerror(-err));
	}
	call->busy = true;
	call->unanswered++;
	return 0;
}

void calls_start(const struct rpc_request *request)
{
	const json_t *arguments = json_object_get(request->params, "arguments");
	const char *name = json_string_value(json_object_get(request->params, "name"));
	const struct tool *tool = name ? tool_named(name) : NULL;
	autobuf struct buf why = { 0 };
	struct content content = { 0 };

	if (!tool) {
		rpc_fail(request, RPC_INVALID_PARAMS, "there is no tool '%s'; see tools/list",
			 name ?: "");
		return;
	}
	if (arguments && !json_is_object(arguments) && !json_is_null(arguments)) {
		rpc_fail(request, RPC_INVALID_PARAMS, "\"arguments\" must be an object");
		return;
	}
	pthread_mutex_lock(&lock);
	const int err = admit(request, tool, &why);
	pthread_mutex_unlock(&lock);
	if (err < 0) {
		content_fail(&content, why.data);
		rpc_reply(request, content_finish(&content));
	}
}

void calls_cancel(const json_t *id)
{
	pthread_mutex_lock(&lock);
	for (struct call *call = calls; call < calls + MAX_CALLS; call++) {
		if (call->busy && json_equal(call->request.id, id)) {
			call->cancelled = true;
			(void)eventfd_write(call->cancel.fd, 1);
		}
	}
	pthread_mutex_unlock(&lock);
}

static bool any_unanswered(void)
{
	size_t count = 0;

	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < MAX_CALLS; i++)
		count += calls[i].unanswered;
	pthread_mutex_unlock(&lock);
	return count > 0;
}

void calls_finish(void)
{
	struct pollfd output = { .fd = STDOUT_FILENO };

	while (any_unanswered() && poll(&output, 1, FINISH_TICK_MS) <= 0)
		continue;
}
