#include "tools/runsbx/scanner.h"

#include <ctype.h>
#include <strings.h>

#include "tools/runsbx/message.h"

#define NO_BREAK_SPACE "\xc2\xa0"

int scanner_mistake(const struct scanner *scanner, unsigned line, const char *cause)
{
	return explain(scanner->why, -EINVAL, "%s:%u: %s", scanner->path, line, cause);
}

/* Text pasted from a web page has no-break spaces where it shows spaces. */
const char *after_blanks(const char *text)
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

bool is_rest_empty(const char *text)
{
	text = after_blanks(text);
	return ends_line(*text) || *text == '#';
}

size_t name_length(const char *text)
{
	size_t length = 0;

	if (!isalpha((unsigned char)text[0]) && text[0] != '_')
		return 0;
	while (isalnum((unsigned char)text[length]) ||
	       (text[length] && strchr("_.-", text[length])))
		length++;
	return length;
}

static void skip_export(struct scanner *scanner)
{
	if (strncasecmp(scanner->next, "export", strlen("export")) != 0)
		return;

	const char *rest = scanner->next + strlen("export");
	if (after_blanks(rest) != rest && name_length(after_blanks(rest)) > 0)
		scanner->next = after_blanks(rest);
}

bool scanner_next_entry(struct scanner *scanner)
{
	for (;;) {
		if (scanner->line > 0) {
			scanner->next += strcspn(scanner->next, "\n");
			if (!*scanner->next)
				return false;
			scanner->next++;
		}
		scanner->line++;
		scanner->next = after_blanks(scanner->next);
		if (!is_rest_empty(scanner->next)) {
			skip_export(scanner);
			return true;
		}
	}
}

/* A '#' starts a comment only after a blank, as in a shell: colours and URLs hold one. */
static void read_bare(struct scanner *scanner, struct buf *value)
{
	const char *start = after_blanks(scanner->next), *end = scanner->next;

	while (!ends_line(*end)) {
		const char *word = after_blanks(end);

		if (word != end && is_rest_empty(word))
			break;
		end = word + 1;
	}
	if (end > start)
		buf_append(value, start, (size_t)(end - start));
	scanner->next = end;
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

/* Reads the "xNN" after a backslash, if there is one. No value can hold a NUL, so 0 is none. */
static char read_hex_escape(struct scanner *scanner)
{
	const char *text = scanner->next;

	if (text[0] != 'x' || !isxdigit((unsigned char)text[1]) ||
	    !isxdigit((unsigned char)text[2]))
		return 0;

	const char byte = (char)strtol((const char[]){ text[1], text[2], 0 }, NULL, 16);
	if (byte)
		scanner->next += strlen("xNN");
	return byte;
}

static int read_quoted(struct scanner *scanner, struct buf *value)
{
	const unsigned first_line = scanner->line;
	const char quote = *scanner->next++;

	while (*scanner->next != quote) {
		char c = *scanner->next++;

		if (!c)
			return scanner_mistake(scanner, first_line,
					       "the quote is never closed; add the closing one");
		if (c == '\n')
			scanner->line++;
		if (c == '\\' && quote == '"' && unescape(*scanner->next))
			c = unescape(*scanner->next++);
		else if (c == '\\' && quote == '"' && scanner->hex_escapes)
			c = (char)(read_hex_escape(scanner) ?: c);
		buf_append(value, &c, 1);
	}
	if (is_rest_empty(++scanner->next))
		return 0;
	if (scanner->line != first_line)
		return scanner_mistake(
			scanner, first_line,
			"the quote runs on into a later line, where text follows it; close it");
	return scanner_mistake(
		scanner, first_line,
		"text follows the closing quote; put the whole value inside the quotes");
}

int scanner_read_value(struct scanner *scanner, struct buf *value)
{
	const char *start = after_blanks(scanner->next);

	if (*start == '"' || *start == '\'') {
		scanner->next = start;
		return read_quoted(scanner, value);
	}
	if (skip_prefix(start, "\u201c") || skip_prefix(start, "\u2018"))
		return scanner_mistake(
			scanner, scanner->line,
			"the value starts with a typographic quote; use \" or ' round it");
	read_bare(scanner, value);
	return 0;
}
