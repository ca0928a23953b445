#include "tools/runsbx/secrets.h"

#include <sys/random.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "net/secret.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/paths.h"
#include "tools/runsbx/run.h"
#include "tools/runsbx/textfile.h"

#define DEFAULT_REFRESH_NS (300 * NS_PER_SEC)

/* A shorter value turns up inside other words by chance. */
#define MIN_DISTINCT_LENGTH 8

#define PEM_BEGIN "-----BEGIN CERTIFICATE-----"
#define PEM_END "-----END CERTIFICATE-----"

static const struct {
	const char *name, *file;
} trust_variables[] = {
	{ "SSL_CERT_FILE", TRUST_BUNDLE },
	{ "CURL_CA_BUNDLE", TRUST_BUNDLE },
	{ "GIT_SSL_CAINFO", TRUST_BUNDLE },
	{ "REQUESTS_CA_BUNDLE", TRUST_BUNDLE },
	{ "AWS_CA_BUNDLE", TRUST_BUNDLE },
	{ "CARGO_HTTP_CAINFO", TRUST_BUNDLE },
	/* These two outrank a system's own configuration, which outranks the others. */
	{ "NPM_CONFIG_CAFILE", TRUST_BUNDLE },
	{ "PIP_CERT", TRUST_BUNDLE },
	{ "NODE_EXTRA_CA_CERTS", TRUST_ADDED },
	{ "DENO_CERT", TRUST_ADDED },
};

static char *random_hex(void)
{
	unsigned long long bits[2];

	if (getrandom(bits, sizeof(bits), 0) != sizeof(bits))
		fatal("cannot get random bytes: %m; allow getrandom()");
	return xasprintf("%016llx%016llx", bits[0], bits[1]);
}

static const char *find_placeholder(const struct environment *environment, const char *name)
{
	for (size_t i = 0; i < environment->placeholders.count; i++) {
		const char *rest = skip_prefix(environment->placeholders.items[i], name);

		if (rest && *rest == '=')
			return rest + 1;
	}
	return NULL;
}

int secrets_hide_file(struct rule_set *rules, const char *flag, const char *typed, struct buf *why)
{
	autofree char *path = NULL;
	struct stat st;
	int err = path_make_absolute(typed, flag, &path, why);

	/* A pipe, as from <(...), has no path in the sandbox. */
	if (err < 0 || (stat(path, &st) == 0 && !S_ISREG(st.st_mode)))
		return err;

	autofree char *real = path_resolve(path);
	rules_add_below(rules, RULE_HIDE, real, "", rules_reason(rules, flag, typed));
	return 0;
}

/* The digits of the last placeholder in `variables` that follows `start`, or else `digits`. */
static const char *find_digits(const struct strlist *variables, const char *start,
			       const char *digits)
{
	for (size_t i = 0; variables && i < variables->count; i++) {
		const char *given = skip_prefix(variables->items[i], start);

		if (given && strlen(given) == strlen(digits) &&
		    !given[strspn(given, "0123456789abcdef")])
			digits = given;
	}
	return digits;
}

/*
 * A fork is given its parent's by --env, so that one which a guest has saved in a file still works.
 * Restored processes have theirs in memory.
 */
static char *choose_placeholder(const struct plan *plan, const char *name,
				const struct strlist *env)
{
	autofree char *start = xasprintf("%s=" PLACEHOLDER_PREFIX, name);
	autofree char *fresh = random_hex();

	return xasprintf(
		"%s%s", start,
		find_digits(plan->old_placeholders, start, find_digits(env, start, fresh)));
}

static int plan_secret(struct plan *plan, const char *text, const struct strlist *env,
		       struct buf *why)
{
	struct environment *environment = &plan->environment;
	autospec struct secret_spec spec;

	(void)secret_parse(text, &spec);
	if (find_placeholder(environment, spec.name))
		return explain(
			why, -EINVAL,
			"--secret %s is given twice; list all its hosts at once, with commas",
			spec.name);
	strlist_add(&environment->placeholders, choose_placeholder(plan, spec.name, env));
	return spec.source == SOURCE_FILE
		       ? secrets_hide_file(&plan->rules, "--secret", spec.argument, why)
		       : 0;
}

int secrets_plan(struct plan *plan, const struct options *all, struct buf *why)
{
	const struct secret_options *options = &all->secret;
	int err = 0;

	if (options->identities.count && !options->identity_key)
		return explain(why, -EINVAL,
			       "--identity needs a key to sign with; name it with --identity-key");
	if (options->identity_key && !options->identities.count)
		return explain(why, -EINVAL,
			       "--identity-key has nothing to sign; add --identity SPIFFE-ID@HOST");
	if (options->ca_key && !options->secrets.count && !options->identities.count)
		return explain(why, -EINVAL,
			       "--ca-key has nothing to sign; add --secret or --identity");
	if (!options->secrets.count && !options->identities.count && !options->ca_files.count)
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(trust_variables); i++)
		strlist_add(&plan->environment.entries,
			    xasprintf("%s=" TRUST_FOLDER "/%s", trust_variables[i].name,
				      trust_variables[i].file));
	if (options->identity_key)
		err = secrets_hide_file(&plan->rules, "--identity-key", options->identity_key, why);
	if (options->ca_key && err == 0)
		err = secrets_hide_file(&plan->rules, "--ca-key", options->ca_key, why);
	for (size_t i = 0; i < options->secrets.count && err == 0; i++)
		err = plan_secret(plan, options->secrets.items[i], &all->env, why);
	return err;
}

static int read_file(const char *typed, const char *flag, struct buf *text, struct buf *why)
{
	autofree char *path = NULL;
	int err = path_make_absolute(typed, flag, &path, why);

	return err < 0 ? err : textfile_read(path, text, why);
}

/* It keeps the terminal and standard error, so it can ask for a password. */
static int ask_command(const struct secret_spec *spec, struct buf *value, struct buf *why)
{
	const struct secret_command command = { .text = spec->argument, .envp = environ };
	const int status = secret_command_run(&command, value);

	/* Too long a value is refused like any other that is unfit. */
	if (status == 0 || status == -EFBIG)
		return 0;
	if (status < 0)
		return explain(why, status,
			       "cannot run the command of --secret %s: %s; check /bin/sh",
			       spec->name, strerror(-status));
	return explain(why, -EIO,
		       "the command of --secret %s failed with status %d; try it outside runsbx",
		       spec->name,
		       WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

static int read_variable(const char *name, struct buf *value, struct buf *why)
{
	const char *text = getenv(name);

	if (!text)
		return explain(why, -ENOENT,
			       "--secret finds no variable %s; export it, or write %s=file:PATH or "
			       "%s=cmd:COMMAND",
			       name, name, name);
	buf_append(value, text, strlen(text));
	return 0;
}

static int get_value(const struct secret_spec *spec, struct buf *value, struct buf *why)
{
	int err;

	if (spec->source == SOURCE_COMMAND)
		err = ask_command(spec, value, why);
	else if (spec->source == SOURCE_FILE)
		err = read_file(spec->argument, "--secret", value, why);
	else
		err = read_variable(spec->name, value, why);

	const char *fault = err < 0 ? NULL : secret_tidy(value);
	if (fault)
		return explain(
			why, -EINVAL,
			"the value of --secret %s %s; give it one line that fits in a header",
			spec->name, fault);
	return err;
}

static bool holds(const char *text, const char *value)
{
	return strlen(value) < MIN_DISTINCT_LENGTH ? streq(text, value) : !!strstr(text, value);
}

static int check_kept_out(const char *name, const char *value, const char *const *envp,
			  const char *const *command, struct buf *why)
{
	for (; *envp; envp++) {
		const int length = (int)strcspn(*envp, "=");

		if ((*envp)[length] && holds(*envp + length + 1, value))
			return explain(why, -EINVAL,
				       "the variable %.*s would take the value of --secret %s into "
				       "the sandbox; leave it out, since $%s stands for it there",
				       length, *envp, name, name);
	}
	for (; *command; command++) {
		if (holds(*command, value))
			return explain(why, -EINVAL,
				       "the command holds the value of --secret %s; let the "
				       "sandbox's shell expand it, as in sh -c '... \"$%s\"'",
				       name, name);
	}
	return 0;
}

int secrets_check(const struct secrets *secrets, const char *const *envp,
		  const char *const *command, struct buf *why)
{
	struct reader settings = reader_of(secrets->settings.data, secrets->settings.length);
	autofree char *name = NULL;
	enum setting kind;
	const char *text;
	int err = 0;

	while (err == 0 && settings_next(&settings, &kind, &text)) {
		if (kind == SETTING_SECRET) {
			free(name);
			name = xasprintf("%.*s", (int)strcspn(text, "=@"), text);
		} else if (kind == SETTING_VALUE) {
			err = check_kept_out(name, text, envp, command, why);
		}
	}
	return err;
}

static int load_secret(struct run *run, const char *text, struct buf *why)
{
	struct buf *settings = &run->secrets.settings;
	autospec struct secret_spec spec;
	autobuf struct buf value = { 0 };

	(void)secret_parse(text, &spec);

	int err = get_value(&spec, &value, why);
	if (err < 0)
		return err;
	settings_add(settings, SETTING_SECRET, text);
	settings_add(settings, SETTING_PLACEHOLDER,
		     find_placeholder(&run->plan.environment, spec.name));
	settings_add(settings, SETTING_VALUE, value.data);
	return 0;
}

static bool has_command(const struct secret_options *options)
{
	for (size_t i = 0; i < options->secrets.count; i++) {
		autospec struct secret_spec spec;

		if (secret_parse(options->secrets.items[i], &spec) == 0 &&
		    spec.source == SOURCE_COMMAND)
			return true;
	}
	return false;
}

/* So that the relay runs a command as runsbx did. */
static void describe_commands(struct buf *settings, const struct secret_options *options)
{
	autofree char *age =
		xasprintf("%lld", (options->refresh_ns ?: DEFAULT_REFRESH_NS) / NS_PER_MS);
	autofree char *folder = getcwd(NULL, 0);

	settings_add(settings, SETTING_SECRET_AGE, age);
	if (folder)
		settings_add(settings, SETTING_COMMAND_FOLDER, folder);
	for (char *const *entry = environ; *entry; entry++)
		settings_add(settings, SETTING_COMMAND_VARIABLE, *entry);
}

static int load_identities(struct buf *settings, const struct secret_options *options,
			   const char *id, struct buf *why)
{
	autobuf struct buf key = { 0 };
	autofree char *name = random_hex();
	int err = read_file(options->identity_key, "--identity-key", &key, why);

	if (err < 0)
		return err;
	settings_add(settings, SETTING_SANDBOX, id ?: name);
	settings_add(settings, SETTING_IDENTITY_KEY, key.data);
	for (size_t i = 0; i < options->identities.count; i++)
		settings_add(settings, SETTING_IDENTITY, options->identities.items[i]);
	return 0;
}

static int load_ca_key(struct buf *settings, const char *path, struct buf *why)
{
	autobuf struct buf key = { 0 };
	const int err = read_file(path, "--ca-key", &key, why);

	if (err == 0)
		settings_add(settings, SETTING_CA_KEY, key.data);
	return err;
}

/* Takes the certificates alone, since a private key often shares their file. */
static int load_ca_file(struct buf *certificates, const char *path, struct buf *why)
{
	const size_t before = certificates->length;
	autobuf struct buf text = { 0 };
	int err = read_file(path, "--ca-file", &text, why);

	if (err < 0)
		return err;
	for (const char *at = text.data; (at = strstr(at, PEM_BEGIN));) {
		const char *body = at + strlen(PEM_BEGIN), *end = strchrnul(body, '-');

		at = skip_prefix(end, PEM_END);
		if (!at)
			return explain(why, -EINVAL,
				       "a certificate in %s is cut short; export it again", path);
		buf_printf(certificates, PEM_BEGIN "%.*s" PEM_END "\n", (int)(end - body), body);
	}
	if (certificates->length > before)
		return 0;
	return explain(why, -EINVAL,
		       "%s holds no certificate in PEM; convert one with openssl x509 -inform DER",
		       path);
}

int secrets_load(struct run *run, struct buf *why)
{
	const struct secret_options *options = &run->options->secret;
	struct secrets *secrets = &run->secrets;
	const char *roots = getenv("SSL_CERT_FILE");
	int err = 0;

	for (size_t i = 0; i < options->ca_files.count && err == 0; i++)
		err = load_ca_file(&secrets->certificates, options->ca_files.items[i], why);
	if (err < 0 || (!options->secrets.count && !options->identities.count))
		return err;
	if (secrets->certificates.length)
		settings_add(&secrets->settings, SETTING_CA, secrets->certificates.data);
	if (roots && *roots)
		settings_add(&secrets->settings, SETTING_ROOTS, roots);
	if (has_command(options))
		describe_commands(&secrets->settings, options);
	if (options->identity_key)
		err = load_identities(&secrets->settings, options, run->id, why);
	if (options->ca_key && err == 0)
		err = load_ca_key(&secrets->settings, options->ca_key, why);
	for (size_t i = 0; i < options->secrets.count && err == 0; i++)
		err = load_secret(run, options->secrets.items[i], why);
	if (err < 0)
		return err;
	return secrets_check(secrets, run->plan.environment.envp, (const char *const *)run->command,
			     why);
}

void secrets_free(struct secrets *secrets)
{
	buf_free(&secrets->settings);
	buf_free(&secrets->certificates);
}
