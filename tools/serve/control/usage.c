/* The route of a sandbox's metrics. They are read when asked for, so an idle one costs nothing. */
#include "tools/runsbx/message.h"
#include "tools/serve/control/routes.h"
#include "tools/serve/remote.h"

/* The share of the processors is that between two readings, this far apart. */
#define WINDOW_NS (100 * NS_PER_MS)
#define PERCENT 100.0

/* Clients give the bounds in whole seconds, and by a clock of their own. */
#define SLACK_SECONDS 5

struct reading {
	int64_t time_ns;
	uint64_t cpu_ns, memory_bytes, disk_bytes;
};

static int take_reading(const char *id, struct reading *reading, struct buf *why)
{
	automessage struct control_message answer = { 0 };
	const int err = remote_ask(id, CONTROL_USAGE, NULL, &answer, why);
	struct reader reader = reader_of(answer.payload.data, answer.payload.length);

	if (err < 0)
		return err;
	reading->time_ns = monotonic_ns();
	reading->cpu_ns = reader_u64(&reader);
	reading->memory_bytes = reader_u64(&reader);
	reading->disk_bytes = reader_u64(&reader);
	return reader_finish(&reader) < 0 ? client_misunderstood(why) : 0;
}

static json_int_t as_json(uint64_t number)
{
	return (json_int_t)MIN(number, INT64_MAX);
}

static int measure(const struct record *record, json_t *samples, struct buf *why)
{
	const struct template *template = record_template(record);
	struct reading first, last;
	int err = take_reading(record->id, &first, why);

	if (err < 0)
		return err;
	nanosleep(&(struct timespec){ .tv_nsec = WINDOW_NS }, NULL);
	err = take_reading(record->id, &last, why);
	if (err < 0)
		return err;

	const double share = (double)(last.cpu_ns - MIN(first.cpu_ns, last.cpu_ns)) /
			     (double)(last.time_ns - first.time_ns) / template->cpus;
	const int64_t now = now_ms();
	/* clang-format off */
	return json_array_append_new(samples, json_pack("{so sI si sf sI sI si sI sI}",
		"timestamp", json_of_time(now),
		"timestampUnix", (json_int_t)(now / MS_PER_SEC),
		"cpuCount", (int)template->cpus,
		"cpuUsedPct", MIN(share, 1.0) * PERCENT,
		"memUsed", as_json(last.memory_bytes),
		"memTotal", as_json(template->memory_bytes),
		"memCache", 0,
		"diskUsed", as_json(last.disk_bytes),
		"diskTotal", as_json(template->disk_bytes)));
	/* clang-format on */
}

static int read_bound(const struct request *request, const char *name, int64_t *seconds,
		      struct buf *why)
{
	const char *text = http_query(request, name);
	char *end;

	if (!text)
		return 0;
	*seconds = strtoll(text, &end, 10);
	if (end == text || *end)
		return explain(why, -EINVAL, "%s must be a number of seconds since 1970", name);
	return 0;
}

static int tell_usage(struct request *request, struct sandbox *sandbox, const json_t *body,
		      struct buf *why)
{
	autojson json_t *samples = json_array();
	const int64_t now = now_ms() / MS_PER_SEC;
	int64_t start = now, end = now;
	int err = read_bound(request, "start", &start, why)
			  ?: read_bound(request, "end", &end, why)
			  ?: sandbox_acquire(sandbox, NEED_FILES, why);

	if (err < 0)
		return err;
	if (start <= now + SLACK_SECONDS && end >= now - SLACK_SECONDS)
		err = measure(&sandbox->record, samples, why);
	sandbox_release(sandbox);
	return err ?: http_reply_json(request, HTTP_OK, take_ptr(&samples));
}

static int serve_usage(struct request *request)
{
	return control_serve(request, tell_usage);
}

const struct http_route usage_routes[] = {
	{ "GET", "/sandboxes/*/metrics", serve_usage, .access = ACCESS_KEY },
	{ 0 },
};
