/* The routes of snapshots, which the API counts among the templates. */
#include "tools/serve/control/page.h"
#include "tools/serve/control/routes.h"
#include "tools/serve/fields.h"
#include "tools/serve/snapshots.h"

static json_t *describe(const void *data)
{
	const struct saved *saved = data;

	return json_pack("{ss s[s*]}", "snapshotID", saved->id, "names",
			 saved->name[0] ? saved->name : NULL);
}

static int take(struct request *request, struct sandbox *sandbox, const json_t *body,
		struct buf *why)
{
	const char *name = "";
	struct saved saved;
	int err =
		field_string(body, "name", &name, why) ?: sandbox_acquire(sandbox, NEED_FILES, why);

	if (err < 0)
		return err;
	err = snapshots_take(sandbox, name, &saved, why);
	sandbox_release(sandbox, NEED_FILES);
	return err ?: http_reply_json(request, HTTP_CREATED, describe(&saved));
}

static int serve_take(struct request *request)
{
	return control_serve(request, take);
}

static int serve_list(struct request *request)
{
	const char *sandbox = http_query(request, "sandboxID"), *name = http_query(request, "name");
	size_t total, count = 0;
	autofree struct saved *all = snapshots_list(&total);
	autofree struct page_item *items = xcalloc(total + 1, sizeof(*items));

	for (const struct saved *saved = all; saved < all + total; saved++) {
		if ((!sandbox || streq(sandbox, saved->sandbox)) &&
		    (!name || streq(name, saved->name) || streq(name, saved->id)))
			items[count++] = (struct page_item){ saved->created_ms, saved->id, saved };
	}
	return page_reply(request, &(struct listing){ items, count, PAGE_LIMIT, describe });
}

static int serve_remove(struct request *request)
{
	const char *reference = route_parameter(request);

	if (template_find(reference))
		return http_fail(request, HTTP_FORBIDDEN,
				 "template '%s' is the operator's; only a snapshot can be deleted",
				 reference);
	if (!snapshots_remove(reference))
		return http_fail(request, HTTP_NOT_FOUND, "snapshot '%.200s' not found", reference);
	return http_reply_empty(request);
}

const struct http_route snapshot_routes[] = {
	{ "POST", "/sandboxes/*/snapshots", serve_take, .access = ACCESS_KEY },
	{ "GET", "/snapshots", serve_list, .access = ACCESS_KEY },
	{ "DELETE", "/templates/*", serve_remove, .access = ACCESS_KEY },
	{ 0 },
};
