#include "tools/runsbx/serve_flags.h"

#include <arpa/inet.h>
#include <ctype.h>

#include "tools/runsbx/options.h"
#include "tools/runsbx/state.h"
#include "tools/runsbx/values.h"

#define MAX_COUNT 1000000

/* Names are not resolved: which address is open must not depend on the resolver. */
int set_listen(struct options *options, const char *value)
{
	union listen_address *address = &options->serve.address;
	const char *colon = strrchr(value, ':');
	const int port = parse_index(colon ? colon + 1 : value);
	autofree char *host = xasprintf("%.*s", colon ? (int)(colon - value) : 0, value);
	const size_t length = strlen(host);

	if (port < 0 || port > UINT16_MAX)
		return -EINVAL;
	if (host[0] == '[' && host[length - 1] == ']') {
		host[length - 1] = '\0';
		address->v6 = (struct sockaddr_in6){ .sin6_family = AF_INET6,
						     .sin6_port = htons((uint16_t)port) };
		return inet_pton(AF_INET6, host + 1, &address->v6.sin6_addr) == 1 ? 0 : -EINVAL;
	}
	address->v4 = (struct sockaddr_in){ .sin_family = AF_INET,
					    .sin_port = htons((uint16_t)port),
					    .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	if (!colon || streq(host, "localhost"))
		return 0;
	return inet_pton(AF_INET, host, &address->v4.sin_addr) == 1 ? 0 : -EINVAL;
}

int set_api_key_file(struct options *options, const char *value)
{
	options->serve.key_file = value;
	return 0;
}

int set_tls_cert(struct options *options, const char *value)
{
	options->serve.tls_cert = value;
	return 0;
}

int set_tls_key(struct options *options, const char *value)
{
	options->serve.tls_key = value;
	return 0;
}

int set_replica(struct options *options, const char *value)
{
	options->serve.replica = value;
	return state_is_id(value) && strlen(value) <= MAX_REPLICA_LENGTH ? 0 : -EINVAL;
}

size_t template_name_length(const char *text)
{
	size_t length = 0;

	while (length < MAX_TEMPLATE_NAME_LENGTH &&
	       (isalnum((unsigned char)text[length]) ||
		(length > 0 && text[length] && strchr("-_.", text[length]))))
		length++;
	return length;
}

int add_template(struct options *options, const char *value)
{
	const size_t length = template_name_length(value);

	if (length == 0 || value[length] != '=')
		return -EINVAL;
	strlist_add(&options->serve.templates, xstrdup(value));
	return 0;
}

static int read_count(const char *value, uint32_t *count)
{
	const int number = parse_index(value);

	if (number <= 0)
		return -EINVAL;
	*count = (uint32_t)number;
	return number > MAX_COUNT ? -ERANGE : 0;
}

int set_max_sandboxes(struct options *options, const char *value)
{
	return read_count(value, &options->serve.max_sandboxes);
}

int set_max_snapshots(struct options *options, const char *value)
{
	return read_count(value, &options->serve.max_snapshots);
}

int set_max_connections(struct options *options, const char *value)
{
	return read_count(value, &options->serve.max_connections);
}

int set_max_rate(struct options *options, const char *value)
{
	return read_count(value, &options->serve.max_rate);
}

int set_max_saved(struct options *options, const char *value)
{
	options->serve.has_max_saved = true;
	return parse_size(value, &options->serve.max_saved);
}

/* 0 could be meant either way. */
int set_save_idle(struct options *options, const char *value)
{
	int64_t *ns = &options->serve.save_idle_ns;

	*ns = SAVE_NEVER;

	const int err = streq(value, "never") ? 0 : parse_duration(value, ns);
	return err == 0 && *ns == 0 ? -EINVAL : err;
}
