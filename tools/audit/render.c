#include "tools/audit/render.h"

#include <inttypes.h>
#include <nettle/base64.h>

#include "platform/record.h"
#include "tools/runsbx/audit_flags.h"
#include "tools/runsbx/message.h"

#define MAX_FIELDS 32
#define MAX_NAME_LENGTH 32

static void put(struct buf *out, const char *text)
{
	buf_append(out, text, strlen(text));
}

/* Returns false if it had to replace bytes that are not UTF-8. */
static bool put_string(struct buf *out, const char *text, size_t size)
{
	const char *plain = text, *end = text + size;
	bool exact = true;

	put(out, "\"");
	while (text < end) {
		uint32_t code = (unsigned char)*text;

		if (code >= ' ' && code <= '~' && code != '"' && code != '\\') {
			text++;
			continue;
		}

		const size_t length = utf8_decode(text, (size_t)(end - text), &code);
		buf_append(out, plain, (size_t)(text - plain));
		if (length == 0)
			put(out, "\\ufffd");
		else if (code == '"' || code == '\\')
			put(out, code == '"' ? "\\\"" : "\\\\");
		else if (code == '\n')
			put(out, "\\n");
		else if (is_harmless_character(code))
			buf_append(out, text, length);
		else
			buf_printf(out, "\\u%04" PRIx32, code);
		exact &= length > 0;
		plain = text += MAX(length, 1);
	}
	buf_append(out, plain, (size_t)(text - plain));
	put(out, "\"");
	return exact;
}

static bool put_base64(struct buf *out, const char *data, size_t size)
{
	put(out, "\"");
	base64_encode_raw(buf_extend(out, BASE64_ENCODE_RAW_LENGTH(size)), size,
			  (const uint8_t *)data);
	put(out, "\"");
	return true;
}

typedef bool string_writer(struct buf *out, const char *text, size_t size);

static bool put_value(struct buf *out, bool is_list, struct reader value, string_writer *put_one)
{
	bool exact = true;

	if (!is_list)
		return put_one(out, value.next, value.left);
	put(out, "[");
	while (value.left > 0) {
		const char *item = reader_string(&value);

		exact &= put_one(out, item, strlen(item));
		put(out, value.left > 0 ? "," : "");
	}
	put(out, "]");
	return exact;
}

static void put_key(struct buf *out, const char *key, const char *suffix)
{
	put(out, ",\"");
	put(out, key);
	put(out, suffix);
	put(out, "\":");
}

static bool has_label(struct reader list, const char *label)
{
	while (list.left > 0) {
		if (labels_share_key(label, reader_string(&list)))
			return true;
	}
	return false;
}

static void put_labels(struct buf *out, struct reader list, struct reader overriding)
{
	while (list.left > 0) {
		const char *label = reader_string(&list), *value = strchr(label, '=');

		if (!value || has_label(overriding, label) || has_label(list, label))
			continue;
		put(out, out->length ? "," : ",\"labels\":{");
		put_string(out, label, (size_t)(value - label));
		put(out, ":");
		put_string(out, value + 1, strlen(value + 1));
	}
}

static void set_labels(struct renderer *renderer, uint64_t job, struct reader own)
{
	const struct buf *base = &renderer->base_labels;
	struct buf json = { 0 };

	if (job == 0)
		buf_append(&renderer->base_labels, own.next, own.left);
	put_labels(&json, reader_of(base->data, base->length), own);
	put_labels(&json, own, reader_of(NULL, 0));
	if (json.length > 0)
		put(&json, "}");
	free(renderer->labels[job]);
	renderer->labels[job] = json.data;
}

void renderer_expect_job(struct renderer *renderer, uint64_t job)
{
	if (job < renderer->job_count)
		return;
	renderer->labels = xreallocarray(renderer->labels, job + 1, sizeof(*renderer->labels));
	while (renderer->job_count <= job)
		renderer->labels[renderer->job_count++] = NULL;
}

void renderer_free(struct renderer *renderer)
{
	while (renderer->job_count > 0)
		free(renderer->labels[--renderer->job_count]);
	free(take_ptr(&renderer->labels));
	buf_free(&renderer->base_labels);
}

static bool is_among(const char *name, const char *const *names)
{
	while (*names && !streq(*names, name))
		names++;
	return *names != NULL;
}

static bool is_name(const char *name)
{
	const size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz_-");

	return length > 0 && length <= MAX_NAME_LENGTH && !name[length];
}

static bool is_trusted(struct origin origin)
{
	return origin.reporter == REPORTER_RUNSBX || origin.reporter == REPORTER_EXEC;
}

/* A sentry or a relay that a guest has taken over must not speak for runsbx. */
static bool may_report(struct origin origin, const char *event)
{
	static const char *const runsbx_events[] = { "start",  "mount",  "command",
						     "result", "limit",  "stdin",
						     "stdout", "stderr", NULL };

	return is_name(event) && !streq(event, "end") &&
	       (is_trusted(origin) || !is_among(event, runsbx_events));
}

static int put_field(struct renderer *renderer, struct origin origin, uint64_t job,
		     struct reader *record, struct buf *out)
{
	static const char *const reserved[] = { "time", "run",  "by",     "event", "job",
						"seq",  "hash", "labels", "hmac",  NULL };
	const enum field_type type = reader_u32(record);
	const char *key = reader_string(record);

	if (type != FIELD_LABELS && (!is_name(key) || is_among(key, reserved)))
		return -EBADMSG;
	if (type == FIELD_NUMBER || type == FIELD_FLAG) {
		const uint64_t number = reader_u64(record);

		put_key(out, key, "");
		if (type == FIELD_FLAG)
			put(out, number ? "true" : "false");
		else
			buf_printf(out, "%" PRIu64, MIN(number, INT64_MAX));
		return 0;
	}

	const uint32_t size = reader_u32(record);
	const char *data = reader_bytes(record, size);
	const struct reader value = reader_of(data, size);

	if (!data || (type != FIELD_BYTES && size > 0 && data[size - 1]))
		return -EBADMSG;
	if (type == FIELD_LABELS && is_trusted(origin) && job < renderer->job_count) {
		set_labels(renderer, job, value);
		return 0;
	}
	if (type != FIELD_BYTES && type != FIELD_LIST)
		return -EBADMSG;
	put_key(out, key, "");
	if (!put_value(out, type == FIELD_LIST, value, put_string)) {
		put_key(out, key, "_base64");
		put_value(out, type == FIELD_LIST, value, put_base64);
	}
	return 0;
}

static void put_head(const struct renderer *renderer, uint64_t time_ns, const char *by,
		     const char *event, struct buf *out)
{
	const time_t seconds = (time_t)(time_ns / NS_PER_SEC);
	char text[sizeof("2000-01-01T00:00:00")] = "";
	struct tm parts;

	if (gmtime_r(&seconds, &parts))
		(void)strftime(text, sizeof(text), "%Y-%m-%dT%H:%M:%S", &parts);
	buf_printf(out, "{\"time\":\"%s.%06uZ\",\"run\":\"%s\",\"by\":\"%s\",\"event\":\"%s\"",
		   text, (unsigned int)(time_ns % NS_PER_SEC / 1000), renderer->run, by, event);
}

static void put_foot(const struct renderer *renderer, uint64_t job, struct buf *out)
{
	if (job >= renderer->job_count || !renderer->labels[job])
		job = 0;
	if (renderer->job_count > 0 && renderer->labels[job])
		put(out, renderer->labels[job]);
	put(out, "\n");
}

int render_record(struct renderer *renderer, struct origin origin, struct reader record,
		  struct buf *out)
{
	static const char *const reporters[] = {
		[REPORTER_RUNSBX] = "runsbx",
		[REPORTER_EXEC] = "runsbx",
		[REPORTER_SENTRY] = "sentry",
		[REPORTER_RELAY] = "relay",
	};
	const size_t start = out->length;
	const uint64_t time_ns = reader_u64(&record), job = reader_u64(&record);
	const char *event = reader_string(&record);
	int err = 0;

	if (!may_report(origin, event) || job > INT64_MAX ||
	    (origin.reporter == REPORTER_EXEC && job != origin.job))
		return -EBADMSG;
	put_head(renderer, time_ns, reporters[origin.reporter], event, out);
	if (job)
		buf_printf(out, ",\"job\":%" PRIu64, job);
	for (int i = 0; i < MAX_FIELDS && err == 0 && record.left > 0; i++)
		err = put_field(renderer, origin, job, &record, out);
	if (err < 0 || reader_finish(&record) < 0) {
		buf_truncate(out, start);
		return -EBADMSG;
	}
	put_foot(renderer, job, out);
	return 0;
}

void render_own(const struct renderer *renderer, const char *event, const char *fields,
		struct buf *out)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	put_head(renderer, (uint64_t)(now.tv_sec * NS_PER_SEC + now.tv_nsec), "runsbx", event, out);
	put(out, fields);
	put_foot(renderer, 0, out);
}
