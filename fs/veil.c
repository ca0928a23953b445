#include "fs/veil.h"

#include "platform/buf.h"

#include <fnmatch.h>
#include <limits.h>

#define KIND_BIT(kind) (1U << (kind))
#define HIDING_KINDS (KIND_BIT(RULE_HIDE) | KIND_BIT(RULE_HIDE_DEFAULT))
#define VIEW_KINDS (KIND_BIT(RULE_SHOW) | KIND_BIT(RULE_INCLUDE) | KIND_BIT(RULE_PASSAGE))

enum match {
	MATCH_NAME,
	MATCH_PATTERN,
	MATCH_ANY_DEPTH,
};

/* The rules, as a tree of their components. */
struct step {
	struct step *children, *sibling;
	enum match match;
	const struct rule *ending[RULE_PASSAGE + 1];
	unsigned int kinds; /* of the rules that end here or below */
	char name[];
};

struct veil {
	unsigned int refs;
	/* Set in a folder that shows only because something below it is to be shown. */
	const char *hidden_by_default;
	bool outside_view;
	size_t count;
	const struct step *steps[];
};

static const char outside_view_reason[] = "outside --view project";

static const char *last_reason;
static bool last_hidden;

/* Kept so that the tree stays reachable. */
static struct step *top;

static struct step *step_for(struct step **children, const char *name, size_t length, bool literal)
{
	enum match match = literal || strcspn(name, "*?[\\") >= length ? MATCH_NAME : MATCH_PATTERN;
	struct step *step;

	if (match == MATCH_PATTERN && length == 2 && skip_prefix(name, "**"))
		match = MATCH_ANY_DEPTH;
	for (step = *children; step; step = step->sibling) {
		if (step->match == match && strncmp(step->name, name, length) == 0 &&
		    !step->name[length])
			return step;
	}
	step = xcalloc(1, sizeof(*step) + length + 1);
	memcpy(step->name, name, length);
	step->match = match;
	step->sibling = *children;
	*children = step;
	return step;
}

static void add_rule(struct step *step, const struct rule *rule)
{
	for (const char *rest = rule->pattern;;) {
		step->kinds |= KIND_BIT(rule->kind);
		rest += strspn(rest, "/");

		size_t length = strcspn(rest, "/");
		if (length == 0)
			break;
		step = step_for(&step->children, rest, length, rule->literal);
		rest += length;
	}
	if (!step->ending[rule->kind])
		step->ending[rule->kind] = rule;
}

static const struct step **steps_in(const struct buf *set, size_t *count)
{
	*count = set->length / sizeof(struct step *);
	return (void *)set->data;
}

static bool contains(const struct step *const *steps, size_t count, const struct step *step)
{
	for (size_t i = 0; i < count; i++) {
		if (steps[i] == step)
			return true;
	}
	return false;
}

static void add_step(struct buf *set, const struct step *step)
{
	size_t count;
	const struct step **steps = steps_in(set, &count);

	if (!contains(steps, count, step))
		buf_append(set, &step, sizeof(struct step *));
}

/* "**" also stands for no component at all. */
static void add_empty_matches(struct buf *set)
{
	size_t count;

	for (size_t i = 0; steps_in(set, &count) && i < count; i++) {
		for (const struct step *child = steps_in(set, &count)[i]->children; child;
		     child = child->sibling) {
			if (child->match == MATCH_ANY_DEPTH)
				add_step(set, child);
		}
	}
}

static struct veil *veil_new(const struct veil *state, const struct buf *set)
{
	struct veil *veil = xcalloc(1, sizeof(*veil) + set->length);
	const struct step **steps = steps_in(set, &veil->count);

	veil->refs = 1;
	veil->hidden_by_default = state->hidden_by_default;
	veil->outside_view = state->outside_view;
	for (size_t i = 0; i < veil->count; i++)
		veil->steps[i] = steps[i];
	return veil;
}

static int hide(const char *reason)
{
	last_reason = reason;
	last_hidden = true;
	return -ENOENT;
}

/* Updates `state` by the rules that end at one of the steps in `set`. */
static int judge(struct veil *state, const struct buf *set)
{
	const struct rule *ending[RULE_PASSAGE + 1] = { 0 };
	unsigned int kinds = 0;
	size_t count;
	const struct step **steps = steps_in(set, &count);

	for (size_t i = 0; i < count; i++) {
		kinds |= steps[i]->kinds;
		for (size_t kind = 0; kind < ARRAY_SIZE(ending); kind++)
			ending[kind] = ending[kind] ? ending[kind] : steps[i]->ending[kind];
	}
	if (ending[RULE_HIDE])
		return hide(ending[RULE_HIDE]->reason);
	if (ending[RULE_HIDE_DEFAULT])
		state->hidden_by_default = ending[RULE_HIDE_DEFAULT]->reason;
	if (ending[RULE_SHOW])
		state->hidden_by_default = NULL;
	if (ending[RULE_SHOW] || ending[RULE_INCLUDE]) {
		state->outside_view = false;
		last_reason = ending[ending[RULE_SHOW] ? RULE_SHOW : RULE_INCLUDE]->reason;
		last_hidden = false;
	}
	if (state->hidden_by_default && !(kinds & KIND_BIT(RULE_SHOW)))
		return hide(state->hidden_by_default);
	return state->outside_view && !(kinds & VIEW_KINDS) ? hide(outside_view_reason) : 0;
}

struct veil *veil_compile(const struct rule *rules, size_t count, bool project_view)
{
	struct veil state = { .outside_view = project_view };
	autobuf struct buf set = { 0 };
	struct step *root = xcalloc(1, sizeof(*root) + 1);

	root->sibling = top;
	top = root;
	for (size_t i = 0; i < count; i++)
		add_rule(root, &rules[i]);
	add_step(&set, root);
	add_empty_matches(&set);
	if (judge(&state, &set) < 0) {
		/* The root itself cannot be hidden, so all that is in it is. */
		state.hidden_by_default = last_reason;
		buf_truncate(&set, 0);
	}
	return veil_new(&state, &set);
}

/* Hiding ignores case, as some of the host's file systems do. */
static bool matches(const struct step *step, const char *name)
{
	bool any_case = step->kinds & HIDING_KINDS;

	if (step->match == MATCH_NAME)
		return (any_case ? strcasecmp(step->name, name) : strcmp(step->name, name)) == 0;
	return step->match == MATCH_PATTERN &&
	       fnmatch(step->name, name, any_case ? FNM_CASEFOLD : 0) == 0;
}

static bool is_same(const struct veil *veil, const struct veil *state, const struct buf *set)
{
	return veil->hidden_by_default == state->hidden_by_default &&
	       veil->outside_view == state->outside_view &&
	       set->length == veil->count * sizeof(struct step *) &&
	       (!set->length || memcmp(set->data, veil->steps, set->length) == 0);
}

int veil_descend(struct veil *dir, const char *name, struct veil **out)
{
	autobuf struct buf set = { 0 };

	if (out)
		*out = NULL;
	if (!dir)
		return 0;
	for (size_t i = 0; i < dir->count; i++) {
		const struct step *parent = dir->steps[i];

		if (parent->match == MATCH_ANY_DEPTH)
			add_step(&set, parent);
		for (const struct step *step = parent->children; step; step = step->sibling) {
			if (matches(step, name))
				add_step(&set, step);
		}
	}
	add_empty_matches(&set);

	struct veil state = *dir;
	int err = judge(&state, &set);
	if (err < 0 || !out || !set.length)
		return err;
	if (is_same(dir, &state, &set)) {
		dir->refs++;
		*out = dir;
	} else {
		*out = veil_new(&state, &set);
	}
	return 0;
}

int veil_descend_path(struct veil *root, const char *path, struct veil **out)
{
	autofree char *copy = xstrdup(path);
	autoveil struct veil *veil = veil_merge(root, NULL);
	char *rest = copy;

	for (const char *name; (name = strsep(&rest, "/"));) {
		struct veil *next;

		if (!name[0])
			continue;
		int err = veil_descend(veil, name, &next);
		if (err < 0)
			return err;
		veil_put(veil);
		veil = next;
	}
	if (out)
		*out = take_ptr(&veil);
	return 0;
}

struct veil *veil_merge(const struct veil *a, const struct veil *b)
{
	const struct veil *both[] = { a, b };
	autobuf struct buf set = { 0 };
	const struct veil state = { .hidden_by_default = a ? a->hidden_by_default : NULL,
				    .outside_view = a && a->outside_view };

	for (size_t i = 0; i < ARRAY_SIZE(both); i++) {
		for (size_t j = 0; both[i] && j < both[i]->count; j++)
			add_step(&set, both[i]->steps[j]);
	}
	return a || b ? veil_new(&state, &set) : NULL;
}

bool veil_covers(const struct veil *now, const struct veil *old)
{
	if (!old)
		return true;
	if (old->hidden_by_default || old->outside_view)
		return false;
	for (size_t i = 0; i < old->count; i++) {
		if (old->steps[i]->kinds & HIDING_KINDS &&
		    !(now && contains(now->steps, now->count, old->steps[i])))
			return false;
	}
	return true;
}

void veil_put(struct veil *veil)
{
	if (veil && --veil->refs == 0)
		free(veil);
}

const char *veil_reason(struct veil *dir, const char *name)
{
	return veil_descend(dir, name, NULL) < 0 ? last_reason : NULL;
}

const char *veil_take_reason(bool *hidden)
{
	*hidden = last_reason && last_hidden;
	return take_ptr(&last_reason);
}
