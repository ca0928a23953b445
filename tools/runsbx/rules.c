#include "tools/runsbx/rules.h"

#include "tools/runsbx/message.h"
#include "tools/runsbx/paths.h"

void rules_free(struct rule_set *set)
{
	free(set->items);
	strlist_free(&set->strings);
	*set = (struct rule_set){ 0 };
}

const char *rules_reason(struct rule_set *set, const char *flag, const char *value)
{
	struct buf reason = { 0 };

	buf_printf(&reason, "%s ", flag);
	append_shell_word(&reason, value);
	strlist_add(&set->strings, reason.data);
	return reason.data;
}

void rules_add(struct rule_set *set, struct rule rule, char *pattern)
{
	if (set->count == set->capacity) {
		set->capacity = MAX(set->capacity * 2, 512);
		set->items = xreallocarray(set->items, set->capacity, sizeof(*set->items));
	}
	strlist_add(&set->strings, pattern);
	rule.pattern = pattern;
	set->items[set->count++] = rule;
}

void rules_add_below(struct rule_set *set, enum rule_kind kind, const char *folder,
		     const char *glob, const char *reason)
{
	const struct rule rule = { .kind = kind, .literal = !has_wildcard(glob), .reason = reason };
	autobuf struct buf escaped = { 0 };

	if (!rule.literal && has_wildcard(folder)) {
		for (; *folder; folder++)
			buf_printf(&escaped, "%s%c", strchr("*?[\\", *folder) ? "\\" : "", *folder);
		folder = escaped.data;
	}
	rules_add(set, rule, path_join(folder, glob));
}

static void add_spellings(struct rule_set *set, enum rule_kind kind, const char *folder,
			  const char *glob, const char *reason)
{
	autolist struct strlist spellings = { 0 };

	path_spellings(folder, &spellings);
	for (size_t i = 0; i < spellings.count; i++)
		rules_add_below(set, kind, spellings.items[i], glob, reason);
}

void rules_add_path(struct rule_set *set, enum rule_kind kind, const char *path, const char *reason)
{
	add_spellings(set, kind, path, "", reason);
}

/* Whether a glob is one name, and so stands for that name in any folder. */
static bool is_bare_name(const char *glob)
{
	const size_t length = strcspn(glob, "/");
	autofree char *name = xasprintf("%.*s", (int)length, glob);

	return length > 0 && !glob[length + strspn(glob + length, "/")] && !streq(name, ".") &&
	       !streq(name, "..") && !streq(name, "~");
}

/* The first component that has a wildcard, or the end. */
static const char *skip_literal_components(const char *glob)
{
	const char *wildcard = strpbrk(glob, "*?[\\");

	if (!wildcard)
		return glob + strlen(glob);
	while (wildcard > glob && wildcard[-1] != '/')
		wildcard--;
	return wildcard;
}

int rules_hide(struct rule_set *set, const char *typed, struct buf *why)
{
	autofree char *anywhere = is_bare_name(typed) ? path_join("/**", typed) : NULL;
	const char *rest = anywhere ? anywhere : typed;
	autofree char *start = NULL;
	int err = path_find_start(&rest, "--hide", &start, why);

	if (err < 0)
		return err;

	const char *wild = skip_literal_components(rest);
	autofree char *enclosed = xasprintf("/%s/", wild);
	if (strstr(enclosed, "/../"))
		return explain(why, -EINVAL,
			       "--hide %s has .. after a wildcard; name the folder without it",
			       typed);

	autofree char *folder = xasprintf("%s/%.*s", start, (int)(wild - rest), rest);
	autofree char *glob = path_normalise(enclosed);
	add_spellings(set, RULE_HIDE, folder, glob + 1, rules_reason(set, "--hide", typed));
	if (streq(set->items[set->count - 1].pattern, "/"))
		return explain(why, -EINVAL, "--hide %s would hide every file; try --view project",
			       typed);
	return 0;
}

int rules_show(struct rule_set *set, const char *typed, struct buf *why)
{
	autofree char *path = NULL;
	int err = path_make_absolute(typed, "--show", &path, why);

	if (err == 0)
		rules_add_path(set, RULE_SHOW, path, rules_reason(set, "--show", typed));
	return err;
}
