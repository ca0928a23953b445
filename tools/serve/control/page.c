#include "tools/serve/control/page.h"

#include <inttypes.h>

#define MAX_LIMIT 1000

static int compare(const void *left, const void *right, void *ascending)
{
	const struct page_item *a = left, *b = right;
	const int order =
		(a->time_ms > b->time_ms) - (a->time_ms < b->time_ms) ?: strcmp(a->id, b->id);

	return *(const bool *)ascending ? order : -order;
}

/* TIME.ID */
static bool parse_token(const char *token, struct page_item *last)
{
	char *end;

	last->time_ms = strtoll(token, &end, 10);
	last->id = end + (*end == '.');
	return end > token && *end == '.' && state_is_id(last->id);
}

int page_reply(struct request *request, const struct listing *listing)
{
	const char *given_limit = http_query(request, "limit");
	const char *order = http_query(request, "order") ?: "desc";
	const char *token = http_query(request, "nextToken") ?: "";
	const int limit = given_limit ? parse_index(given_limit) : 0;
	bool ascending = streq(order, "asc");
	struct page_item *items = listing->items, last = { 0 };
	size_t next = 0;

	if (given_limit && (limit < 1 || limit > MAX_LIMIT))
		return http_fail(request, HTTP_BAD_REQUEST, "limit must be from 1 to %d",
				 MAX_LIMIT);
	if (!ascending && !streq(order, "desc"))
		return http_fail(request, HTTP_BAD_REQUEST, "order must be asc or desc");
	if (token[0] && !parse_token(token, &last))
		return http_fail(request, HTTP_BAD_REQUEST,
				 "nextToken must come from X-Next-Token");
	qsort_r(items, listing->count, sizeof(*items), compare, &ascending);
	while (token[0] && next < listing->count && compare(&items[next], &last, &ascending) <= 0)
		next++;

	const size_t end =
		next + MIN(listing->count - next, (size_t)limit ?: listing->default_limit);
	json_t *page = json_array();
	while (next < end)
		json_array_append_new(page, listing->describe(items[next++].data));
	if (end < listing->count) {
		autofree char *following =
			xasprintf("%" PRId64 ".%s", items[end - 1].time_ms, items[end - 1].id);

		http_add_header(request, "X-Next-Token", following);
	}
	return http_reply_json(request, HTTP_OK, page);
}
