#include "tools/serve/control/routes.h"

#include "tools/runsbx/message.h"
#include "tools/serve/fields.h"
#include "tools/serve/log.h"
#include "tools/serve/remote.h"
#include "tools/serve/settings.h"

/* The SDKs choose their protocol by this. It has streamed uploads and files' metadata. */
#define ENVD_VERSION "0.6.4"

#define DEFAULT_TIMEOUT_SECONDS 300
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

int control_conclude(struct request *request, int err, const struct buf *why)
{
	if (err == 0)
		return http_reply_empty(request);
	if (!http_has_replied(request))
		http_reply_json(request, status_of(err), describe_failure(request, err, why));
	return err;
}

/*
 * Only a live sandbox has its audit log open. Returns whether it is left acquired, which one that
 * was saved is: the request may well need the same stand-in.
 */
static bool note_in_log(const struct request *request, struct sandbox *sandbox)
{
	autorecord struct record record = sandbox_record(sandbox);
	autobuf struct buf why = { 0 };

	if (!record.audited && !record_template(&record)->options.audit.file)
		return false;

	const int err = sandbox_acquire(sandbox, NEED_FILES, &why);
	if (err < 0 && record.saved)
		log_trouble("request=%s is in no audit log: %s", http_id(request), why.data);
	remote_note(record.id, request);
	if (err == 0 && !record.saved)
		sandbox_release(sandbox, NEED_FILES);
	return err == 0 && record.saved;
}

int control_serve(struct request *request, int (*action)(struct request *, struct sandbox *,
							 const json_t *body, struct buf *why))
{
	autobuf struct buf why = { 0 };
	autojson json_t *body = NULL;
	int err = http_read_json(request, &body);

	if (err < 0)
		return err;

	autosandbox struct sandbox *sandbox = registry_find(route_parameter(request));
	if (!sandbox)
		return http_fail(request, HTTP_NOT_FOUND, "sandbox '%.100s' not found",
				 route_parameter(request));

	const bool holds = !streq(http_method(request), "GET") && note_in_log(request, sandbox);
	err = action(request, sandbox, body, &why);
	if (holds)
		sandbox_release(sandbox, NEED_FILES);
	return control_conclude(request, err, &why);
}

int control_timeout(const json_t *body, int64_t lifetime_ms, int64_t *timeout_ms, struct buf *why)
{
	int64_t seconds = DEFAULT_TIMEOUT_SECONDS;
	const int err = field_integer(body, "timeout", 0, INT32_MAX, &seconds, why);

	*timeout_ms = seconds * MS_PER_SEC;
	/* Clients send the default too, which must do under any policy. */
	if (err == 0 && *timeout_ms > lifetime_ms && seconds > DEFAULT_TIMEOUT_SECONDS)
		return explain(
			why, -EINVAL,
			"timeout is over the %jd seconds that a sandbox may live here (--timeout)",
			(intmax_t)(lifetime_ms / MS_PER_SEC));
	return err;
}

int control_keep_memory(const json_t *body, const char *name, struct buf *why)
{
	bool keep = true;
	const int err = field_bool(body, name, &keep, why);

	if (err == 0 && !keep)
		return explain(
			why, -ENOTSUP,
			"a paused sandbox always keeps its memory, so %s cannot be false; for its "
			"files alone, take a snapshot",
			name);
	return err;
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
