#include "tools/runsbx/envfile.h"

#include "tools/runsbx/scanner.h"

static int read_entry(struct scanner *scanner, struct strlist *entries)
{
	autobuf struct buf entry = { 0 };
	const unsigned line = scanner->line;
	size_t length = name_length(scanner->next);
	const char *rest = after_blanks(scanner->next + length);

	if (length == 0)
		return scanner_mistake(
			scanner, line,
			"expected NAME=VALUE, with a name that starts with a letter or _");
	buf_append(&entry, scanner->next, length);
	if (*rest == '=') {
		buf_append(&entry, "=", 1);
		scanner->next = rest + 1;

		int err = scanner_read_value(scanner, &entry);
		if (err < 0)
			return err;
	} else if (!is_rest_empty(rest)) {
		return scanner_mistake(
			scanner, line,
			"expected = after the name, which may hold letters, digits, _, . and "
			"-; write NAME=VALUE");
	}
	if (entry.length >= ENV_MAX_ENTRY)
		return scanner_mistake(
			scanner, line,
			"the variable is over Linux's limit of 128 KiB; pass it in a file");
	strlist_add(entries, xstrdup(entry.data));
	return 0;
}

int envfile_parse(const char *path, const char *text, struct strlist *entries, struct buf *why)
{
	struct scanner scanner = { .path = path, .next = text, .why = why };
	int err = 0;

	while (err == 0 && scanner_next_entry(&scanner))
		err = read_entry(&scanner, entries);
	return err;
}
