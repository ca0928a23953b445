#include "tools/serve/envd/multipart.h"

#include <strings.h>

#include "tools/runsbx/message.h"

#define MAX_BOUNDARY 200
#define MAX_HEADER_BYTES (16u << 10)
/* Of what comes before the first part, and of parts that nobody reads. */
#define MAX_SKIPPED_BYTES (1u << 20)
#define READ_SIZE (60u << 10)

#define CRLF "\r\n"
#define BLANKS " \t"
#define DISPOSITION "Content-Disposition:"

/* Browsers and fetch() write three characters as escapes, and others use a backslash. */
static const char *read_quoted(const char *text, struct buf *value)
{
	static const char *const escapes[][2] = {
		{ "%22", "\"" },  { "%0A", "\n" },  { "%0D", "\r" },
		{ "\\\\", "\\" }, { "\\\"", "\"" },
	};

	while (*text && *text != '"') {
		size_t length = 1;
		const char *meaning = text;

		for (size_t i = 0; i < ARRAY_SIZE(escapes); i++) {
			const char *rest = skip_prefix(text, escapes[i][0]);

			/* The last quote closes, whatever is before it. */
			if (rest && *rest) {
				length = (size_t)(rest - text);
				meaning = escapes[i][1];
			}
		}
		buf_append(value, meaning, 1);
		text += length;
	}
	return text + (*text == '"');
}

/* The value in `KIND; name=value; name="value"`, for the caller to free; or NULL. */
static char *find_parameter(const char *header, const char *name)
{
	for (const char *at = strchr(header, ';'); at; at = strchr(at, ';')) {
		autobuf struct buf value = { 0 };
		const char *key = at + 1 + strspn(at + 1, BLANKS);
		const size_t length = strcspn(key, "=;");

		at = key + length;
		if (*at != '=')
			continue;
		buf_extend(&value, 0);
		if (*++at == '"')
			at = read_quoted(at + 1, &value);
		else
			buf_append(&value, at, strcspn(at, ";" BLANKS));
		if (length == strlen(name) && strncasecmp(key, name, length) == 0)
			return take_ptr(&value.data);
	}
	return NULL;
}

int multipart_open(struct multipart *parser, const char *type, struct byte_source source,
		   struct buf *why)
{
	autofree char *boundary = find_parameter(type, "boundary");

	if (!boundary || !boundary[0] || strlen(boundary) > MAX_BOUNDARY || strpbrk(boundary, CRLF))
		return explain(why, -EINVAL, "the Content-Type needs a boundary of 1 to %d bytes",
			       MAX_BOUNDARY);
	parser->source = source;
	buf_printf(&parser->delimiter, CRLF "--%s", boundary);
	/* The first delimiter need not follow a line. */
	buf_printf(&parser->window, CRLF);
	return 0;
}

static const char *unread(const struct multipart *parser)
{
	return parser->window.data + parser->taken;
}

static size_t unread_size(const struct multipart *parser)
{
	return parser->window.length - parser->taken;
}

/* The body may end only after its last delimiter, where nothing more is asked for. */
static int fill(struct multipart *parser, struct buf *why)
{
	struct buf *window = &parser->window;
	const size_t left = unread_size(parser);

	memmove(window->data, unread(parser), left);
	buf_truncate(window, left);
	parser->taken = 0;

	const ssize_t got = parser->source.read(parser->source.context,
						buf_extend(window, READ_SIZE), READ_SIZE, why);
	buf_truncate(window, left + (size_t)MAX(got, 0));
	if (got == 0)
		return explain(why, -EINVAL, "the multipart body ends before its last boundary");
	return (int)MIN(got, 0);
}

/* A boundary that runs on into other text is content. */
static bool ends_delimiter(const char *after)
{
	return skip_prefix(after, "--") || skip_prefix(after, CRLF) || *after == ' ' ||
	       *after == '\t';
}

ssize_t multipart_read(struct multipart *parser, const void **data, struct buf *why)
{
	const struct buf *delimiter = &parser->delimiter;
	/* With the two bytes after it. */
	const size_t needed = delimiter->length + 2;

	if (parser->at_delimiter)
		return 0;
	while (unread_size(parser) < needed) {
		const int err = fill(parser, why);

		if (err < 0)
			return err;
	}

	const char *start = unread(parser), *end = start + unread_size(parser) - 2, *found = start;
	while ((found = memmem(found, (size_t)(end - found), delimiter->data, delimiter->length)) &&
	       !ends_delimiter(found + delimiter->length))
		found++;

	const size_t size = found ? (size_t)(found - start) : unread_size(parser) - needed + 1;
	parser->at_delimiter = found != NULL;
	parser->taken += size + (found ? delimiter->length : 0);
	*data = start;
	return (ssize_t)size;
}

static int skip_part(struct multipart *parser, struct buf *why)
{
	const void *data;
	ssize_t size;

	while ((size = multipart_read(parser, &data, why)) > 0) {
		parser->skipped += (size_t)size;
		if (parser->skipped > MAX_SKIPPED_BYTES)
			return explain(why, -EMSGSIZE,
				       "over %u bytes of the multipart body are not in a file",
				       MAX_SKIPPED_BYTES);
	}
	return (int)size;
}

/* Returns the length of what is between the delimiter and the empty line. */
static ssize_t find_headers(struct multipart *parser, struct buf *why)
{
	for (;;) {
		const size_t size = MIN(unread_size(parser), MAX_HEADER_BYTES);
		const char *end = memmem(unread(parser), size, CRLF CRLF, strlen(CRLF CRLF));

		if (end)
			return end - unread(parser);
		if (size == MAX_HEADER_BYTES)
			return explain(why, -EMSGSIZE, "a part's headers are over %u bytes",
				       MAX_HEADER_BYTES);

		const int err = fill(parser, why);
		if (err < 0)
			return err;
	}
}

static int read_headers(struct multipart *parser, size_t length, struct buf *why)
{
	autofree char *text = xasprintf("%.*s", (int)length, unread(parser));
	char *position;

	parser->taken += length + strlen(CRLF CRLF);
	if (strlen(text) < length)
		return explain(why, -EINVAL, "a part's headers hold a NUL");
	for (const char *line = strtok_r(text, CRLF, &position); line && !parser->name;
	     line = strtok_r(NULL, CRLF, &position)) {
		if (strncasecmp(line, DISPOSITION, strlen(DISPOSITION)) != 0)
			continue;
		free(parser->filename);
		parser->name = find_parameter(line, "name");
		parser->filename = find_parameter(line, "filename");
	}
	if (!parser->name)
		return explain(why, -EINVAL, "a part has no Content-Disposition with a name");
	parser->at_delimiter = false;
	return 1;
}

int multipart_next(struct multipart *parser, struct buf *why)
{
	const int err = skip_part(parser, why);

	free(take_ptr(&parser->name));
	free(take_ptr(&parser->filename));
	if (err < 0 || skip_prefix(unread(parser), "--"))
		return err;

	const ssize_t length = find_headers(parser, why);
	return length < 0 ? (int)length : read_headers(parser, (size_t)length, why);
}

void multipart_free(struct multipart *parser)
{
	free(parser->name);
	free(parser->filename);
	buf_free(&parser->delimiter);
	buf_free(&parser->window);
}
