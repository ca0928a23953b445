/* The rules for what the guest sees, as they are gathered for the sentry. */
#pragma once

#include "sentry/control.h"
#include "tools/runsbx/strlist.h"

/* Zeroed, it is empty. A `reason` is not copied: it is a constant, or from rules_reason(). */
struct rule_set {
	struct rule *items;
	size_t count, capacity;
	struct strlist strings;
};

void rules_free(struct rule_set *set);

/* "FLAG VALUE", quoted as for a shell. It lives as long as the set. */
const char *rules_reason(struct rule_set *set, const char *flag, const char *value);

/* Adds `rule` as it stands, with `pattern`, which came from malloc() and is taken over. */
void rules_add(struct rule_set *set, struct rule rule, char *pattern);

/* Adds a rule for `glob`, which may be empty, below the normalised and literal `folder`. */
void rules_add_below(struct rule_set *set, enum rule_kind kind, const char *folder,
		     const char *glob, const char *reason);

/* Adds a rule for each spelling of an absolute path: see path_spellings(). */
void rules_add_path(struct rule_set *set, enum rule_kind kind, const char *path,
		    const char *reason);

/* The rules for one --hide, and for one --show. */
int rules_hide(struct rule_set *set, const char *typed, struct buf *why);
int rules_show(struct rule_set *set, const char *typed, struct buf *why);

static inline bool has_wildcard(const char *glob)
{
	return strpbrk(glob, "*?[\\");
}
