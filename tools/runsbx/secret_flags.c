#include "tools/runsbx/secret_flags.h"

#include "net/secret.h"
#include "tools/runsbx/options.h"
#include "tools/runsbx/values.h"

/* To name a host for a credential is to allow HTTPS to it. */
static void allow_hosts(struct options *options, const struct secret_spec *spec)
{
	for (const struct pattern *host = spec->hosts; host < spec->hosts + spec->host_count;
	     host++) {
		struct destination to = { .at = { host->ip, host->port ?: HTTPS_PORT } };
		char text[DESTINATION_TEXT_SIZE];

		if (host->kind != PATTERN_BLOCK)
			memcpy(to.name, host->name, sizeof(to.name));

		autofree char *rule =
			xasprintf("%s%s", host->kind == PATTERN_SUBDOMAINS ? "*." : "",
				  destination_format(&to, text));
		settings_add(&options->net.settings, SETTING_ALLOW_CREDENTIAL, rule);
	}
	options->net.allows = true;
}

static int add_credential(struct options *options, struct strlist *list, const char *value,
			  int (*parse)(const char *text, struct secret_spec *spec))
{
	autospec struct secret_spec spec;

	if (parse(value, &spec) < 0)
		return -EINVAL;
	if (list->count == SECRET_MAX_COUNT)
		return -E2BIG;
	allow_hosts(options, &spec);
	strlist_add(list, xstrdup(value));
	return 0;
}

int add_secret(struct options *options, const char *value)
{
	return add_credential(options, &options->secret.secrets, value, secret_parse);
}

int set_secret_refresh(struct options *options, const char *value)
{
	return parse_interval(value, &options->secret.refresh_ns);
}

int add_identity(struct options *options, const char *value)
{
	return add_credential(options, &options->secret.identities, value, identity_parse);
}

int set_identity_key(struct options *options, const char *value)
{
	options->secret.identity_key = value;
	return 0;
}

int set_ca_key(struct options *options, const char *value)
{
	options->secret.ca_key = value;
	return 0;
}

int add_ca_file(struct options *options, const char *value)
{
	strlist_add(&options->secret.ca_files, xstrdup(value));
	return 0;
}

void secret_options_free(struct secret_options *options)
{
	strlist_free(&options->secrets);
	strlist_free(&options->identities);
	strlist_free(&options->ca_files);
}
