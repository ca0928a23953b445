#include "tools/serve/router.h"

#include <strings.h>

#include "tools/serve/code/routes.h"
#include "tools/serve/connection.h"
#include "tools/serve/control/routes.h"
#include "tools/serve/counters.h"
#include "tools/serve/envd/routes.h"
#include "tools/serve/envd/signature.h"
#include "tools/serve/log.h"
#include "tools/serve/request.h"
#include "tools/serve/sandbox.h"
#include "tools/serve/settings.h"

#define ENVD_PORT "49983"
#define CODE_PORT "49999"

/* The router has acquired the sandbox, so it is running. */
static const struct http_route probe_routes[] = {
	{ "GET", "/health", http_reply_empty, .access = ACCESS_SANDBOX },
	{ 0 },
};

static const struct http_route *const tables[] = {
	counter_routes,    create_routes,  lifecycle_routes, list_routes,
	snapshot_routes,   usage_routes,   probe_routes,     transfer_routes,
	filesystem_routes, process_routes, code_routes,
};

static struct rate key_rate;

const char *route_parameter(const struct request *request)
{
	return request->parameter;
}

const char *route_sandbox_id(const struct request *request)
{
	return request->sandbox->record.id;
}

/* Returns the length of the segment that "*" stands for, 0 if there is none, or -ENOENT. */
static int match_path(const char *pattern, const char *path)
{
	const size_t head = strcspn(pattern, "*");

	if (!pattern[head])
		return streq(pattern, path) ? 0 : -ENOENT;
	if (strncmp(pattern, path, head) != 0)
		return -ENOENT;

	const size_t length = strcspn(path + head, "/");
	return length > 0 && streq(pattern + head + 1, path + head + length) ? (int)length
									     : -ENOENT;
}

/* The kind of route that a request's headers point to, or -ENOENT for another port. */
static int find_destination(const struct request *request)
{
	const char *port = http_header(request, "E2b-Sandbox-Port") ?: ENVD_PORT;

	if (!http_header(request, SANDBOX_HEADER))
		return http_query(request, "signature") ? ACCESS_SANDBOX : ACCESS_KEY;
	if (streq(port, ENVD_PORT))
		return ACCESS_SANDBOX;
	return streq(port, CODE_PORT) ? ACCESS_CODE : -ENOENT;
}

/* Sets request->route if there is one. Else `methods` gets those that the path has. */
static void find_route(struct request *request, int destination, struct buf *methods)
{
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		for (const struct http_route *route = tables[i]; route->path; route++) {
			const int length = match_path(route->path, request->path);

			if (length < 0 || (int)MAX(route->access, ACCESS_KEY) != destination)
				continue;
			if (streq(route->method, request->method)) {
				request->route = route;
				request->parameter = xasprintf(
					"%.*s", length, request->path + strcspn(route->path, "*"));
				return;
			}
			buf_printf(methods, "%s%s", methods->length ? ", " : "", route->method);
		}
	}
}

static int refuse_unrouted(struct request *request, int destination, const struct buf *methods)
{
	if (destination < 0)
		return http_fail(request, HTTP_NOT_IMPLEMENTED,
				 "of a sandbox's ports only " ENVD_PORT " and " CODE_PORT
				 " are served");
	if (!methods->length)
		return http_fail(request, HTTP_NOT_FOUND, "there is no route %.200s%s",
				 request->path,
				 destination == ACCESS_KEY ? " without " SANDBOX_HEADER
							   : " on that port of a sandbox");
	http_add_header(request, "Allow", methods->data);
	return http_fail(request, HTTP_BAD_METHOD, "%.200s takes %s", request->path, methods->data);
}

static int admit(struct request *request, struct rate *rate)
{
	request->connection->trusted = true;
	if (rate_admit(rate))
		return 0;
	http_add_header(request, "Retry-After", "1");
	return http_fail(request, HTTP_TOO_MANY,
			 "over the limit of %u requests a second (--max-rate)", settings.max_rate);
}

static int refuse_stranger(struct request *request, const char *message)
{
	return http_fail(request, HTTP_UNAUTHORIZED, "%s", message);
}

/* Prometheus can send only a bearer token. */
static int check_key(struct request *request)
{
	const char *key = http_header(request, "X-API-Key");
	const char *authorization = http_header(request, "Authorization") ?: "";

	if (!key && strncasecmp(authorization, "Bearer ", strlen("Bearer ")) == 0)
		key = authorization + strlen("Bearer ");
	if (!secret_matches(settings.key.data, key))
		return refuse_stranger(request,
				       key ? "the API key is wrong"
					   : "the API key is missing; send it as X-API-Key");
	return admit(request, &key_rate);
}

static int check_token(struct request *request, struct sandbox *sandbox)
{
	const struct record *record = &sandbox->record;

	if (secret_matches(record->access_token, http_header(request, "X-Access-Token")) ||
	    (request->route->access == ACCESS_CODE &&
	     secret_matches(record->traffic_token,
			    http_header(request, "E2B-Traffic-Access-Token"))))
		return admit(request, &sandbox->rate);
	return refuse_stranger(request, "the request lacks this sandbox's X-Access-Token");
}

/* To the SDKs a 502 means that the sandbox has ended, which one that cannot be woken has not. */
static enum http_status status_of_refusal(const struct request *request, int err,
					  const struct buf *why)
{
	if (err != -EIO)
		return err == -EBUSY ? HTTP_TOO_MANY : HTTP_BAD_GATEWAY;
	log_trouble("request=%s %s", request->id, why->data);
	return HTTP_INTERNAL_ERROR;
}

static int serve_inside(struct request *request)
{
	const char *id = http_header(request, SANDBOX_HEADER);
	const char *operation = request->route->signed_for,
		   *cause = "this route takes no signature";
	autosandbox struct sandbox *sandbox = id ? registry_find(id)
					      : operation
						      ? signature_find(request, operation, &cause)
						      : NULL;
	autobuf struct buf why = { 0 };

	/* Unlike after a 401, a stock proxy can go on to ask the next replica. */
	if (!sandbox && !id)
		return http_fail(request, HTTP_FORBIDDEN, "%s", cause);
	if (!sandbox)
		return http_fail(request, HTTP_BAD_GATEWAY, "sandbox '%.100s' not found", id);

	int err = id ? check_token(request, sandbox) : admit(request, &sandbox->rate);
	if (err < 0)
		return err;
	err = sandbox_acquire(sandbox, NEED_RUNNING, &why);
	if (err < 0)
		return http_fail(request, status_of_refusal(request, err, &why), "%s", why.data);
	request->sandbox = sandbox;
	err = request->route->handle(request);
	request->sandbox = NULL;
	sandbox_release(sandbox, NEED_RUNNING);
	return err;
}

static int refuse_ambiguous(struct request *request)
{
	http_add_header(request, "Connection", "close");
	return http_fail(request, HTTP_BAD_REQUEST,
			 "a body needs one Content-Length, or else Transfer-Encoding: chunked");
}

static int serve(struct request *request)
{
	const int destination = find_destination(request);
	autobuf struct buf methods = { 0 };

	find_route(request, destination, &methods);
	/* A server that is full is not ill, and must not be restarted for it. */
	if (request->connection->over_limit &&
	    !(request->route && request->route->access == ACCESS_OPEN))
		return http_fail(request, HTTP_UNAVAILABLE,
				 "the server has its limit of %u connections (--max-connections)",
				 settings.max_connections);
	if (request_is_ambiguous(request))
		return refuse_ambiguous(request);
	if (!request->route)
		return refuse_unrouted(request, destination, &methods);
	if (request->has_nul)
		return http_fail(request, HTTP_BAD_REQUEST, "the path or the query holds a NUL");
	if (request->route->access >= ACCESS_SANDBOX)
		return serve_inside(request);

	const int err = request->route->access == ACCESS_OPEN ? 0 : check_key(request);
	return err < 0 ? err : request->route->handle(request);
}

/* Not the query, which may hold a path of the guest's or a signature. */
static void log_request(const struct request *request, int64_t duration_ns)
{
	const char *sandbox = http_header(request, SANDBOX_HEADER);

	if (request->route && request->route->access == ACCESS_OPEN)
		return;
	log_event("request=%s status=%u ms=%lld %.16s %.200s%s%.100s", request->id, request->status,
		  duration_ns / NS_PER_MS, request->method, request->path,
		  sandbox ? " sandbox=" : "", sandbox ?: "");
}

void router_dispatch(struct request *request)
{
	const int64_t start = monotonic_ns();
	const int err = serve(request);

	if (!http_has_replied(request))
		http_fail(request, HTTP_INTERNAL_ERROR, "the request failed: %s",
			  strerror(err < 0 ? -err : EIO));

	const int64_t duration_ns = monotonic_ns() - start;
	count_request(request->route, request->status, duration_ns);
	log_request(request, duration_ns);
}
