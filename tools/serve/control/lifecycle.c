/* The routes that tell or change the state of one sandbox. */
#include "tools/serve/control/routes.h"
#include "tools/serve/fields.h"
#include "tools/serve/network.h"

static json_t *describe_network(const json_t *network)
{
	return json_pack("{sO* sO*}", "allowOut", json_object_get(network, "allowOut"), "denyOut",
			 json_object_get(network, "denyOut"));
}

static int tell(struct request *request, struct sandbox *sandbox, const json_t *body,
		struct buf *why)
{
	autorecord struct record record = sandbox_record(sandbox);
	json_t *reply = describe_summary(&record);

	json_object_update_new(reply, describe_access(&record));
	json_object_update_new(reply,
			       json_pack("{sO? so s{ss sb}}", "allowInternetAccess",
					 json_object_get(record.network, "allow_internet_access"),
					 "network", describe_network(record.network), "lifecycle",
					 "onTimeout", record.auto_pause ? "pause" : "kill",
					 "autoResume", record.auto_resume));
	return http_reply_json(request, HTTP_OK, reply);
}

static int end(struct request *request, struct sandbox *sandbox, const json_t *body,
	       struct buf *why)
{
	return sandbox_kill(sandbox, why);
}

static int set_timeout(struct request *request, struct sandbox *sandbox, const json_t *body,
		       struct buf *why)
{
	int64_t timeout_ms = 0;

	return field_required(body, "timeout", why)
		       ?: control_timeout(body, sandbox->record.lifetime_ms, &timeout_ms, why)
		       ?: sandbox_set_timeout(sandbox, timeout_ms, false, why);
}

static int refresh(struct request *request, struct sandbox *sandbox, const json_t *body,
		   struct buf *why)
{
	int64_t seconds = 0;

	return field_integer(body, "duration", 0, INT32_MAX, &seconds, why)
		       ?: sandbox_set_timeout(sandbox, seconds * MS_PER_SEC, true, why);
}

static int hold(struct request *request, struct sandbox *sandbox, const json_t *body,
		struct buf *why)
{
	return control_keep_memory(body, "memory", why) ?: sandbox_pause(sandbox, why);
}

static int attach(struct request *request, struct sandbox *sandbox, const json_t *body,
		  struct buf *why)
{
	int64_t timeout_ms = 0;
	const int resumed = control_keep_memory(body, "memory", why)
				    ?: control_timeout(body, sandbox->record.lifetime_ms, &timeout_ms, why)
				    ?: sandbox_resume(sandbox, timeout_ms, why);

	if (resumed < 0)
		return resumed;
	return http_reply_json(request, resumed ? HTTP_CREATED : HTTP_OK,
			       describe_access(&sandbox->record));
}

/* What older clients try before they connect. They expect a conflict if there was no need. */
static int resume(struct request *request, struct sandbox *sandbox, const json_t *body,
		  struct buf *why)
{
	autorecord struct record record = sandbox_record(sandbox);

	if (!record.paused)
		return http_fail(request, HTTP_CONFLICT, "sandbox '%s' is already running",
				 record.id);
	return attach(request, sandbox, body, why);
}

static int set_network(struct request *request, struct sandbox *sandbox, const json_t *body,
		       struct buf *why)
{
	autojson json_t *network = NULL;

	return network_parse(body, body, &network, why)
		       ?: sandbox_set_network(sandbox, network, why);
}

#define SERVE(action)                                      \
	static int serve_##action(struct request *request) \
	{                                                  \
		return control_serve(request, action);     \
	}

SERVE(tell)
SERVE(end)
SERVE(set_timeout)
SERVE(refresh)
SERVE(hold)
SERVE(attach)
SERVE(resume)
SERVE(set_network)

const struct http_route lifecycle_routes[] = {
	{ "GET", "/sandboxes/*", serve_tell, .access = ACCESS_KEY },
	{ "DELETE", "/sandboxes/*", serve_end, .access = ACCESS_KEY },
	{ "POST", "/sandboxes/*/timeout", serve_set_timeout, .access = ACCESS_KEY },
	{ "POST", "/sandboxes/*/refreshes", serve_refresh, .access = ACCESS_KEY },
	{ "POST", "/sandboxes/*/pause", serve_hold, .access = ACCESS_KEY },
	{ "POST", "/sandboxes/*/resume", serve_resume, .access = ACCESS_KEY },
	{ "POST", "/sandboxes/*/connect", serve_attach, .access = ACCESS_KEY },
	{ "POST", "/v2/sandboxes/*/connect", serve_attach, .access = ACCESS_KEY },
	{ "PUT", "/sandboxes/*/network", serve_set_network, .access = ACCESS_KEY },
	{ 0 },
};
