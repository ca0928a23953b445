/* The routes that list sandboxes. */
#include <ctype.h>
#include <microhttpd.h>

#include "tools/runsbx/message.h"
#include "tools/serve/control/page.h"
#include "tools/serve/control/routes.h"

#define MAX_METADATA_PAIRS 64

struct filter {
	bool running, paused;
	int64_t started_ms;
	const char *template; /* or NULL */
	/* A key, its value, the next key... And the same, decoded once more. */
	struct strlist metadata, decoded;
};

static void filter_free(struct filter *filter)
{
	strlist_free(&filter->metadata);
	strlist_free(&filter->decoded);
}

static int read_states(const struct request *request, struct filter *filter, struct buf *why)
{
	autobuf struct buf states = { 0 };

	http_query_list(request, "state", &states);
	if (!states.length)
		return 0;
	filter->running = filter->paused = false;
	for (char *rest = states.data; rest;) {
		const char *state = strsep(&rest, ",");

		if (!streq(state, "running") && !streq(state, "paused"))
			return explain(why, -EINVAL, "state must be running, paused or both");
		*(streq(state, "running") ? &filter->running : &filter->paused) = true;
	}
	return 0;
}

/* RFC 3339. */
static int read_start(const char *text, int64_t *ms, struct buf *why)
{
	struct tm fields = { 0 }, zone = { 0 };
	int64_t fraction = 0;

	if (!text)
		return 0;

	const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &fields);
	if (rest && *rest == '.') {
		for (int unit = MS_PER_SEC / 10; isdigit((unsigned char)*++rest); unit /= 10)
			fraction += (int64_t)(*rest - '0') * unit;
	}
	rest = rest ? strptime(rest, "%z", &zone) : NULL;
	if (!rest || *rest)
		return explain(why, -EINVAL,
			       "startedAfter must be a time such as 2026-01-31T12:00:00Z");
	*ms = (timegm(&fields) - zone.tm_gmtoff) * MS_PER_SEC + fraction;
	return 0;
}

static void add_word(struct filter *filter, char *word)
{
	for (char *plus = word; (plus = strchr(plus, '+'));)
		*plus = ' ';
	MHD_http_unescape(word);
	strlist_add(&filter->metadata, xstrdup(word));
	MHD_http_unescape(word);
	strlist_add(&filter->decoded, xstrdup(word));
}

/* It is a query of its own. The SDKs encode its keys and values twice, and other clients once. */
static int read_metadata(const char *text, struct filter *filter, struct buf *why)
{
	autofree char *copy = xstrdup(text ?: "");

	for (char *rest = copy; rest && *rest;) {
		char *value = strsep(&rest, "&"), *key = strsep(&value, "=");

		if (!value || filter->metadata.count / 2 == MAX_METADATA_PAIRS)
			return explain(why, -EINVAL,
				       "metadata must be up to %d of KEY=VALUE, joined by &",
				       MAX_METADATA_PAIRS);
		add_word(filter, key);
		add_word(filter, value);
	}
	return 0;
}

static bool has_all(const json_t *metadata, const struct strlist *pairs)
{
	for (size_t i = 0; i < pairs->count; i += 2) {
		const char *value = json_string_value(json_object_get(metadata, pairs->items[i]));

		if (!value || !streq(value, pairs->items[i + 1]))
			return false;
	}
	return true;
}

static bool passes(const struct record *record, const void *context)
{
	const struct filter *filter = context;

	return (record->paused ? filter->paused : filter->running) &&
	       record->started_ms >= filter->started_ms &&
	       (!filter->template || streq(filter->template, record->template) ||
		streq(filter->template, record->snapshot)) &&
	       (has_all(record->metadata, &filter->metadata) ||
		has_all(record->metadata, &filter->decoded));
}

static json_t *describe(const void *record)
{
	return describe_summary(record);
}

static int list(struct request *request, bool with_paused, size_t default_limit)
{
	const char *template = http_query(request, "template");
	__attribute__((cleanup(filter_free))) struct filter filter = {
		.running = true,
		.paused = with_paused,
		.template = template && template[0] ? template : NULL,
	};
	autobuf struct buf why = { 0 };
	const int err = read_states(request, &filter, &why)
				?: read_start(http_query(request, "startedAfter"), &filter.started_ms, &why)
				?: read_metadata(http_query(request, "metadata"), &filter, &why);

	if (err < 0)
		return control_conclude(request, err, &why);

	autorecords struct record_list records = registry_select(passes, &filter);
	autofree struct page_item *items = xcalloc(records.count + 1, sizeof(*items));
	for (size_t i = 0; i < records.count; i++) {
		const struct record *record = &records.items[i];

		items[i] = (struct page_item){ record->started_ms, record->id, record };
	}
	return page_reply(request,
			  &(struct listing){ items, records.count, default_limit, describe });
}

static int list_running(struct request *request)
{
	return list(request, false, SIZE_MAX);
}

static int list_in_pages(struct request *request)
{
	return list(request, true, PAGE_LIMIT);
}

const struct http_route list_routes[] = {
	{ "GET", "/sandboxes", list_running, .access = ACCESS_KEY },
	{ "GET", "/v2/sandboxes", list_in_pages, .access = ACCESS_KEY },
	{ 0 },
};
