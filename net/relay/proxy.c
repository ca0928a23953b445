#include "net/relay/proxy.h"

#include "net/range.h"
#include "net/relay/base64.h"
#include "net/relay/http.h"

#include <ctype.h>
#include <strings.h>

#define DEFAULT_PORT 80
#define MAX_CREDENTIALS 4096
#define MAX_HEAD 16384

static bool configured;
static struct destination location;
static char *authorization;
static struct pattern *exceptions;
static size_t exception_count;

/* Decodes %XX in place, and returns the new length. */
static size_t percent_decode(char *text)
{
	size_t length = 0;

	for (const char *next = text; *next; next++) {
		if (next[0] == '%' && isxdigit((uint8_t)next[1]) && isxdigit((uint8_t)next[2])) {
			text[length++] = (char)strtol((char[]){ next[1], next[2], '\0' }, NULL, 16);
			next += 2;
		} else {
			text[length++] = *next;
		}
	}
	return length;
}

static int set_credentials(const char *text)
{
	autofree char *pair = xasprintf("%s%s", text, strchr(text, ':') ? "" : ":");
	const size_t length = percent_decode(pair);
	autobuf struct buf encoded = { 0 };

	if (length > MAX_CREDENTIALS)
		return -EINVAL;
	base64_encode(&encoded, pair, length, BASE64_PADDED);
	authorization = xasprintf("Proxy-Authorization: Basic %s\r\n", encoded.data);
	return 0;
}

int proxy_set(const char *url, struct buf *why)
{
	static const char scheme[] = "http://";
	const bool has_scheme = strncasecmp(url, scheme, strlen(scheme)) == 0;
	autofree char *copy = xstrdup(url + (has_scheme ? strlen(scheme) : 0));
	char *at = strrchr(copy, '@'), *host = at ? at + 1 : copy;
	int err = !has_scheme && strstr(url, "://") ? -EINVAL : 0;

	host[strcspn(host, "/ ")] = '\0';
	if (at)
		*at = '\0';
	if (err == 0 && at)
		err = set_credentials(copy);
	if (err == 0)
		err = destination_parse(host, &location);
	if (err < 0) {
		buf_printf(why,
			   "HTTPS_PROXY is not of the form http://[USER:PASSWORD@]HOST[:PORT]; "
			   "correct it, or unset it for runsbx");
		return err;
	}
	if (!location.at.port)
		location.at.port = DEFAULT_PORT;
	configured = true;
	return 0;
}

static void add_exception(struct pattern pattern)
{
	exceptions = xreallocarray(exceptions, exception_count + 1, sizeof(pattern));
	exceptions[exception_count++] = pattern;
}

void proxy_set_exceptions(const char *list)
{
	autofree char *copy = xstrdup(list);
	struct pattern pattern;

	for (char *rest = copy; rest;) {
		const char *entry = strsep(&rest, ", \t");

		if (pattern_parse(entry + (entry[0] == '.'), &pattern) < 0)
			continue;
		add_exception(pattern);
		/* "example.com", ".example.com" and "*.example.com" all mean the whole domain. */
		if (pattern.kind == PATTERN_NAME || pattern.kind == PATTERN_SUBDOMAINS) {
			pattern.kind =
				pattern.kind == PATTERN_NAME ? PATTERN_SUBDOMAINS : PATTERN_NAME;
			add_exception(pattern);
		}
	}
}

bool proxy_covers(const struct destination *destination)
{
	/* The proxy would take it for its own. */
	if (!destination->name[0] && range_of(&destination->at.ip).reach == REACH_LOOPBACK)
		return false;
	if (!configured || destination->udp)
		return false;
	for (size_t i = 0; i < exception_count; i++) {
		if ((destination->at.port || !exceptions[i].port) &&
		    pattern_matches(&exceptions[i], destination))
			return false;
	}
	return true;
}

const struct destination *proxy_location(void)
{
	return &location;
}

int proxy_ask(int fd, const struct destination *destination)
{
	autobuf struct buf request = { 0 };
	char target[DESTINATION_TEXT_SIZE];

	destination_format(destination, target);
	buf_printf(&request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s\r\n", target, target,
		   authorization ? authorization : "");
	/* A new connection has room for this much. */
	if (send(fd, request.data, request.length, MSG_NOSIGNAL) != (ssize_t)request.length)
		return -ECONNREFUSED;
	return 0;
}

static int error_of(unsigned int status)
{
	switch (status) {
	case HTTP_STATUS_FORBIDDEN:
	case HTTP_STATUS_PROXY_AUTHENTICATION_REQUIRED:
		return -EACCES;
	case HTTP_STATUS_GATEWAY_TIMEOUT:
		return -ETIMEDOUT;
	default:
		return status / 100 == 2 ? 0 : -ECONNREFUSED;
	}
}

static int judge(const struct buf *head)
{
	struct reader input = reader_of(head->data, head->length);
	struct http_reader reader;

	http_reader_init(&reader, HTTP_RESPONSE);

	const bool whole = http_read(&reader, &input) == HTTP_GOT_HEAD;
	const int err = whole ? error_of(reader.parser.status_code) : -ECONNREFUSED;

	http_reader_free(&reader);
	return err;
}

static bool is_whole(const struct buf *head)
{
	const char *end = head->data + head->length;

	return head->length > 3 && (streq(end - 3, "\n\r\n") || streq(end - 2, "\n\n"));
}

int proxy_read_answer(int fd, struct buf *head)
{
	char bytes[1024];
	const ssize_t size = check_long(recv(fd, bytes, sizeof(bytes), MSG_PEEK));
	ssize_t taken = 0;

	if (size <= 0 || head->length > MAX_HEAD)
		return size == -EAGAIN ? -EAGAIN : -ECONNREFUSED;
	while (taken < size && !is_whole(head))
		buf_append(head, &bytes[taken++], 1);
	if (recv(fd, bytes, taken, 0) != taken)
		return -ECONNREFUSED;
	return is_whole(head) ? judge(head) : -EAGAIN;
}
