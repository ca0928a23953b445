/* The routes that make sandboxes: of a template, of a snapshot, or of another sandbox. */
#include <ctype.h>

#include "tools/runsbx/message.h"
#include "tools/serve/control/routes.h"
#include "tools/serve/fields.h"
#include "tools/serve/network.h"
#include "tools/serve/snapshots.h"

#define MAX_METADATA_BYTES (64u << 10)
#define MAX_ENV_BYTES (128u << 10)
#define MAX_FORKS 20

/* Sets the template, and for a snapshot also yields its variables and its files. */
static int choose_origin(const json_t *body, struct record *record, char **archive, struct buf *why)
{
	const char *name = DEFAULT_TEMPLATE;
	struct saved saved;
	const int err = field_string(body, "templateID", &name, why);

	if (err < 0)
		return err;
	if (!template_find(name) && snapshots_find(name, &saved, &record->env, archive)) {
		memcpy(record->snapshot, saved.id, sizeof(record->snapshot));
		name = saved.template;
	}

	const struct template *template = template_find(name);
	if (!template)
		return explain(
			why, -ENOENT,
			"template '%.200s' not found; name one that serve has by --template, or "
			"a snapshot",
			name);
	format_into(record->template, sizeof(record->template), "%s", name);
	record_take_user(record);
	record->lifetime_ms = template->lifetime_ms;
	record->audited = template->options.audit.file != NULL;
	return 0;
}

static bool is_variable_name(const char *name)
{
	const char *end = name;

	while (isalnum((unsigned char)*end) || (*end && strchr(end == name ? "_" : "_.-", *end)))
		end++;
	return end > name && !*end;
}

static int take_variables(const json_t *body, struct record *record, struct buf *why)
{
	autojson json_t *given = NULL;
	const int err = field_strings(body, "envVars", MAX_ENV_BYTES, &given, why);

	if (err < 0)
		return err;
	for (void *at = json_object_iter(given); at; at = json_object_iter_next(given, at)) {
		const char *name = json_object_iter_key(at);

		if (!is_variable_name(name))
			return explain(why, -EINVAL, "'%.100s' in envVars is not a variable's name",
				       name);
		if (template_has_secret(record_template(record), name))
			return explain(why, -EPERM,
				       "%s in envVars is a secret of the template's; leave it out",
				       name);
	}

	autojson json_t *inherited = take_ptr(&record->env);
	record->env = inherited ? json_deep_copy(inherited) : json_object();
	json_object_update(record->env, given);
	if (strings_size(record->env) > MAX_ENV_BYTES)
		return explain(why, -E2BIG,
			       "with the snapshot's, envVars is over the limit of %u bytes",
			       MAX_ENV_BYTES);
	return 0;
}

static int take_lifecycle(const json_t *body, struct record *record, struct buf *why)
{
	json_t *auto_resume = NULL;

	return control_timeout(body, record->lifetime_ms, &record->timeout_ms, why)
		       ?: field_bool(body, "autoPause", &record->auto_pause, why)
		       ?: control_keep_memory(body, "autoPauseMemory", why)
		       ?: field_object(body, "autoResume", &auto_resume, why)
		       ?: field_bool(auto_resume, "enabled", &record->auto_resume, why);
}

static int refuse_unsupported(const json_t *body, struct buf *why)
{
	return field_unsupported(body, "volumeMounts", "give the template a --mount", why)
		       ?: field_unsupported(body, "iam", "give the template an --identity", why)
		       ?: field_unsupported(body, "mcp", "see runsbx mcp", why);
}

static int create(struct request *request, const json_t *body, struct buf *why)
{
	autosandbox struct sandbox *sandbox = NULL;
	autorecord struct record record = { 0 };
	autofree char *archive = NULL;
	struct origin origin = { 0 };
	json_t *rules = NULL;

	record_christen(&record, http_id(request));

	int err =
		refuse_unsupported(body, why)
			?: choose_origin(body, &record, &archive, why)
			?: take_variables(body, &record, why)
			?: take_lifecycle(body, &record, why)
			?: field_strings(body, "metadata", MAX_METADATA_BYTES, &record.metadata, why)
			?: field_object(body, "network", &rules, why)
			?: network_parse(body, rules, &record.network, why);
	origin.archive = archive;
	if (err == 0)
		err = sandbox_create(&record, &origin, &sandbox, why);
	if (err < 0)
		return err;

	json_t *reply = describe_access(&record);
	if (archive)
		json_object_set_new(reply, "memory", json_boolean(origin.got_memory));
	return http_reply_json(request, HTTP_CREATED, reply);
}

/* The fork has the rules that its parent had at some moment, and so is told those of its record. */
static int settle_network(struct sandbox *child, const struct sandbox *parent,
			  const struct record *record, struct buf *why)
{
	autorecord struct record now = sandbox_record(parent);

	return now.network == record->network ? 0
					      : sandbox_set_network(child, record->network, why);
}

static json_t *fork_once(struct request *request, const struct sandbox *parent, int64_t timeout_ms)
{
	autosandbox struct sandbox *child = NULL;
	autorecord struct record record = sandbox_record(parent);
	autobuf struct buf why = { 0 };
	struct origin origin = { .parent = parent };

	record_christen(&record, http_id(request));
	record.timeout_ms = timeout_ms;

	const int err = sandbox_create(&record, &origin, &child, &why)
				?: settle_network(child, parent, &record, &why);
	if (err < 0)
		return json_pack("{so}", "error", describe_failure(request, err, &why));
	return json_pack("{so sb}", "sandbox", describe_access(&record), "memory",
			 origin.got_memory);
}

static int fork_sandbox(struct request *request, struct sandbox *parent, const json_t *body,
			struct buf *why)
{
	int64_t count = 1, timeout_ms = 0;
	const int err = field_integer(body, "count", 1, MAX_FORKS, &count, why)
				?: control_timeout(body, parent->record.lifetime_ms, &timeout_ms, why)
				?: sandbox_acquire(parent, NEED_FILES, why);

	if (err < 0)
		return err;

	json_t *results = json_array();
	while (count-- > 0)
		json_array_append_new(results, fork_once(request, parent, timeout_ms));
	sandbox_release(parent, NEED_FILES);
	return http_reply_json(request, HTTP_CREATED, results);
}

static int serve_create(struct request *request)
{
	autobuf struct buf why = { 0 };
	autojson json_t *body = NULL;
	const int err = http_read_json(request, &body) ?: create(request, body, &why);

	return control_conclude(request, err, &why);
}

static int serve_fork(struct request *request)
{
	return control_serve(request, fork_sandbox);
}

const struct http_route create_routes[] = {
	{ "POST", "/sandboxes", serve_create, .access = ACCESS_KEY },
	{ "POST", "/v2/sandboxes", serve_create, .access = ACCESS_KEY },
	{ "POST", "/sandboxes/*/fork", serve_fork, .access = ACCESS_KEY },
	{ 0 },
};
