/*
 * audit policy: the flags of a trial run, with each grant cut down to what was used of it.
 *
 * Only what succeeded counts, so a guest cannot win a grant by asking for it.
 */
#include <ctype.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "fs/veil.h"
#include "net/secret.h"
#include "tools/audit/commands.h"
#include "tools/runsbx/hidden.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/mounts.h"
#include "tools/runsbx/paths.h"
#include "tools/runsbx/policy_file.h"
#include "tools/runsbx/project.h"

/* With more than this to show in one folder, the policy names the folder. */
#define MAX_SIBLINGS 8

/* Sets are JSON objects, for their order and their keys of any bytes. */
struct trial {
	json_t *flags;   /* "name=value", as the runs had them */
	json_t *mounts;  /* destination -> {source, used, changed} */
	json_t *paths;   /* of the image that were used */
	json_t *created; /* paths that the guests made */
	json_t *hosts;   /* names that were allowed to resolve -> whether a connection followed */
	json_t *destinations, *secrets;
	struct rule_set view; /* what --view project shows by itself */
	struct rule_set defaults;
	struct veil *credentials; /* made of those */
	bool wrote, has_own_root;
};

static void trial_free(struct trial *trial)
{
	json_t *const sets[] = { trial->flags, trial->mounts,       trial->paths,  trial->created,
				 trial->hosts, trial->destinations, trial->secrets };

	for (size_t i = 0; i < ARRAY_SIZE(sets); i++)
		json_decref(sets[i]);
	rules_free(&trial->view);
	veil_put(trial->credentials);
	rules_free(&trial->defaults);
}

static void set_add(json_t *set, const char *member)
{
	if (!json_object_get(set, member))
		json_object_set_new_nocheck(set, member, json_null());
}

/* The value for `path`, or else for the nearest folder above it that `set` has. */
static json_t *find_above(const json_t *set, const char *path)
{
	autofree char *folder = xstrdup(path);

	for (;;) {
		json_t *value = json_object_get(set, folder[0] ? folder : "/");
		char *slash = strrchr(folder, '/');

		if (value || !slash)
			return value;
		*slash = '\0';
	}
}

static bool has_below(json_t *set, const char *folder)
{
	const char *path;
	json_t *unused;

	json_object_foreach(set, path, unused)
	{
		if (!streq(path, folder) && path_is_within(path, folder))
			return true;
	}
	return false;
}

static void add_flags(struct trial *trial, const json_t *record, const char *key,
		      const char *prefix)
{
	for (size_t i = 0; i < json_array_size(json_object_get(record, key)); i++) {
		autofree char *item = field_exact_item(record, key, i);
		autofree char *flag = xasprintf("%s%s", prefix, skip_prefix(item, "--") ?: item);

		/* The last of a flag's values is the one that counts. */
		json_object_del(trial->flags, flag);
		set_add(trial->flags, flag);
		trial->has_own_root |= skip_prefix(flag, "rootfs=") && !streq(flag, "rootfs=/");
	}
}

static void see_start(struct trial *trial, const json_t *record)
{
	autofree char *folder = field_exact(record, "folder");
	autofree char *home = field_exact(record, "home");
	autofree char *search_path = field_exact(record, "search_path");
	autofree char *variable = xasprintf("PATH=%s", search_path);
	autofree char *import = field_exact(record, "import");
	autofree char *import_flag = xasprintf("import-tar=%s", import);

	add_flags(trial, record, "flags", "");
	add_flags(trial, record, "env_files", "env-file=");
	add_flags(trial, record, "env", "env=");
	if (import[0])
		set_add(trial->flags, import_flag);
	setenv("HOME", home, true);
	if (folder[0] == '/' && trial->view.count < CONTROL_MAX_RULES)
		project_add_rules(&trial->view, (const char *[]){ variable, NULL }, folder);
}

static void see_mount(struct trial *trial, const json_t *record)
{
	autofree char *path = field_exact(record, "path");
	autofree char *source = field_exact(record, "source");

	if (path[0] != '/' || source[0] != '/' || json_object_get(trial->mounts, path))
		return;
	json_object_set_new_nocheck(trial->mounts, path,
				    json_pack("{so}", "source", json_string_nocheck(source)));
}

static void note_use(struct trial *trial, const char *path, bool changed, bool created)
{
	json_t *mount = find_above(trial->mounts, path);

	if (path[0] != '/')
		return;
	if (mount) {
		json_object_set_new(mount, "used", json_true());
		if (changed)
			json_object_set_new(mount, "changed", json_true());
		return;
	}
	trial->wrote |= changed;
	if (find_above(trial->created, path))
		return;

	autofree char *above = path_join(path, "..");
	autofree char *folder = path_normalise(above);
	set_add(trial->paths, created ? folder : path);
	if (created)
		set_add(trial->created, path);
}

/* The symlinks on the way must be in view too. */
static void note_route(struct trial *trial, const json_t *record, const char *path)
{
	autofree char *name = field_exact(record, "name");
	autolist struct strlist spellings = { 0 };

	if (name[0] != '/' || !streq(path_spellings(name, &spellings), path))
		return;
	for (size_t i = 0; i < spellings.count; i++)
		note_use(trial, spellings.items[i], false, false);
}

static void see_file(struct trial *trial, const json_t *record)
{
	static const char *const also_run[] = { "interpreter", "loader" };
	autofree char *path = field_exact(record, "path");
	autofree char *to = field_exact(record, "to");
	const char *error = field_text(record, "error");
	const bool changed = is_file_change(record);

	/* mkdir -p relies on this answer. */
	if (*error && !streq(error, "EEXIST"))
		return;
	note_use(trial, path, changed, changed && is_creation(record));
	note_use(trial, to, changed, changed);
	note_route(trial, record, path);
	for (size_t i = 0; i < ARRAY_SIZE(also_run); i++) {
		autofree char *program = field_exact(record, also_run[i]);

		note_use(trial, program, false, false);
	}
}

static void see_connection(struct trial *trial, const json_t *record)
{
	const char *host = field_text(record, "host"), *address = field_text(record, "address");
	const uint64_t port = field_number(record, "port");
	autofree char *by_name = xasprintf("%s:%" PRIu64, host, port);
	autofree char *by_address =
		xasprintf(strchr(address, ':') ? "[%s]:%" PRIu64 : "%s:%" PRIu64, address, port);

	if (*host) {
		json_object_set_new(trial->hosts, host, json_true());
		set_add(trial->destinations, by_name);
	}
	if (!*host || field_flag(record, "by_address"))
		set_add(trial->destinations, by_address);
}

/* What another command made is not the host's either, whatever the host has under that name. */
static void see_unselected(struct trial *trial, const json_t *record)
{
	autofree char *made = field_exact(record, is_creation(record) ? "path" : "to");

	if (is_file_change(record) && made[0])
		set_add(trial->created, made);
}

static void see(const json_t *record, bool selected, void *context)
{
	struct trial *trial = context;
	const bool allowed = streq(field_text(record, "verdict"), "allow");

	if (!selected)
		see_unselected(trial, record);
	else if (is_event(record, "start"))
		see_start(trial, record);
	else if (is_event(record, "mount"))
		see_mount(trial, record);
	else if (is_event(record, "secret"))
		set_add(trial->secrets, field_text(record, "name"));
	else if (is_event(record, "lookup") && allowed)
		set_add(trial->hosts, field_text(record, "host"));
	else if (is_event(record, "connection") && allowed)
		see_connection(trial, record);
	else if (json_object_get(record, "pid") && json_object_get(record, "path"))
		see_file(trial, record);
}

static bool is_in_view(const struct trial *trial, const char *path)
{
	if (path_is_within(path, "/proc") || path_is_within(path, "/sys") ||
	    path_is_within(path, "/dev"))
		return true;
	for (size_t i = 0; i < trial->view.count; i++) {
		const struct rule *rule = &trial->view.items[i];

		if (path_is_within(rule->pattern, path))
			return true;
		if (rule->kind == RULE_INCLUDE &&
		    (rule->literal
			     ? path_is_within(path, rule->pattern)
			     : fnmatch(rule->pattern, path, FNM_PATHNAME | FNM_LEADING_DIR) == 0))
			return true;
	}
	return false;
}

/* Only the user's own --show may lift these rules. */
static bool is_hidden_by_default(const struct trial *trial, const char *path)
{
	autoveil struct veil *below = NULL;

	return veil_descend_path(trial->credentials, path, &below) < 0;
}

static bool needs_showing(const struct trial *trial, const char *path)
{
	autofree char *normal = path_normalise(path);
	struct stat st;

	return streq(path, normal) && !is_in_view(trial, path) && lstat(path, &st) == 0 &&
	       !has_below(trial->mounts, path);
}

static bool lifts_a_default(const struct trial *trial, const char *path)
{
	autolist struct strlist spellings = { 0 };

	path_spellings(path, &spellings);
	for (size_t i = 0; i < spellings.count; i++) {
		if (is_hidden_by_default(trial, spellings.items[i]))
			return true;
	}
	return false;
}

static char *folder_of(const char *path)
{
	return xasprintf("%.*s", (int)MAX(strrchr(path, '/') - path, 1), path);
}

/* Replaces many paths in one folder by that folder, unless the view has part of it already. */
static bool merge_siblings(const struct trial *trial, json_t *shown)
{
	json_auto_t *counts = json_object();
	const char *path;
	json_t *value;
	bool merged = false;

	json_object_foreach(shown, path, value)
	{
		autofree char *folder = folder_of(path);
		const json_int_t count = json_integer_value(json_object_get(counts, folder));

		if (!find_above(shown, folder))
			json_object_set_new_nocheck(counts, folder, json_integer(count + 1));
	}
	json_object_foreach(counts, path, value)
	{
		if (json_integer_value(value) > MAX_SIBLINGS && !is_in_view(trial, path)) {
			set_add(shown, path);
			merged = true;
		}
	}
	return merged;
}

/* A folder above something that is shown can be passed through, and needs no more. */
static json_t *paths_to_show(const struct trial *trial)
{
	json_auto_t *passed = json_object();
	json_t *shown = json_object(), *value;
	const char *path;

	json_object_foreach(trial->paths, path, value)
	{
		autofree char *folder = xstrdup(path);

		for (char *slash; (slash = strrchr(folder, '/')); set_add(passed, folder))
			*slash = '\0';
	}
	json_object_foreach(trial->paths, path, value)
	{
		if (!json_object_get(passed, path) && needs_showing(trial, path) &&
		    !lifts_a_default(trial, path))
			set_add(shown, path);
	}
	while (merge_siblings(trial, shown))
		continue;
	return shown;
}

static void put_view(const struct trial *trial, struct buf *out)
{
	json_auto_t *shown = paths_to_show(trial);
	const char *path;
	json_t *unused;

	policy_append(out, "view", "project");
	json_object_foreach(shown, path, unused)
	{
		autofree char *folder = folder_of(path);

		if (!find_above(shown, folder))
			policy_append(out, "show", path);
	}
}

static void put_mounts(const struct trial *trial, struct buf *out)
{
	const char *path;
	json_t *mount;

	json_object_foreach(trial->mounts, path, mount)
	{
		const char *source = field_text(mount, "source");
		const bool changed = field_flag(mount, "changed");
		autobuf struct buf spec = { 0 };

		if (!field_flag(mount, "used"))
			continue;
		if (changed && streq(source, path)) {
			policy_append(out, "share", path);
			continue;
		}
		buf_printf(&spec, "type=bind");
		mounts_append_field(&spec, "source", source);
		mounts_append_field(&spec, "destination", path);
		buf_printf(&spec, "%s", changed ? "" : ",readonly");
		policy_append(out, "mount", spec.data);
	}
}

static void put_network(const struct trial *trial, struct buf *out)
{
	const char *name;
	json_t *connected;

	json_object_foreach(trial->destinations, name, connected)
		policy_append(out, "allow-net", name);
	/* Resolvers also try names that do not exist, with each search domain. */
	json_object_foreach(trial->hosts, name, connected)
	{
		if (name[0] && !json_is_true(connected)) {
			buf_printf(out, "# Only looked up: ");
			policy_append(out, "allow-net", name);
		}
	}
}

/* For the view, the policy has lines of its own. */
static bool was_shown_for_something(const struct trial *trial, const char *typed)
{
	autobuf struct buf ignored = { 0 };
	autofree char *absolute = NULL;

	if (path_make_absolute(typed, "", &absolute, &ignored) < 0)
		return true;

	autofree char *path = path_resolve(absolute);
	return (trial->has_own_root || lifts_a_default(trial, absolute)) &&
	       (json_object_get(trial->paths, path) || has_below(trial->paths, path));
}

static void put_secret(const struct trial *trial, const char *name, const char *value,
		       struct buf *out)
{
	autospec struct secret_spec spec = { 0 };
	const int err =
		streq(name, "secret") ? secret_parse(value, &spec) : identity_parse(value, &spec);

	if (err < 0)
		return;
	if (spec.source == SOURCE_COMMAND)
		buf_printf(out, "# Only the command line can give this: ");
	else if (!json_object_get(trial->secrets, spec.name))
		buf_printf(out, "# Never sent: ");
	policy_append(out, name, value);
}

static bool has_identity(const struct trial *trial)
{
	const char *name;
	json_t *unused;

	json_object_foreach(trial->secrets, name, unused)
	{
		if (skip_prefix(name, "spiffe://"))
			return true;
	}
	return false;
}

static bool is_listed(const char *name, const char *names)
{
	autofree char *word = xasprintf(" %s ", name);

	return strstr(names, word);
}

static void put_flag(const struct trial *trial, const char *flag, struct buf *out)
{
	/* These restrict, or say what the sandbox is like, and grant nothing that could go unused.
	 */
	static const char kept[] = " workdir user rootfs hide deny-net add-host dns ca-file env "
				   "env-file drop-env import-tar secret-refresh timeout "
				   "idle-timeout cpu-time cpus memory disk pids max-output cgroup "
				   "platform no-fast-path ";
	autofree char *name = xasprintf("%.*s", (int)strcspn(flag, "="), flag);
	const char *value = flag + strlen(name) + (flag[strlen(name)] == '=');

	if (!value[0])
		return;
	if (streq(name, "secret") || streq(name, "identity"))
		put_secret(trial, name, value, out);
	else if (is_listed(name, kept) || (streq(name, "identity-key") && has_identity(trial)) ||
		 (streq(name, "show") && was_shown_for_something(trial, value)))
		policy_append(out, name, value);
}

int derive_policy(struct reading *reading, struct buf *out, struct buf *why)
{
	__attribute__((cleanup(trial_free))) struct trial trial = {
		json_object(),
		json_object(),
		json_object(),
		json_object(),
		json_object(),
		json_object(),
		.secrets = json_object(),
	};
	const int err = reading_run(reading, see, &trial, why);
	const char *flag;
	json_t *unused;

	if (err < 0)
		return err;
	if (reading->fault.length > 0 && !reading->only_unended)
		return explain(why, -EBADMSG, "%s is not intact (%s); record a new trial run",
			       reading->name, reading->fault.data);
	hidden_add_defaults(&trial.defaults, true);
	trial.credentials = veil_compile(trial.defaults.items, trial.defaults.count, false);
	buf_printf(out, "# What a trial run used. Read it before you trust it.\n");
	if (reading->only_unended)
		buf_printf(out, "# That run had not ended.\n");
	buf_printf(out, "version = %d\n", POLICY_VERSION);
	json_object_foreach(trial.flags, flag, unused) put_flag(&trial, flag, out);
	if (!trial.has_own_root)
		put_view(&trial, out);
	if (!trial.wrote)
		policy_append(out, "read-only", NULL);
	put_mounts(&trial, out);
	put_network(&trial, out);
	return EXIT_SUCCESS;
}
