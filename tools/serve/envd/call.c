#include "tools/serve/envd/call.h"

#include <strings.h>

#include "tools/runsbx/message.h"
#include "tools/serve/connect.h"
#include "tools/serve/envd/proto.h"
#include "tools/serve/router.h"
#include "tools/serve/sandbox.h"

#define DEFAULT_USER "user"
#define BASIC "Basic "
/* Proxies commonly give up on a stream that is silent for a minute. */
#define LONGEST_KEEPALIVE_SECONDS 50
#define MAX_TIMEOUT_DIGITS 10
#define MAX_LIST_BYTES (32u << 20)

static int read_user(struct envd_call *call)
{
	const char *header = http_header(call->request, "Authorization") ?: "";
	const char *name = http_query(call->request, "username") ?: "";
	autobuf struct buf credentials = { 0 };

	/* A signature covers the query alone. */
	if (!name[0] && http_header(call->request, SANDBOX_HEADER) &&
	    strncasecmp(header, BASIC, strlen(BASIC)) == 0) {
		if (decode_base64(header + strlen(BASIC), &credentials) < 0 ||
		    !strchr(credentials.data, ':'))
			return explain(
				&call->why, -ENOKEY,
				"the Authorization header is not Basic, with USER: in base64");
		*strchr(credentials.data, ':') = '\0';
		name = credentials.data;
	}
	if (format_into(call->user, sizeof(call->user), "%s", name) < 0)
		return explain(&call->why, -ENOKEY, "a user's name has at most %d bytes",
			       MAX_USER_SIZE - 1);
	return 0;
}

/* Root in the sandbox of a server that is root reads every file, which --user is there to stop. */
static int choose_user(struct envd_call *call)
{
	autosandbox struct sandbox *sandbox = registry_find(call->agent.sandbox);

	if (!sandbox)
		return agent_explain(&call->why, -EHOSTDOWN);

	autorecord struct record record = sandbox_record(sandbox);
	call->sandbox_env = json_incref(record.env);
	if (!record.user[0])
		call->agent.user = call->user[0] ? call->user : DEFAULT_USER;
	else if (call->user[0] && !streq(call->user, record.user))
		return explain(&call->why, -EACCES,
			       "the sandbox's template runs everything as %s; name no user",
			       record.user);
	return 0;
}

static int read_times(struct envd_call *call)
{
	const char *timeout = http_header(call->request, "Connect-Timeout-Ms") ?: "0";
	const int seconds =
		parse_index(http_header(call->request, "Keepalive-Ping-Interval") ?: "");
	const size_t digits = strspn(timeout, "0123456789");

	if (digits == 0 || digits > MAX_TIMEOUT_DIGITS || timeout[digits])
		return explain(&call->why, -EINVAL, "Connect-Timeout-Ms takes up to %d digits",
			       MAX_TIMEOUT_DIGITS);
	call->timeout_ms = (uint32_t)MIN(strtoull(timeout, NULL, 10), UINT32_MAX);
	call->agent.timeout_ns = call->timeout_ms * NS_PER_MS;
	call->deadline = call->timeout_ms ? agent_deadline(&call->agent) : AGENT_NEVER;
	call->keepalive_ns = NS_PER_SEC * (seconds > 0 ? MIN(seconds, LONGEST_KEEPALIVE_SECONDS)
						       : LONGEST_KEEPALIVE_SECONDS);
	return 0;
}

int envd_call_begin(struct envd_call *call, struct request *request)
{
	*call = (struct envd_call){
		.agent = { route_sandbox_id(request), .labels = call->labels,
			   .cancel = &call->hangup },
		.request = request,
		.hangup = { .fd = http_hangup_fd(request), .events = POLLRDHUP },
		.labels = { call->label },
	};
	format_into(call->label, sizeof(call->label), "request=%s", http_id(request));

	const int err = read_user(call) ?: choose_user(call) ?: read_times(call);
	return err < 0 ? envd_fail(call, err) : 0;
}

void envd_call_end(struct envd_call *call)
{
	buf_free(&call->why);
	json_decref(call->sandbox_env);
}

static enum http_status status_of(int err)
{
	switch (-err) {
	case ENOENT:
	case ESRCH:
		return HTTP_NOT_FOUND;
	case EEXIST:
	case ENOTEMPTY:
		return HTTP_CONFLICT;
	case EACCES:
	case EPERM:
	case EROFS:
		return HTTP_FORBIDDEN;
	case ENOKEY:
		return HTTP_UNAUTHORIZED;
	case EINVAL:
	case EISDIR:
	case ENOTDIR:
	case ELOOP:
	case ENAMETOOLONG:
	case EXDEV:
	case EBUSY:
	case ENOEXEC:
	case EPIPE:
	case ENOTTY:
	case EOPNOTSUPP:
	case ERANGE:
		return HTTP_BAD_REQUEST;
	case E2BIG:
	case EMSGSIZE:
		return HTTP_TOO_LARGE;
	case ENOSPC:
	case EDQUOT:
	case EFBIG:
		return HTTP_NO_SPACE;
	case EAGAIN:
	case EMFILE:
		return HTTP_TOO_MANY;
	case EHOSTDOWN:
	case ECANCELED:
		return HTTP_BAD_GATEWAY;
	case ETIMEDOUT:
		return HTTP_TIMED_OUT;
	default:
		return HTTP_INTERNAL_ERROR;
	}
}

int envd_fail(struct envd_call *call, int err)
{
	return http_fail(call->request, status_of(err), "%s", call->why.data ?: strerror(-err));
}

int envd_unary(struct request *request,
	       int (*act)(struct envd_call *call, const json_t *body, json_t *reply))
{
	autocall struct envd_call call = { 0 };
	autojson json_t *body = NULL;
	autojson json_t *reply = json_object();

	if (http_read_json(request, &body) < 0 || envd_call_begin(&call, request) < 0)
		return -EIO;

	const int err = act(&call, body, reply);
	return err < 0 ? envd_fail(&call, err)
		       : http_reply_json(request, HTTP_OK, take_ptr(&reply));
}

int envd_list_add(struct envd_list *list, json_t *item)
{
	autojson json_t *owned = item;
	autofree char *text = json_dumps(owned, JSON_COMPACT);

	if (!text)
		return agent_explain(list->why, -EBADMSG);
	buf_printf(list->text, "%s%s", list->count++ ? "," : "", text);
	if (list->text->length > MAX_LIST_BYTES)
		return explain(list->why, -EMSGSIZE, "the list is longer than %u MiB; ask for less",
			       MAX_LIST_BYTES >> 20);
	return 0;
}

int envd_listing(struct request *request, const char *name,
		 int (*act)(struct envd_call *call, const json_t *body, struct envd_list *list))
{
	autocall struct envd_call call = { 0 };
	autojson json_t *body = NULL;
	autobuf struct buf text = { 0 };

	if (http_read_json(request, &body) < 0 || envd_call_begin(&call, request) < 0)
		return -EIO;
	buf_printf(&text, "{\"%s\":[", name);

	const int err = act(&call, body, &(struct envd_list){ .text = &text, .why = &call.why });
	if (err < 0)
		return envd_fail(&call, err);
	buf_printf(&text, "]}");
	return http_reply(request, HTTP_OK, "application/json", text.data, text.length);
}

int envd_stream(struct envd_call *call,
		int (*next)(struct envd_call *call, void *source, int64_t deadline,
			    json_t **message),
		void *source, json_t *keepalive)
{
	autojson json_t *filler = keepalive;

	while (monotonic_ns() < call->deadline) {
		const int64_t deadline = MIN(call->deadline, monotonic_ns() + call->keepalive_ns);
		json_t *message = NULL;
		const int more = next(call, source, deadline, &message);

		if (more == -ETIMEDOUT && deadline < call->deadline) {
			buf_truncate(&call->why, 0);
			message = json_incref(filler);
		} else if (more == -ETIMEDOUT) {
			break;
		} else if (more < 0) {
			return envd_fail(call, more);
		}
		if (connect_send(call->request, message) < 0)
			return -EPIPE;
		if (more == 0)
			return connect_end(call->request);
	}
	return connect_fail(call->request, "deadline_exceeded", "the time ran out after %u ms",
			    call->timeout_ms);
}

int envd_read_message(struct request *request, json_t **message)
{
	const int err = connect_read(request, message);

	if (err == 0 && !*message)
		return connect_fail(request, "invalid_argument", "the request holds no message");
	return err;
}
