/*
 * audit policy: the flags of a trial run, with each grant cut down to what was used of it.
 *
 * Only what succeeded counts, so a guest cannot win a grant by asking for it.
 */
#include <inttypes.h>

#include "net/secret.h"
#include "tools/audit/commands.h"
#include "tools/audit/trial.h"
#include "tools/runsbx/hidden.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/mounts.h"
#include "tools/runsbx/paths.h"
#include "tools/runsbx/policy_file.h"
#include "tools/runsbx/project.h"

static void trial_free(struct trial *trial)
{
	json_t *const sets[] = { trial->flags,   trial->mounts, trial->paths,
				 trial->created, trial->hosts,  trial->destinations,
				 trial->secrets, trial->links,  trial->granted };

	for (size_t i = 0; i < ARRAY_SIZE(sets); i++)
		json_decref(sets[i]);
	rules_free(&trial->view);
	veil_put(trial->credentials);
	rules_free(&trial->defaults);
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
		if (skip_prefix(flag, "show="))
			view_note_grant(trial, skip_prefix(flag, "show="));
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

	setenv("HOME", home, true);
	trial->saw_host |= !streq(field_text(record, "view"), "project");
	trial->could_write |= !field_flag(record, "read_only");
	add_flags(trial, record, "flags", "");
	add_flags(trial, record, "env_files", "env-file=");
	add_flags(trial, record, "env", "env=");
	if (import[0])
		set_add(trial->flags, import_flag);
	if (folder[0] == '/' && trial->view.count < CONTROL_MAX_RULES)
		project_add_rules(&trial->view, (const char *[]){ variable, NULL }, folder);
}

static void see_mount(struct trial *trial, const json_t *record)
{
	autofree char *path = field_exact(record, "path");
	autofree char *source = field_exact(record, "source");

	if (path[0] != '/' || source[0] != '/')
		return;
	if (!json_object_get(trial->mounts, path))
		json_object_set_new_nocheck(
			trial->mounts, path,
			json_pack("{so}", "source", json_string_nocheck(source)));

	json_t *mount = json_object_get(trial->mounts, path);
	if (!field_flag(record, "read_only") && streq(field_text(mount, "source"), source))
		json_object_set_new(mount, "writable", json_true());
}

static void note_use(struct trial *trial, const char *path, bool changed, bool created)
{
	json_t *mount = find_above(trial->mounts, path);

	if (path[0] != '/')
		return;
	if (mount) {
		json_object_set_new(mount, "used", json_true());
		/* A guest can move a mount aside, and write under its name in the overlay. */
		if (changed && field_flag(mount, "writable"))
			json_object_set_new(mount, "changed", json_true());
		else
			trial->wrote |= changed;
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
	if (is_event(record, "open") && streq(field_text(record, "type"), "folder") &&
	    streq(field_text(record, "access"), "read") && json_object_get(trial->paths, path))
		json_object_set_new_nocheck(trial->paths, path, json_true());
	for (size_t i = 0; i < ARRAY_SIZE(also_run); i++) {
		autofree char *program = field_exact(record, also_run[i]);

		note_use(trial, program, false, false);
	}
}

static void see_follow(struct trial *trial, const json_t *record)
{
	autofree char *path = field_exact(record, "path");

	if (path[0] == '/' && !find_above(trial->created, path) && !find_above(trial->mounts, path))
		set_add(trial->links, path);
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
	else if (is_event(record, "follow"))
		see_follow(trial, record);
	else if (is_event(record, "secret"))
		set_add(trial->secrets, field_text(record, "name"));
	else if (is_event(record, "lookup") && allowed)
		set_add(trial->hosts, field_text(record, "host"));
	else if (is_event(record, "connection") && allowed)
		see_connection(trial, record);
	else if (json_object_get(record, "pid") && json_object_get(record, "path"))
		see_file(trial, record);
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
				   "platform no-fast-path narrow-net ";
	autofree char *name = xasprintf("%.*s", (int)strcspn(flag, "="), flag);
	const char *value = flag + strlen(name) + (flag[strlen(name)] == '=');

	if (!value[0])
		return;
	if (streq(name, "secret") || streq(name, "identity"))
		put_secret(trial, name, value, out);
	else if (is_listed(name, kept) || (streq(name, "identity-key") && has_identity(trial)) ||
		 (streq(name, "show") && view_keeps_grant(trial, value)))
		policy_append(out, name, value);
}

int derive_policy(struct reading *reading, struct buf *out, struct buf *why)
{
	__attribute__((cleanup(trial_free))) struct trial trial = {
		.flags = json_object(),
		.mounts = json_object(),
		.paths = json_object(),
		.created = json_object(),
		.hosts = json_object(),
		.destinations = json_object(),
		.secrets = json_object(),
		.links = json_object(),
		.granted = json_object(),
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
		view_put(&trial, out);
	if (!trial.wrote || !trial.could_write)
		policy_append(out, "read-only", NULL);
	put_mounts(&trial, out);
	put_network(&trial, out);
	return EXIT_SUCCESS;
}
