/* The route of a sandbox's metrics. They are read when asked for, so an idle one costs nothing. */
#include "tools/runsbx/message.h"
#include "tools/serve/control/routes.h"
#include "tools/serve/remote.h"

/* The share of the processors is that between two readings, this far apart. */
#define WINDOW_NS (100 * NS_PER_MS)
#define PERCENT 100.0

/* Clients give the bounds in whole seconds, and by a clock of their own. */
#define SLACK_SECONDS 5

static json_int_t as_json(uint64_t number)
{
	return (json_int_t)MIN(number, INT64_MAX);
}

/* One that is saved has the figures that it had at its checkpoint, and is not woken for them. */
static int read_usage(const struct sandbox *sandbox, struct usage *usage, double *cpus,
		      struct buf *why)
{
	autorecord struct record record = sandbox_record(sandbox);
	struct usage first;

	*usage = (struct usage){ 0, (uint64_t)record.memory_bytes, (uint64_t)record.disk_bytes };
	*cpus = 0;
	if (record.saved)
		return 0;

	int err = remote_usage(record.id, &first, why);
	const int64_t start = monotonic_ns();
	if (err < 0)
		return err;
	nanosleep(&(struct timespec){ .tv_nsec = WINDOW_NS }, NULL);
	err = remote_usage(record.id, usage, why);
	*cpus = (double)(usage->cpu_ns - MIN(first.cpu_ns, usage->cpu_ns)) /
		(double)(monotonic_ns() - start);
	return err;
}

static int measure(const struct sandbox *sandbox, json_t *samples, struct buf *why)
{
	const struct template *template = record_template(&sandbox->record);
	autobuf struct buf ignored = { 0 };
	struct usage usage;
	double cpus;
	int err = read_usage(sandbox, &usage, &cpus, &ignored);

	/* It may have been saved just then. */
	if (err < 0)
		err = read_usage(sandbox, &usage, &cpus, why);
	if (err < 0)
		return err;

	const int64_t now = now_ms();
	/* clang-format off */
	return json_array_append_new(samples, json_pack("{so sI si sf sI sI si sI sI}",
		"timestamp", json_of_time(now),
		"timestampUnix", (json_int_t)(now / MS_PER_SEC),
		"cpuCount", (int)template->cpus,
		"cpuUsedPct", MIN(cpus / template->cpus, 1.0) * PERCENT,
		"memUsed", as_json(usage.memory_bytes),
		"memTotal", as_json(template->memory_bytes),
		"memCache", 0,
		"diskUsed", as_json(usage.disk_bytes),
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
	int err =
		read_bound(request, "start", &start, why) ?: read_bound(request, "end", &end, why);

	if (err < 0)
		return err;
	if (start <= now + SLACK_SECONDS && end >= now - SLACK_SECONDS)
		err = measure(sandbox, samples, why);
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
