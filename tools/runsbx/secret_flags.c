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

int add_secret(struct options *options, const char *value)
{
	autospec struct secret_spec spec;

	if (secret_parse(value, &spec) < 0)
		return -EINVAL;
	if (options->secret.secrets.count == SECRET_MAX_COUNT)
		return -E2BIG;
	allow_hosts(options, &spec);
	strlist_add(&options->secret.secrets, xstrdup(value));
	return 0;
}

int set_secret_refresh(struct options *options, const char *value)
{
	return parse_interval(value, &options->secret.refresh_ns);
}

int add_identity(struct options *options, const char *value)
{
	autospec struct secret_spec spec;

	if (identity_parse(value, &spec) < 0)
		return -EINVAL;
	if (options->secret.identities.count == SECRET_MAX_COUNT)
		return -E2BIG;
	allow_hosts(options, &spec);
	strlist_add(&options->secret.identities, xstrdup(value));
	return 0;
}

int set_identity_key(struct options *options, const char *value)
{
	options->secret.identity_key = value;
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
