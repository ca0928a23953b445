/* The routes that change one sandbox's life. */
#include "tools/runsbx/message.h"
#include "tools/serve/control/fields.h"
#include "tools/serve/control/routes.h"

static int kill_sandbox(struct request *request)
{
	autosandbox struct sandbox *sandbox = control_find(request);
	autobuf struct buf why = { 0 };

	if (!sandbox)
		return -ENOENT;

	const int err = sandbox_kill(sandbox, http_id(request), &why);
	return err < 0 ? control_fail(request, err, &why) : http_reply_empty(request);
}

static int create(struct request *request)
{
	autosandbox struct sandbox *sandbox = NULL;
	autorecord struct record record = { .template = DEFAULT_TEMPLATE,
					    .timeout_ms = 300000,
					    .network = json_object(),
					    .metadata = json_object() };
	autobuf struct buf why = { 0 };
	autojson json_t *body = NULL;
	int err = http_read_json(request, &body);

	if (err < 0)
		return err;
	record_christen(&record, http_id(request));
	err = field_strings(body, "envVars", 65536, &record.env, &why);
	if (err == 0)
		err = sandbox_create(&record, NULL, NULL, &sandbox, &why);
	if (err < 0)
		return control_fail(request, err, &why);
	return http_reply_json(request, HTTP_CREATED, describe_access(&record));
}

const struct http_route lifecycle_routes[] = {
	{ "POST", "/v2/sandboxes", create, .access = ACCESS_KEY },
	{ "DELETE", "/sandboxes/*", kill_sandbox, .access = ACCESS_KEY },
	{ 0 },
};
