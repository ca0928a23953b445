#include "tools/serve/control/routes.h"

#include "tools/serve/log.h"
#include "tools/serve/settings.h"

/* The SDKs choose their protocol by this. It has CloseStdin, and keeps uploads multipart. */
#define ENVD_VERSION "0.5.2"

#define MEBIBYTE (1u << 20)

static enum http_status status_of(int err)
{
	switch (-err) {
	case EINVAL:
		return HTTP_BAD_REQUEST;
	case EPERM:
		return HTTP_FORBIDDEN;
	case ENOENT:
		return HTTP_NOT_FOUND;
	case EALREADY:
	case EEXIST:
	case EHOSTDOWN:
	case ESTALE:
		return HTTP_CONFLICT;
	case E2BIG:
		return HTTP_TOO_LARGE;
	case EBUSY:
	case EDQUOT:
		return HTTP_TOO_MANY;
	case ENOTSUP:
		return HTTP_NOT_IMPLEMENTED;
	case ETIMEDOUT:
		return HTTP_TIMED_OUT;
	default:
		return HTTP_INTERNAL_ERROR;
	}
}

json_t *describe_failure(const struct request *request, int err, const struct buf *why)
{
	const char *message = why->length ? why->data : strerror(-err);

	if (status_of(err) == HTTP_INTERNAL_ERROR)
		log_trouble("request=%s %s", http_id(request), message);
	return json_pack("{si so}", "code", status_of(err), "message", json_of_text(message));
}

int control_fail(struct request *request, int err, const struct buf *why)
{
	http_reply_json(request, status_of(err), describe_failure(request, err, why));
	return err;
}

struct sandbox *control_find(struct request *request)
{
	struct sandbox *sandbox = registry_find(route_parameter(request));

	if (!sandbox)
		http_fail(request, HTTP_NOT_FOUND, "sandbox '%.100s' not found",
			  route_parameter(request));
	return sandbox;
}

static json_t *describe_identity(const struct record *record)
{
	return json_pack("{ss ss ss ss ss}", "sandboxID", record->id, "templateID",
			 record->snapshot[0] ? record->snapshot : record->template, "alias",
			 record->template, "clientID", settings.replica, "envdVersion",
			 ENVD_VERSION);
}

json_t *describe_access(const struct record *record)
{
	json_t *reply = describe_identity(record);

	json_object_set_new(reply, "envdAccessToken", json_string(record->access_token));
	json_object_set_new(reply, "trafficAccessToken", json_string(record->traffic_token));
	return reply;
}

json_t *describe_summary(const struct record *record)
{
	const struct template *template = record_template(record);
	json_t *reply = describe_identity(record);

	json_object_update_new(
		reply,
		json_pack("{so so ss sO si sI sI s[]}", "startedAt",
			  json_of_time(record->started_ms), "endAt", json_of_time(record->end_ms),
			  "state", record->paused ? "paused" : "running", "metadata",
			  record->metadata, "cpuCount", (int)template->cpus, "memoryMB",
			  (json_int_t)(template->memory_bytes / MEBIBYTE), "diskSizeMB",
			  (json_int_t)(template->disk_bytes / MEBIBYTE), "volumeMounts"));
	return reply;
}
