#include "tools/serve/record.h"

#include "tools/serve/settings.h"
#include "tools/serve/store.h"
#include "tools/serve/template.h"

_Static_assert(MAX_REPLICA_LENGTH + 1 + ID_DIGITS <= MAX_ID_LENGTH, "ids must be runsbx's");

void make_id(char id[ID_SIZE])
{
	char digits[ID_DIGITS + 1];

	random_digits(digits, ID_DIGITS);
	format_into(id, ID_SIZE, "%s-%s", settings.replica, digits);
}

int64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * MS_PER_SEC + now.tv_nsec / NS_PER_MS;
}

json_t *json_of_time(int64_t ms)
{
	const time_t seconds = ms / MS_PER_SEC;
	char text[sizeof("2026-01-31T12:00:00")] = "";
	struct tm fields;

	if (!gmtime_r(&seconds, &fields) || !strftime(text, sizeof(text), "%FT%T", &fields))
		return json_null();
	return json_sprintf("%s.%03dZ", text, (int)(ms % MS_PER_SEC));
}

void record_christen(struct record *record, const char *request)
{
	make_id(record->id);
	random_digits(record->access_token, RANDOM_DIGITS);
	random_digits(record->traffic_token, RANDOM_DIGITS);
	format_into(record->request, sizeof(record->request), "%s", request);
	record->started_ms = now_ms();
	record->paused = record->saved = record->interrupted = false;
}

int64_t record_life_left_ms(const struct record *record)
{
	return record->started_ms + record->lifetime_ms - now_ms();
}

void record_take_user(struct record *record)
{
	const struct template *template = template_find(record->template);

	if (template)
		format_into(record->user, sizeof(record->user), "%s", template->options.user ?: "");
}

struct record record_copy(const struct record *record)
{
	json_incref(record->metadata);
	json_incref(record->env);
	json_incref(record->network);
	return *record;
}

void record_free(struct record *record)
{
	json_decref(take_ptr(&record->metadata));
	json_decref(take_ptr(&record->env));
	json_decref(take_ptr(&record->network));
}

int record_save(const struct record *record, struct buf *why)
{
	/* clang-format off */
	json_t *value = json_pack("{si ss ss ss ss ss sO sO sO sb sb sb sb sI sI sI sI sb sb sI sI sI sI ss}",
		"version", RECORD_VERSION,
		"template", record->template,
		"snapshot", record->snapshot,
		"access_token", record->access_token,
		"traffic_token", record->traffic_token,
		"request", record->request,
		"metadata", record->metadata,
		"env", record->env,
		"network", record->network,
		"audited", record->audited,
		"auto_pause", record->auto_pause,
		"auto_resume", record->auto_resume,
		"paused", record->paused,
		"started_ms", (json_int_t)record->started_ms,
		"lifetime_ms", (json_int_t)record->lifetime_ms,
		"end_ms", (json_int_t)record->end_ms,
		"timeout_ms", (json_int_t)record->timeout_ms,
		"saved", record->saved,
		"interrupted", record->interrupted,
		"memory_bytes", (json_int_t)record->memory_bytes,
		"disk_bytes", (json_int_t)record->disk_bytes,
		"cpu_ms", (json_int_t)record->cpu_ms,
		"earlier_cpu_ms", (json_int_t)record->earlier_cpu_ms,
		"user", record->user);
	/* clang-format on */

	return store_write(record->id, RECORD_KIND, value, record->saved, why);
}

/* An empty one would open the sandbox to anybody. */
static bool load_token(const json_t *value, const char *key, char out[RANDOM_TEXT_SIZE])
{
	return stored_text(value, key, out, RANDOM_TEXT_SIZE) && strlen(out) == RANDOM_DIGITS;
}

static bool load_object(const json_t *value, const char *key, json_t **out)
{
	*out = json_incref(json_object_get(value, key));
	return json_is_object(*out);
}

static bool load_version_2(const json_t *value, struct record *record)
{
	if (json_integer_value(json_object_get(value, "version")) < 2)
		return true;
	record->saved = json_is_true(json_object_get(value, "saved"));
	record->interrupted = record->saved && json_is_true(json_object_get(value, "interrupted"));
	return stored_number(value, "memory_bytes", &record->memory_bytes) &&
	       stored_number(value, "disk_bytes", &record->disk_bytes) &&
	       stored_number(value, "cpu_ms", &record->cpu_ms) &&
	       stored_number(value, "earlier_cpu_ms", &record->earlier_cpu_ms);
}

static bool load_user(const json_t *value, struct record *record)
{
	if (json_object_get(value, "user"))
		return stored_text(value, "user", record->user, sizeof(record->user));
	record_take_user(record);
	return true;
}

int record_load(const char *id, struct record *record, struct buf *why)
{
	autojson json_t *value = NULL;
	const int err = store_read(id, RECORD_KIND, RECORD_VERSION, &value, why);

	if (err < 0)
		return err;
	format_into(record->id, sizeof(record->id), "%s", id);
	record->audited = json_is_true(json_object_get(value, "audited"));
	record->auto_pause = json_is_true(json_object_get(value, "auto_pause"));
	record->auto_resume = json_is_true(json_object_get(value, "auto_resume"));
	record->paused = json_is_true(json_object_get(value, "paused"));
	if (stored_text(value, "template", record->template, sizeof(record->template)) &&
	    stored_text(value, "snapshot", record->snapshot, sizeof(record->snapshot)) &&
	    load_token(value, "access_token", record->access_token) &&
	    load_token(value, "traffic_token", record->traffic_token) &&
	    load_token(value, "request", record->request) &&
	    load_object(value, "metadata", &record->metadata) &&
	    load_object(value, "env", &record->env) &&
	    load_object(value, "network", &record->network) &&
	    stored_number(value, "started_ms", &record->started_ms) &&
	    stored_number(value, "lifetime_ms", &record->lifetime_ms) &&
	    stored_number(value, "end_ms", &record->end_ms) &&
	    stored_number(value, "timeout_ms", &record->timeout_ms) &&
	    load_version_2(value, record) && load_user(value, record))
		return 0;
	return store_damaged(id, RECORD_KIND, why);
}
