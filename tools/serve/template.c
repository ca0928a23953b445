#include "tools/serve/template.h"

#include <sched.h>

#include "net/secret.h"
#include "tools/agent/exec.h"
#include "tools/runsbx/flags.h"
#include "tools/runsbx/handover.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/paths.h"
#include "tools/runsbx/plan.h"
#include "tools/serve/ca_key.h"
#include "tools/serve/launch.h"
#include "tools/serve/log.h"

#define DEFAULT_LIFETIME "24h"
#define INTERPRETER_TEMPLATE "code-interpreter-v1"

static struct template *templates;
static size_t template_count;

static struct template *find_exactly(const char *name)
{
	for (size_t i = 0; i < template_count; i++) {
		if (streq(templates[i].name, name))
			return &templates[i];
	}
	return NULL;
}

const struct template *template_find(const char *name)
{
	const struct template *template = find_exactly(name);

	return !template && streq(name, INTERPRETER_TEMPLATE) ? find_exactly(DEFAULT_TEMPLATE)
							      : template;
}

bool template_has_secret(const struct template *template, const char *name)
{
	const struct strlist *secrets = &template->options.secret.secrets;

	for (size_t i = 0; i < secrets->count; i++) {
		autospec struct secret_spec spec = { 0 };

		if (secret_parse(secrets->items[i], &spec) == 0 && streq(spec.name, name))
			return true;
	}
	return false;
}

/* Takes over `value`. */
static int apply(struct template *template, const char *name, char *value, struct buf *why)
{
	strlist_add(&template->options.policy_values, value);
	return flag_apply(&template->options, flag_named(name), value, why);
}

/* `spec` is [POLICY][,IMAGE]. */
static int build(struct template *template, const struct options *given, const char *spec,
		 struct buf *why)
{
	const int policy_length = (int)strcspn(spec, ",");
	int err = 0;

	for (size_t i = 0; i < given->spelled.count && err == 0; i++) {
		const char *value;
		const struct flag *flag = spelled_flag(given->spelled.items[i], &value);

		if (!flag->verb_only)
			err = flag_apply(&template->options, flag, value, why);
	}
	if (err == 0 && policy_length > 0)
		err = apply(template, "policy", xasprintf("%.*s", policy_length, spec), why);
	if (err == 0 && spec[policy_length])
		err = apply(template, "rootfs", xstrdup(spec + policy_length + 1), why);
	if (err == 0 && !template->options.timeout_ns)
		err = apply(template, "timeout", xstrdup(DEFAULT_LIFETIME), why);
	return err;
}

static bool suits_many(const struct flag *flag)
{
	return !flag->once || streq(flag->name, "env") || streq(flag->name, "env-file") ||
	       streq(flag->name, "import-tar");
}

static int check_flags(const struct template *template, struct buf *why)
{
	const struct strlist *spelled = &template->options.spelled;

	for (size_t i = 0; i < spelled->count; i++) {
		const char *value;
		const struct flag *flag = spelled_flag(spelled->items[i], &value);

		if (!suits_many(flag))
			return explain(why, -EINVAL,
				       "--%s is for one run, and serve starts many; leave it out",
				       flag->name);
		if (streq(flag->name, "narrow-net"))
			return explain(
				why, -EINVAL,
				"requests replace --narrow-net, so it would bind nobody; use "
				"--allow-net and --deny-net");
		if (value[0] == '/' && path_names_descriptor(value))
			return explain(
				why, -EINVAL,
				"each sandbox opens --%s anew, so it cannot be %s; name a file",
				flag->name, value);
	}
	return 0;
}

static void note_limits(struct template *template)
{
	const struct limits *given = &template->options.config.limits;
	cpu_set_t usable;
	const uint32_t cpus = sched_getaffinity(0, sizeof(usable), &usable) == 0
				      ? (uint32_t)CPU_COUNT(&usable)
				      : 1;

	template->lifetime_ms = template->options.timeout_ns / NS_PER_MS;
	template->cpus = given->cpus ? MIN(given->cpus, cpus) : cpus;
	template->memory_bytes = plan_memory_limit(given);
	template->disk_bytes = plan_disk_limit(given);
}

static int add(const struct options *given, const char *text, struct buf *why)
{
	const int length = (int)strcspn(text, "=");
	autofree char *name = xasprintf("%.*s", length, text);

	if (find_exactly(name))
		return explain(why, -EEXIST, "there are two templates named %s; rename one", name);

	struct template *template = &templates[template_count++];
	template->name = take_ptr(&name);

	const int err = build(template, given, text + length + 1, why);
	note_limits(template);
	return err < 0 ? err : check_flags(template, why);
}

static char *literal_glob(const char *path)
{
	autobuf struct buf glob = { 0 };

	for (buf_extend(&glob, 0); *path; path++)
		buf_printf(&glob, strchr("*?[\\", *path) ? "\\%c" : "%c", *path);
	return take_ptr(&glob.data);
}

static void note_private(struct strlist *globs, const char *typed)
{
	autobuf struct buf ignored = { 0 };
	autofree char *path = NULL;

	if (!typed || path_names_descriptor(typed) ||
	    path_make_absolute(typed, "", &path, &ignored) < 0)
		return;

	autofree char *real = path_resolve(path);
	strlist_add(globs, literal_glob(path));
	strlist_add(globs, literal_glob(real));

	/* Kubernetes keeps each version of a mounted secret in a new folder named ..TIME. */
	const char *version = strstr(real, "/..");
	if (version) {
		autofree char *prefix = xasprintf("%.*s/..", (int)(version - real), real);
		autofree char *glob = literal_glob(prefix);

		strlist_add(globs, xasprintf("%s?*", glob));
	}
}

/* A sandbox hides its own secrets and its own log, but knows nothing of another template's. */
static void note_private_files(struct strlist *globs, const struct options *options)
{
	const struct strlist *secrets = &options->secret.secrets;

	note_private(globs, options->audit.file);
	note_private(globs, options->audit.key_file);
	note_private(globs, options->secret.identity_key);
	note_private(globs, options->secret.ca_key);
	for (size_t i = 0; i < secrets->count; i++) {
		autospec struct secret_spec spec = { 0 };

		if (secret_parse(secrets->items[i], &spec) == 0 && spec.source == SOURCE_FILE)
			note_private(globs, spec.argument);
	}
}

/* Once, since the server can no longer tell where it is installed after an upgrade. */
static int add_agent_flags(struct template *template, struct buf *why)
{
	autolist struct strlist words = { 0 };
	int err = agent_add_flags(&words, why);

	for (size_t i = 0; i < words.count && err == 0; i++) {
		const char *value;
		const struct flag *flag = spelled_flag(words.items[i], &value);

		err = apply(template, flag->name, xstrdup(value), why);
	}
	return err;
}

static int add_ca_key(struct template *template, struct buf *why)
{
	const struct secret_options *given = &template->options.secret;
	char *path = NULL;

	if (given->ca_key || (!given->secrets.count && !given->identities.count))
		return 0;
	return ca_key_provide(&path, why) ?: apply(template, "ca-key", path, why);
}

/* Cells and calls on files have root's rights in the sandbox, which are then the host's too. */
static void warn_of_root(const struct template *template)
{
	if (geteuid() == 0 && !template->options.user && !template->options.rootfs)
		log_event("template %s lets guests read the host's files as root; serve as another "
			  "user, or give --user or --rootfs",
			  template->name);
}

static int finish(struct template *template, const struct options *given, struct buf *why)
{
	autolist struct strlist globs = { 0 };
	autobuf struct buf cause = { 0 };
	int err = 0;

	note_private(&globs, given->serve.key_file);
	note_private(&globs, given->serve.tls_key);
	note_private(&globs, given->key_file);
	for (size_t i = 0; i < template_count; i++) {
		if (&templates[i] != template)
			note_private_files(&globs, &templates[i].options);
	}
	for (size_t i = 0; i < globs.count && err == 0; i++)
		err = apply(template, "hide", xstrdup(globs.items[i]), &cause);
	if (err == 0)
		err = add_ca_key(template, &cause) ?: add_agent_flags(template, &cause) ?: launch_trial(template, &cause);
	if (err < 0)
		return explain(why, err, "template %s: %s", template->name, cause.data);
	warn_of_root(template);
	return 0;
}

int templates_load(const struct options *given, struct buf *why)
{
	const struct strlist *specs = &given->serve.templates;
	int err = 0;

	templates = xcalloc(specs->count + 1, sizeof(*templates));
	for (size_t i = 0; i < specs->count && err == 0; i++)
		err = add(given, specs->items[i], why);
	if (err == 0 && !find_exactly(DEFAULT_TEMPLATE))
		err = add(given, DEFAULT_TEMPLATE "=", why);
	for (size_t i = 0; i < template_count && err == 0; i++)
		err = finish(&templates[i], given, why);
	return err;
}
