#include "tools/runsbx/mounts.h"

#include <strings.h>
#include <sys/stat.h>

#include "tools/runsbx/message.h"
#include "tools/runsbx/paths.h"
#include "tools/runsbx/values.h"

#define SYNTAX "write type=bind,source=S,destination=D[,readonly]"

/* A mount as it was typed. Without a destination, it goes where its source is. */
struct request {
	const char *flag, *typed;
	const char *type, *source, *destination;
	bool read_only;
};

void mounts_free(struct mount_set *set)
{
	free(set->items);
	strlist_free(&set->strings);
	*set = (struct mount_set){ 0 };
}

/* Splits a line of CSV: a field in double quotes may hold commas, and "" for a quote. */
static int split_fields(const char *text, struct strlist *fields)
{
	do {
		autobuf struct buf field = { 0 };
		const bool quoted = *text == '"';

		buf_extend(&field, 0);
		for (text += quoted; *text && (quoted || *text != ','); text++) {
			if (quoted && *text == '"' && text[1] != '"')
				break;
			buf_append(&field, text, 1);
			text += quoted && *text == '"';
		}
		if (quoted && (*text++ != '"' || (*text && *text != ',')))
			return -EINVAL;
		strlist_add(fields, take_ptr(&field.data));
	} while (*text++);
	return 0;
}

void mounts_append_field(struct buf *spec, const char *key, const char *value)
{
	const char *quote = strchr(value, ',') ? "\"" : "";

	buf_printf(spec, ",%s%s=", quote, key);
	for (; *value; value++)
		buf_printf(spec, "%s%c", *value == '"' ? quote : "", *value);
	buf_printf(spec, "%s", quote);
}

static bool is_key(const char *key, const char *name, const char *alias)
{
	return strcasecmp(key, name) == 0 || strcasecmp(key, alias) == 0;
}

/* `field` is cut at its '='. */
static int read_field(struct request *request, char *field, struct buf *why)
{
	const char *key = strsep(&field, "="), *value = field;

	if (is_key(key, "readonly", "ro")) {
		if (parse_bool(value ? value : "true", &request->read_only) < 0)
			return explain(why, -EINVAL, "--mount: %s takes true or false, not '%s'",
				       key, value);
	} else if (strcasecmp(key, "type") == 0) {
		request->type = value ? value : "";
	} else if (is_key(key, "source", "src")) {
		request->source = value;
	} else if (is_key(key, "destination", "dst") || strcasecmp(key, "target") == 0) {
		request->destination = value;
	} else {
		return explain(why, -EINVAL, "--mount has no field '%s'; " SYNTAX, key);
	}
	return 0;
}

static int check_fields(const struct request *request, struct buf *why)
{
	if (request->type && strcasecmp(request->type, "bind") != 0)
		return explain(why, -EINVAL, "--mount has no type '%s'; " SYNTAX, request->type);
	if (!request->source || !request->source[0])
		return explain(why, -EINVAL, "--mount %s lacks a source; " SYNTAX, request->typed);
	if (!request->destination || !request->destination[0])
		return explain(why, -EINVAL, "--mount %s lacks a destination; " SYNTAX,
			       request->typed);
	if (request->destination[0] != '/')
		return explain(why, -EINVAL,
			       "--mount: the destination %s is relative; give an absolute path",
			       request->destination);
	return 0;
}

static int check_source(const struct request *request, const char *path, struct buf *why)
{
	struct stat st;

	if (stat(path, &st) < 0)
		return explain(why, last_error(),
			       "%s: cannot share %s: %m; name a folder or a file that exists",
			       request->flag, request->source);
	if (!S_ISDIR(st.st_mode) && !S_ISREG(st.st_mode))
		return explain(why, -EINVAL,
			       "%s: %s is a socket, a pipe or a device; name a folder or a regular "
			       "file",
			       request->flag, request->source);
	return 0;
}

static int insert(struct mount_set *set, struct mount_spec mount, struct buf *why)
{
	size_t at = 0;

	while (at < set->count && strcmp(set->items[at].destination, mount.destination) < 0)
		at++;
	if (at < set->count && streq(set->items[at].destination, mount.destination)) {
		if (streq(set->items[at].source, mount.source) &&
		    set->items[at].read_only == mount.read_only)
			return 0;
		return explain(why, -EEXIST, "two mounts have the destination %s; leave one out",
			       mount.destination);
	}
	if (set->count == CONTROL_MAX_MOUNTS)
		return explain(why, -E2BIG, "there are more than %d mounts; share a common parent",
			       CONTROL_MAX_MOUNTS);
	set->items = xreallocarray(set->items, set->count + 1, sizeof(mount));
	memmove(set->items + at + 1, set->items + at, (set->count++ - at) * sizeof(mount));
	set->items[at] = mount;
	return 0;
}

static int add(struct mount_set *set, struct rule_set *rules, const struct request *request,
	       struct buf *why)
{
	struct mount_spec mount = { .read_only = request->read_only };
	autofree char *source = NULL;
	int err = path_make_absolute(request->source, request->flag, &source, why);

	if (err == 0)
		err = check_source(request, source, why);
	if (err < 0)
		return err;
	mount.source = mount.destination = path_spellings(source, &set->strings);
	if (request->destination) {
		char *destination = path_normalise(request->destination);

		strlist_add(&set->strings, destination);
		mount.destination = destination;
	}
	if (streq(mount.destination, "/"))
		return explain(why, -EINVAL, "%s cannot replace /; name a folder below it",
			       request->flag);
	rules_add_path(rules, RULE_SHOW, source,
		       rules_reason(rules, request->flag, request->typed));
	return insert(set, mount, why);
}

int mounts_add_bind(struct mount_set *set, struct rule_set *rules, const char *typed,
		    struct buf *why)
{
	struct request request = { .flag = "--mount", .typed = typed };
	autolist struct strlist fields = { 0 };
	int err = split_fields(typed, &fields);

	if (err < 0)
		return explain(why, err,
			       "--mount %s has a stray quote; quote a whole field, as in "
			       "\"source=a,b\"",
			       typed);
	for (size_t i = 0; i < fields.count && err == 0; i++)
		err = read_field(&request, fields.items[i], why);
	if (err == 0)
		err = check_fields(&request, why);
	return err < 0 ? err : add(set, rules, &request, why);
}

int mounts_add_share(struct mount_set *set, struct rule_set *rules, const char *typed,
		     struct buf *why)
{
	const struct request request = { .flag = "--share", .typed = typed, .source = typed };

	return add(set, rules, &request, why);
}

bool mounts_any_writable(const struct mount_set *set)
{
	for (size_t i = 0; i < set->count; i++) {
		if (!set->items[i].read_only)
			return true;
	}
	return false;
}
