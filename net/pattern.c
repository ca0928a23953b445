#include "net/pattern.h"

#include <ctype.h>

#define MAX_LABEL 63
#define V4_PREFIX_BITS 96
#define HOST_TEXT_SIZE (HOST_NAME_SIZE + sizeof("*.."))

/* URL parsers and proxies read a name that ends in such a label as an address. */
static bool is_number(const char *label)
{
	const char *hex = skip_prefix(label, "0x");

	return hex ? !hex[strspn(hex, "0123456789abcdef")] : !label[strspn(label, "0123456789")];
}

int host_name_set(char name[HOST_NAME_SIZE], const char *text, size_t length)
{
	char copy[HOST_NAME_SIZE] = { 0 };
	size_t label = 0;

	if (length > 0 && text[length - 1] == '.')
		length--;
	if (length >= sizeof(copy))
		return -EINVAL;
	for (size_t i = 0; i < length; i++) {
		const unsigned char c = text[i];

		if (c == '.' && i > label)
			label = i + 1;
		else if (!isascii(c) || !(isalnum(c) || c == '-' || c == '_') ||
			 i - label >= MAX_LABEL)
			return -EINVAL;
		copy[i] = (char)tolower(c);
	}
	if (is_number(copy + label))
		return -EINVAL;
	memcpy(name, copy, sizeof(copy));
	return 0;
}

bool host_name_is_below(const char *name, const char *domain)
{
	const size_t length = strlen(name), tail = strlen(domain);

	return length > tail && name[length - tail - 1] == '.' &&
	       streq(name + length - tail, domain);
}

int ip_parse(const char *text, struct in6_addr *ip)
{
	const size_t length = strlen(text);
	char bare[INET6_ADDRSTRLEN];
	struct in_addr v4;

	if (inet_pton(AF_INET, text, &v4) == 1) {
		*ip = ip_from_v4(v4);
		return 0;
	}
	if (text[0] == '[' && text[length - 1] == ']' &&
	    format_into(bare, sizeof(bare), "%.*s", (int)length - 2, text + 1) >= 0)
		text = bare;
	return inet_pton(AF_INET6, text, ip) == 1 ? 0 : -EINVAL;
}

const char *ip_format(const struct in6_addr *ip, char text[INET6_ADDRSTRLEN])
{
	const struct in_addr v4 = ip_to_v4(ip);

	if (ip_is_v4(ip))
		inet_ntop(AF_INET, &v4, text, INET6_ADDRSTRLEN);
	else
		inet_ntop(AF_INET6, ip, text, INET6_ADDRSTRLEN);
	return text;
}

bool ip_in_block(const struct in6_addr *ip, const struct in6_addr *block, unsigned int bits)
{
	const unsigned int whole = bits / 8, rest = bits % 8;

	/* IPv4 is held inside IPv6's space, but is no part of a block such as ::/0. */
	if (ip_is_v4(ip) && bits < V4_PREFIX_BITS)
		return false;
	if (memcmp(ip->s6_addr, block->s6_addr, whole) != 0)
		return false;
	return !rest || (ip->s6_addr[whole] ^ block->s6_addr[whole]) >> (8 - rest) == 0;
}

int port_parse(const char *text)
{
	const int port = parse_index(text);

	return port > 0 && port <= UINT16_MAX ? port : -EINVAL;
}

/* Returns the port, or 0 if there is none. A bare IPv6 address has none. */
static int split_port(const char *text, char host[HOST_TEXT_SIZE])
{
	const char *colon = strrchr(text, ':');
	const bool has_port = colon && (colon == strchr(text, ':') || strpbrk(text, "]/")) &&
			      !strpbrk(colon, "]/");
	const size_t length = has_port ? (size_t)(colon - text) : strlen(text);

	if (length >= HOST_TEXT_SIZE)
		return -EINVAL;
	memcpy(host, text, length);
	host[length] = '\0';
	return has_port ? port_parse(colon + 1) : 0;
}

/* ADDRESS, ADDRESS/BITS, [ADDRESS]/BITS or [ADDRESS/BITS]. */
static int parse_block(char *text, struct pattern *pattern)
{
	const size_t length = strlen(text);

	if (text[0] == '[' && text[length - 1] == ']' && strchr(text, ':')) {
		text[length - 1] = '\0';
		text++;
	}

	const char *address = strsep(&text, "/");
	const int skipped = strchr(address, ':') ? 0 : V4_PREFIX_BITS;
	const int bits = text ? parse_index(text) : 128 - skipped;

	if (bits < 0 || bits > 128 - skipped)
		return -EINVAL;
	pattern->kind = PATTERN_BLOCK;
	pattern->bits = skipped + bits;
	return ip_parse(address, &pattern->ip);
}

int pattern_parse(const char *text, struct pattern *pattern)
{
	char host[HOST_TEXT_SIZE];
	const int port = split_port(text, host);

	if (port < 0)
		return port;
	*pattern = (struct pattern){ .kind = PATTERN_ANY, .port = port };
	if (streq(host, "*"))
		return 0;

	const char *domain = skip_prefix(host, "*."), *name = domain ? domain : host;

	if (host_name_set(pattern->name, name, strlen(name)) < 0)
		return parse_block(host, pattern);
	if (domain)
		pattern->kind = PATTERN_SUBDOMAINS;
	else
		pattern->kind =
			streq(pattern->name, "localhost") ? PATTERN_LOCALHOST : PATTERN_NAME;
	return 0;
}

bool pattern_matches(const struct pattern *pattern, const struct destination *destination)
{
	const struct in6_addr *ip = &destination->at.ip, loopback = ip_loopback_like(ip);

	if (pattern->port && destination->at.port && pattern->port != destination->at.port)
		return false;

	switch (pattern->kind) {
	case PATTERN_ANY:
		return true;
	case PATTERN_NAME:
		return streq(destination->name, pattern->name);
	case PATTERN_SUBDOMAINS:
		return host_name_is_below(destination->name, pattern->name);
	case PATTERN_BLOCK:
		return destination->has_ip && ip_in_block(ip, &pattern->ip, pattern->bits);
	case PATTERN_LOCALHOST:
		return destination->has_ip && ip_equal(ip, &loopback);
	}
	return false;
}

int destination_parse(const char *text, struct destination *destination)
{
	char host[HOST_TEXT_SIZE];
	const int port = split_port(text, host);
	struct in_addr v4;

	if (port < 0)
		return port;
	*destination = (struct destination){ .at.port = port };
	if (host_name_set(destination->name, host, strlen(host)) == 0)
		return 0;
	destination->has_ip = true;
	if (host[strspn(host, "0123456789abcdefABCDEFxX.")] || !inet_aton(host, &v4))
		return ip_parse(host, &destination->at.ip);
	destination->at.ip = ip_from_v4(v4);
	return 0;
}

const char *destination_format(const struct destination *destination,
			       char text[DESTINATION_TEXT_SIZE])
{
	const bool named = destination->name[0];
	const bool bracketed = !named && !ip_is_v4(&destination->at.ip);
	char ip[INET6_ADDRSTRLEN], port[sizeof(":65535")] = "";

	if (destination->at.port)
		format_into(port, sizeof(port), ":%u", destination->at.port);
	format_into(text, DESTINATION_TEXT_SIZE, bracketed ? "[%s]%s" : "%s%s",
		    named ? destination->name : ip_format(&destination->at.ip, ip), port);
	return text;
}
