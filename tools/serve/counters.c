#include "tools/serve/counters.h"

#include "tools/serve/connection.h"
#include "tools/serve/depot.h"
#include "tools/serve/lock.h"
#include "tools/serve/registry.h"
#include "tools/serve/settings.h"
#include "tools/serve/store.h"

#define STATUS_LIMIT 600

static const double bucket_seconds[] = { 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30 };

/* There is one for each route that has been asked for, and one for all that matched none. */
struct series {
	struct list link;
	const struct http_route *route;
	uint64_t by_status[STATUS_LIMIT], buckets[ARRAY_SIZE(bucket_seconds)], total;
	double seconds;
};

static _Atomic uint64_t counters[COUNTERS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list all_series;

void count(enum counter counter)
{
	counters[counter]++;
}

static struct series *series_of(const struct http_route *route)
{
	list_for_each(series, &all_series, struct series, link) {
		if (series->route == route)
			return series;
	}

	struct series *added = xcalloc(1, sizeof(*added));
	added->route = route;
	list_append(&all_series, &added->link);
	return added;
}

void count_request(const struct http_route *route, unsigned status, int64_t duration_ns)
{
	const double seconds = (double)duration_ns / NS_PER_SEC;
	HOLD(&lock);
	struct series *series = series_of(route);

	series->by_status[status < STATUS_LIMIT ? status : 0]++;
	series->total++;
	series->seconds += seconds;
	for (size_t i = 0; i < ARRAY_SIZE(bucket_seconds); i++)
		series->buckets[i] += seconds <= bucket_seconds[i];
}

static void head(struct buf *out, const char *name, const char *type, const char *help)
{
	buf_printf(out, "# HELP runsbx_%s %s\n# TYPE runsbx_%s %s\n", name, help, name, type);
}

static void sample(struct buf *out, const char *name, const char *labels, uint64_t value)
{
	buf_printf(out, "runsbx_%s%s %ju\n", name, labels, (uintmax_t)value);
}

static void single(struct buf *out, const char *name, const char *help, uint64_t value)
{
	head(out, name, strstr(name, "_total") ? "counter" : "gauge", help);
	sample(out, name, "", value);
}

static bool has_state(const struct record *record, const void *paused)
{
	return record->paused == *(const bool *)paused;
}

static void describe_sandboxes(struct buf *out)
{
	autorecords struct record_list running = registry_select(has_state, &(bool){ false });
	autorecords struct record_list paused = registry_select(has_state, &(bool){ true });

	head(out, "sandboxes", "gauge", "Sandboxes that the server has.");
	sample(out, "sandboxes", "{state=\"running\"}", running.count);
	sample(out, "sandboxes", "{state=\"paused\"}", paused.count);
	single(out, "sandboxes_limit", "The value of --max-sandboxes.", settings.max_sandboxes);
	single(out, "sandboxes_created_total", "Sandboxes that were started.",
	       counters[COUNT_CREATED]);
	single(out, "sandbox_failed_starts_total", "Sandboxes that could not be started.",
	       counters[COUNT_FAILED_STARTS]);
	head(out, "sandboxes_ended_total", "counter", "Sandboxes that have ended.");
	sample(out, "sandboxes_ended_total", "{cause=\"kill\"}", counters[COUNT_KILLED]);
	sample(out, "sandboxes_ended_total", "{cause=\"timeout\"}", counters[COUNT_EXPIRED]);
	sample(out, "sandboxes_ended_total", "{cause=\"other\"}", counters[COUNT_ENDED]);
}

static void describe_checkpoints(struct buf *out)
{
	autolist struct strlist saved = { 0 };

	store_list(CHECKPOINT_KIND, &saved);
	single(out, "sandboxes_saved", "Sandboxes that are a checkpoint on disk.", saved.count);
	single(out, "saved_bytes", "The size of all checkpoints.", depot_bytes());
	single(out, "saved_bytes_limit", "The value of --max-saved.", settings.max_saved);
	head(out, "checkpoints_total", "counter", "Checkpoints of sandboxes, and for snapshots.");
	sample(out, "checkpoints_total", "{result=\"ok\"}", counters[COUNT_CHECKPOINTS]);
	sample(out, "checkpoints_total", "{result=\"failed\"}", counters[COUNT_FAILED_CHECKPOINTS]);
	head(out, "restores_total", "counter", "Restores from those.");
	sample(out, "restores_total", "{result=\"ok\"}", counters[COUNT_RESTORES]);
	sample(out, "restores_total", "{result=\"failed\"}", counters[COUNT_FAILED_RESTORES]);
}

static char *labels_of(const struct http_route *route)
{
	if (!route)
		return xstrdup("api=\"none\",method=\"\",route=\"\"");
	return xasprintf("api=\"%s\",method=\"%s\",route=\"%s\"",
			 route->access >= ACCESS_SANDBOX ? "sandbox" : "control", route->method,
			 route->path);
}

static void describe_durations(struct buf *out, const struct series *series)
{
	static const char name[] = "runsbx_request_seconds";
	autofree char *labels = labels_of(series->route);

	for (size_t i = 0; i < ARRAY_SIZE(bucket_seconds); i++)
		buf_printf(out, "%s_bucket{%s,le=\"%g\"} %ju\n", name, labels, bucket_seconds[i],
			   (uintmax_t)series->buckets[i]);
	buf_printf(out, "%s_bucket{%s,le=\"+Inf\"} %ju\n", name, labels, (uintmax_t)series->total);
	buf_printf(out, "%s_sum{%s} %f\n", name, labels, series->seconds);
	buf_printf(out, "%s_count{%s} %ju\n", name, labels, (uintmax_t)series->total);
}

static void describe_requests(struct buf *out)
{
	HOLD(&lock);

	head(out, "requests_total", "counter", "Requests that were answered.");
	list_for_each(series, &all_series, struct series, link) {
		autofree char *labels = labels_of(series->route);

		for (unsigned status = 0; status < STATUS_LIMIT; status++) {
			if (series->by_status[status])
				buf_printf(out, "runsbx_requests_total{%s,status=\"%u\"} %ju\n",
					   labels, status, (uintmax_t)series->by_status[status]);
		}
	}
	head(out, "request_seconds", "histogram", "How long requests took, streams to their end.");
	list_for_each(series, &all_series, struct series, link)
		describe_durations(out, series);
}

static int tell_counters(struct request *request)
{
	autobuf struct buf out = { 0 };

	describe_sandboxes(&out);
	describe_checkpoints(&out);
	single(&out, "connections", "Open connections.", connections_count());
	single(&out, "connections_limit", "The value of --max-connections.",
	       settings.max_connections);
	single(&out, "dropped_log_lines_total", "Lines for which standard error had no room.",
	       counters[COUNT_DROPPED_LINES]);
	describe_requests(&out);
	return http_reply(request, HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", out.data,
			  out.length);
}

static int tell_health(struct request *request)
{
	return http_reply_json(request, HTTP_OK, json_pack("{ss}", "status", "ok"));
}

const struct http_route counter_routes[] = {
	{ "GET", "/health", tell_health, .access = ACCESS_OPEN },
	{ "GET", "/metrics", tell_counters, .access = ACCESS_KEY },
	{ 0 },
};
