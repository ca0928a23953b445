#include "net/settings.h"

#include "net/dns.h"

int name_server_parse(const char *text, struct endpoint *server)
{
	struct pattern pattern;

	if (pattern_parse(text, &pattern) < 0 || pattern.kind != PATTERN_BLOCK ||
	    pattern.bits != 128)
		return -EINVAL;
	*server = (struct endpoint){ pattern.ip, pattern.port ? pattern.port : DNS_PORT };
	return 0;
}

/* Cuts the last field off `text`, and returns it. Leaves NULL if it was the only one. */
static const char *cut_last(char **text)
{
	char *colon = strrchr(*text, ':');

	if (!colon)
		return take_ptr(text);
	*colon = '\0';
	return colon + 1;
}

int publication_parse(const char *text, struct publication *publication)
{
	autofree char *copy = xstrdup(text);
	char *protocol = copy, *rest = strsep(&protocol, "/");
	const int port = port_parse(cut_last(&rest));
	const int host_port = rest ? port_parse(cut_last(&rest)) : port;

	if (port < 0 || host_port < 0 || (protocol && !streq(protocol, "tcp")))
		return -EINVAL;
	*publication = (struct publication){ .host.port = host_port, .port = port };
	return ip_parse(rest && !streq(rest, "localhost") ? rest : "127.0.0.1",
			&publication->host.ip);
}
