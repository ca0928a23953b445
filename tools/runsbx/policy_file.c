#include "tools/runsbx/policy_file.h"

#include <ctype.h>

#include "net/secret.h"
#include "tools/runsbx/flags.h"
#include "tools/runsbx/message.h"
#include "tools/runsbx/paths.h"
#include "tools/runsbx/scanner.h"
#include "tools/runsbx/textfile.h"

/* In all, which bounds both how deep they nest and how often one is read again. */
#define MAX_POLICY_FILES 64
#define MAX_NAME_LENGTH 64

struct entry {
	struct scanner *scanner;
	unsigned line;
	char name[MAX_NAME_LENGTH + 1];
	struct buf value;
	bool has_value;
};

static void entry_free(struct entry *entry)
{
	buf_free(&entry->value);
}

/* Starts a message with the place, and returns it for the cause to be added. */
static struct buf *at(const struct entry *entry)
{
	buf_printf(entry->scanner->why, "%s:%u: ", entry->scanner->path, entry->line);
	return entry->scanner->why;
}

static bool fits_policy(const struct flag *flag)
{
	return !flag->verb_only && !streq(flag->name, "help") && !streq(flag->name, "version");
}

/* "--allow-net" as pasted from a command line, and "ALLOW_NET", are both allow-net. */
static int read_name(struct entry *entry)
{
	const char *start = skip_prefix(entry->scanner->next, "--") ?: entry->scanner->next;
	const size_t length = name_length(start);

	if (length == 0 || length > MAX_NAME_LENGTH)
		return explain(at(entry), -EINVAL,
			       "expected the long name of a flag; write lines such as memory = 2G");
	for (size_t i = 0; i < length; i++)
		entry->name[i] = (char)(start[i] == '_' ? '-' : tolower((unsigned char)start[i]));
	entry->scanner->next = after_blanks(start + length);
	return 0;
}

/* Whether a shell would expand something in the text from `text` to `end`. */
static bool has_expansion(const char *text, const char *end)
{
	const bool escapes = *text == '"';

	if (*text == '\'')
		return false;
	for (; text < end; text++) {
		if (escapes && *text == '\\')
			text++;
		else if (*text == '$' &&
			 (name_length(text + 1) || text[1] == '{' || text[1] == '('))
			return true;
	}
	return false;
}

/* In "env = A = 'b c'" the blanks and quotes after the key are syntax too. */
static void read_key(struct entry *entry)
{
	const char *key = after_blanks(entry->scanner->next);
	const size_t length = name_length(key);
	const char *rest = after_blanks(key + length);

	if (length == 0 || *rest != '=')
		return;
	buf_printf(&entry->value, "%.*s=", (int)length, key);
	entry->scanner->next = rest + 1;
}

/* A pattern that matches nothing is no error, so what may be several must be quoted to be one. */
static bool may_be_a_list(const char *name, const char *value)
{
	const char *item = value[0] == '[' ? after_blanks(value + 1) : "";

	if (streq(name, "hide") || streq(name, "drop-env"))
		return strpbrk(value, ",; \t'\"");
	return strstr(value, ", ") || *item == '"' || *item == '\'';
}

/* Taken as they stand, "hide = $HOME/x" and "hide = a, b" would hide nothing, and in silence. */
static int read_value(struct entry *entry, bool is_pair)
{
	struct scanner *scanner = entry->scanner;

	if (is_rest_empty(scanner->next))
		return 0;
	if (*scanner->next != '=')
		return explain(at(entry), -EINVAL, "expected = after the name; write %s = VALUE",
			       entry->name);
	scanner->next++;
	entry->has_value = true;
	buf_extend(&entry->value, 0);
	if (is_pair)
		read_key(entry);

	const char *start = after_blanks(scanner->next);
	const int err = scanner_read_value(scanner, &entry->value);
	if (err < 0)
		return err;
	if (has_expansion(start, scanner->next))
		return explain(at(entry), -EINVAL,
			       "a policy expands no variables; write ~ for the home folder, or put "
			       "the value in '...' to mean a real $");
	if (!is_pair && *start != '"' && *start != '\'' &&
	    may_be_a_list(entry->name, entry->value.data))
		return explain(at(entry), -EINVAL,
			       "a line holds one value; repeat %s for each, or quote this one",
			       entry->name);
	return 0;
}

static int read_version(struct entry *entry)
{
	const int err = read_value(entry, false);

	if (err < 0)
		return err;

	const int version = entry->has_value ? parse_index(entry->value.data) : -1;
	if (version > POLICY_VERSION)
		return explain(at(entry), -EINVAL,
			       "this policy is of version %d, and this runsbx reads up to %d; "
			       "upgrade runsbx",
			       version, POLICY_VERSION);
	if (version < 1)
		return explain(at(entry), -EINVAL,
			       "version takes the format's number; write version = %d",
			       POLICY_VERSION);
	return 0;
}

static bool runs_command(const struct flag *flag, const char *value)
{
	autospec struct secret_spec spec = { 0 };

	return flag->set == add_secret && secret_parse(value, &spec) == 0 &&
	       spec.source == SOURCE_COMMAND;
}

/* No shell has seen a "~" here. And a policy that builds on another is kept beside it. */
static int locate(const struct entry *entry, const struct flag *flag, char **value)
{
	const char *typed = entry->value.data, *path = entry->scanner->path;
	const char *slash = strrchr(path, '/');

	if (!flag->glob && (streq(typed, "~") || skip_prefix(typed, "~/"))) {
		if (!home_folder())
			return explain(at(entry), -ENOENT,
				       "HOME names no folder, so ~ means nothing; give an absolute "
				       "path");
		*value = path_join(home_folder(), typed + 1 + strspn(typed + 1, "/"));
	} else if (flag->expand == policy_read && slash && typed[0] && typed[0] != '/' &&
		   !path_names_descriptor(path)) {
		*value = xasprintf("%.*s/%s", (int)(slash - path), path, typed);
	} else {
		*value = xstrdup(typed);
	}
	return 0;
}

static int apply(const struct entry *entry, const struct flag *flag, struct options *options)
{
	autobuf struct buf cause = { 0 };
	char *value = NULL;
	int err;

	if (entry->has_value) {
		if (runs_command(flag, entry->value.data))
			return explain(at(entry), -EPERM,
				       "a policy cannot run a command on the host; give this "
				       "--secret on the command line, or use file:");
		err = locate(entry, flag, &value);
		if (err < 0)
			return err;
		strlist_add(&options->policy_values, value);
	}
	err = flag_apply(options, flag, value ?: flag->implied, &cause);
	if (err == 0)
		return 0;
	/* The way to the last of many files would bury the cause. */
	if (err == -ELOOP)
		return explain(entry->scanner->why, err, "%s", cause.data);
	return explain(at(entry), err, "%s", skip_prefix(cause.data, "--") ?: cause.data);
}

static int read_entry(struct scanner *scanner, struct options *options)
{
	__attribute__((cleanup(entry_free))) struct entry entry = { .scanner = scanner,
								    .line = scanner->line };
	int err = read_name(&entry);

	if (err < 0)
		return err;
	if (streq(entry.name, "version"))
		return read_version(&entry);

	const struct flag *flag = flag_named(entry.name);
	if (!flag)
		return explain(at(&entry), -EINVAL,
			       "unknown name %s; the nearest is %s, and --help lists them all",
			       entry.name, flag_nearest(entry.name, fits_policy)->name);
	if (!fits_policy(flag))
		return explain(at(&entry), -EINVAL,
			       "%s does not describe a sandbox; give --%s on the command line",
			       flag->name, flag->name);
	err = read_value(&entry, flag->set && strchr(flag->value, '='));
	return err < 0 ? err : apply(&entry, flag, options);
}

int policy_parse(struct options *options, const char *path, const char *text, struct buf *why)
{
	struct scanner scanner = { .path = path, .next = text, .why = why, .hex_escapes = true };
	int err = 0;

	while (err == 0 && scanner_next_entry(&scanner))
		err = read_entry(&scanner, options);
	return err;
}

int policy_read(struct options *options, const char *path, struct buf *why)
{
	autobuf struct buf text = { 0 };

	if (options->policies.count > MAX_POLICY_FILES)
		return explain(why, -ELOOP,
			       "%s: over %d policies were named; see that none names itself", path,
			       MAX_POLICY_FILES);

	const int err = textfile_read(path, &text, why);
	return err < 0 ? err : policy_parse(options, path, text.data, why);
}

static bool is_plain(const char *value)
{
	for (const char *c = value; *c; c++) {
		if (!isalnum((unsigned char)*c) && !strchr("_-+./:@*~,=%[]?", *c))
			return false;
	}
	return true;
}

void policy_append(struct buf *out, const char *name, const char *value)
{
	if (!value || (is_plain(value) && !may_be_a_list(name, value))) {
		buf_printf(out, "%s = %s\n", name, value ?: "true");
		return;
	}

	autobuf struct buf quoted = { 0 };
	for (; *value; value++) {
		if (strchr("\"\\$", *value))
			buf_append(&quoted, "\\", 1);
		buf_append(&quoted, value, 1);
	}
	buf_printf(out, "%s = \"", name);
	append_escaped(out, quoted.data);
	buf_printf(out, "\"\n");
}
