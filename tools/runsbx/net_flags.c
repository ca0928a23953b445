#include "tools/runsbx/net_flags.h"

#include "net/narrowing.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/options.h"
#include "tools/runsbx/values.h"

#define DEFAULT_ASK_TIMEOUT_NS (60 * NS_PER_SEC)

/* Keeps the setting unless parsing it gave the error `err`. */
static int keep(struct options *options, enum setting kind, const char *value, int err)
{
	if (err == 0)
		settings_add(&options->net.settings, kind, value);
	return err;
}

/* A list with commas, which may have spaces after them. */
static int add_patterns(struct options *options, enum setting kind, const char *value)
{
	autofree char *copy = xstrdup(value);
	struct pattern pattern;
	int err = 0;

	for (char *rest = copy; rest && err == 0;) {
		const char *item = strsep(&rest, ",");

		item += strspn(item, " ");
		err = keep(options, kind, item, pattern_parse(item, &pattern));
	}
	return err;
}

int add_allowed_net(struct options *options, const char *value)
{
	options->net.allows = true;
	return add_patterns(options, SETTING_ALLOW, value);
}

int add_denied_net(struct options *options, const char *value)
{
	return add_patterns(options, SETTING_DENY, value);
}

int set_narrowing(struct options *options, const char *value)
{
	__attribute__((cleanup(policy_free))) struct policy trial = { 0 };

	options->net.narrowing = value;
	return narrowing_set(&trial, value);
}

int add_pinned_host(struct options *options, const char *value)
{
	struct pinned_host host;

	return keep(options, SETTING_ADD_HOST, value, pinned_host_parse(value, &host));
}

int add_name_server(struct options *options, const char *value)
{
	struct endpoint server;

	return keep(options, SETTING_DNS, value, name_server_parse(value, &server));
}

int add_publication(struct options *options, const char *value)
{
	struct publication publication;

	options->net.publishes = true;
	return keep(options, SETTING_PUBLISH, value, publication_parse(value, &publication));
}

int set_ask_timeout(struct options *options, const char *value)
{
	return parse_interval(value, &options->net.ask_timeout_ns);
}

void net_add_settings(const struct net_options *net, struct buf *settings)
{
	const int64_t patience = net->ask_timeout_ns ? net->ask_timeout_ns : DEFAULT_ASK_TIMEOUT_NS;
	autofree char *milliseconds = xasprintf("%lld", patience / NS_PER_MS);

	if (net->settings.length > 0)
		buf_append(settings, net->settings.data, net->settings.length);
	if (net->allow_egress)
		settings_add(settings, SETTING_ALLOW_PUBLIC, "");
	if (net->narrowing)
		settings_add(settings, SETTING_NARROW, net->narrowing);
	if (net->ask)
		settings_add(settings, SETTING_ASK, milliseconds);
}

int net_build_policy(const struct net_options *net, struct policy *policy, struct buf *why)
{
	autobuf struct buf settings = { 0 };
	enum setting kind;
	const char *text;

	net_add_settings(net, &settings);
	for (struct reader reader = reader_of(settings.data, settings.length);
	     settings_next(&reader, &kind, &text);) {
		if (policy_set(policy, kind, text) < 0)
			return explain(why, -E2BIG,
				       "there are more than %d network rules; cover several hosts "
				       "with one *.name or CIDR block",
				       MAX_NET_RULES);
	}
	return 0;
}
