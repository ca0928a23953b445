#include "tools/runsbx/envfile.h"

#include <ctype.h>

#include "tools/runsbx/message.h"

#define NO_BREAK_SPACE "\xc2\xa0"

struct parser {
	const char *path, *next;
	unsigned line;
	struct buf *why;
};

static int mistake(const struct parser *parser, unsigned line, const char *cause)
{
	return explain(parser->why, -EINVAL, "%s:%u: %s", parser->path, line, cause);
}

/* Text pasted from a web page has no-break spaces where it shows spaces. */
static const char *after_blanks(const char *text)
{
	for (;;) {
		text += strspn(text, " \t\f\v");
		if (!skip_prefix(text, NO_BREAK_SPACE))
			return text;
		text += strlen(NO_BREAK_SPACE);
	}
}

static bool ends_line(char c)
{
	return c == '\n' || c == '\0';
}

/* Whether only blanks and a comment remain on the line. */
static bool is_rest_empty(const char *text)
{
	text = after_blanks(text);
	return ends_line(*text) || *text == '#';
}

static size_t name_length(const char *text)
{
	size_t length = 0;

	if (!isalpha((unsigned char)text[0]) && text[0] != '_')
		return 0;
	while (isalnum((unsigned char)text[length]) ||
	       (text[length] && strchr("_.-", text[length])))
		length++;
	return length;
}

static void skip_export(struct parser *parser)
{
	const char *rest = skip_prefix(parser->next, "export");

	if (rest && after_blanks(rest) != rest && name_length(after_blanks(rest)) > 0)
		parser->next = after_blanks(rest);
}

/* A '#' starts a comment only after a blank, as in a shell: colours and URLs hold one. */
static void read_bare(struct parser *parser, struct buf *entry)
{
	const char *start = after_blanks(parser->next), *end = parser->next;

	while (!ends_line(*end)) {
		const char *word = after_blanks(end);

		if (word != end && is_rest_empty(word))
			break;
		end = word + 1;
	}
	if (end > start)
		buf_append(entry, start, (size_t)(end - start));
	parser->next = end;
}

/* What a backslash and `c` stand for between double quotes, or 0 if they stand for themselves. */
static char unescape(char c)
{
	switch (c) {
	case 'n':
		return '\n';
	case 'r':
		return '\r';
	case 't':
		return '\t';
	case '"':
	case '\\':
	case '$':
	case '`':
		return c;
	default:
		return 0;
	}
}

static int read_quoted(struct parser *parser, struct buf *entry)
{
	const unsigned first_line = parser->line;
	const char quote = *parser->next++;

	while (*parser->next != quote) {
		char c = *parser->next++;

		if (!c)
			return mistake(parser, first_line,
				       "the quote is never closed; add the closing one");
		if (c == '\n')
			parser->line++;
		if (c == '\\' && quote == '"' && unescape(*parser->next))
			c = unescape(*parser->next++);
		buf_append(entry, &c, 1);
	}
	if (is_rest_empty(++parser->next))
		return 0;
	if (parser->line != first_line)
		return mistake(
			parser, first_line,
			"the quote runs on into a later line, where text follows it; close it");
	return mistake(parser, first_line,
		       "text follows the closing quote; put the whole value inside the quotes");
}

static int read_value(struct parser *parser, struct buf *entry)
{
	const char *start = after_blanks(parser->next);

	if (*start == '"' || *start == '\'') {
		parser->next = start;
		return read_quoted(parser, entry);
	}
	if (skip_prefix(start, "\u201c") || skip_prefix(start, "\u2018"))
		return mistake(parser, parser->line,
			       "the value starts with a typographic quote; use \" or ' round it");
	read_bare(parser, entry);
	return 0;
}

static int read_entry(struct parser *parser, struct strlist *entries)
{
	autobuf struct buf entry = { 0 };
	const unsigned line = parser->line;

	skip_export(parser);

	size_t length = name_length(parser->next);
	const char *rest = after_blanks(parser->next + length);

	if (length == 0)
		return mistake(parser, line,
			       "expected NAME=VALUE, with a name that starts with a letter or _");
	buf_append(&entry, parser->next, length);
	if (*rest == '=') {
		buf_append(&entry, "=", 1);
		parser->next = rest + 1;

		int err = read_value(parser, &entry);
		if (err < 0)
			return err;
	} else if (!is_rest_empty(rest)) {
		return mistake(
			parser, line,
			"expected = after the name, which may hold letters, digits, _, . and "
			"-; write NAME=VALUE");
	}
	if (entry.length >= ENV_MAX_ENTRY)
		return mistake(parser, line,
			       "the variable is over Linux's limit of 128 KiB; pass it in a file");
	strlist_add(entries, xstrdup(entry.data));
	return 0;
}

int envfile_parse(const char *path, const char *text, struct strlist *entries, struct buf *why)
{
	struct parser parser = { .path = path, .next = text, .line = 1, .why = why };

	for (;; parser.next++, parser.line++) {
		parser.next = after_blanks(parser.next);
		if (!is_rest_empty(parser.next)) {
			int err = read_entry(&parser, entries);

			if (err < 0)
				return err;
		}
		parser.next += strcspn(parser.next, "\n");
		if (!*parser.next)
			return 0;
	}
}
