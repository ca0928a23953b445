#include "tools/runsbx/environment.h"

#include <fnmatch.h>

#include "tools/runsbx/envfile.h"
#include "tools/runsbx/textfile.h"

/* A variable, and its place among all that were given. */
struct candidate {
	const char *entry;
	size_t rank;
};

static bool is_allowed(const char *entry)
{
	static const char *const prefixes[] = {
		"PATH=", "HOME=", "USER=", "TERM=", "TZ=", "LANG=", "LC_", "CI=",
	};

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
		if (skip_prefix(entry, prefixes[i]))
			return true;
	}
	return false;
}

/* An item that is a plain name matches itself, and one with a value matches nothing. */
static bool matches_any(const struct strlist *patterns, const char *entry)
{
	if (patterns->count == 0)
		return false;

	autofree char *name = xasprintf("%.*s", (int)strcspn(entry, "="), entry);
	for (size_t i = 0; i < patterns->count; i++) {
		if (!strchr(patterns->items[i], '=') && fnmatch(patterns->items[i], name, 0) == 0)
			return true;
	}
	return false;
}

/* A pattern widens the allow-list, so whatever sets a variable by name goes before it. */
static bool passes(const struct environment *environment, const struct options *options,
		   const char *entry)
{
	if (!strchr(entry, '=') || matches_any(&options->dropped_env, entry))
		return false;
	return (!environment->only_entries && is_allowed(entry)) ||
	       matches_any(&options->env, entry);
}

/* "NAME=VALUE" itself, or the caller's entry for a bare "NAME", or NULL if there is none. */
static const char *resolve(const char *entry, char *const *caller)
{
	if (strchr(entry, '='))
		return entry;
	for (; *caller; caller++) {
		const char *rest = skip_prefix(*caller, entry);

		if (rest && *rest == '=')
			return *caller;
	}
	return NULL;
}

static int compare_names(const char *a, const char *b)
{
	return strncmp(a, b, strcspn(a, "=") + 1);
}

static int compare_candidates(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;
	int order = compare_names(a->entry, b->entry);

	return order ? order : (a->rank > b->rank) - (a->rank < b->rank);
}

/* Sorting finds the repeats quickly even in the largest file. */
static const char **last_of_each_name(struct candidate *candidates, size_t count)
{
	const char **envp = xcalloc(count + 1, sizeof(*envp));
	size_t kept = 0;

	for (size_t i = 0; i < count; i++)
		candidates[i].rank = i;
	qsort(candidates, count, sizeof(*candidates), compare_candidates);
	for (size_t i = 0; i < count; i++) {
		if (i + 1 == count || compare_names(candidates[i].entry, candidates[i + 1].entry))
			envp[kept++] = candidates[i].entry;
	}
	return envp;
}

static int collect_entries(struct strlist *entries, const struct options *options, struct buf *why)
{
	for (size_t i = 0; i < options->env_files.count; i++) {
		const char *path = options->env_files.items[i];
		autobuf struct buf text = { 0 };
		int err = textfile_read(path, &text, why);

		if (err == 0)
			err = envfile_parse(path, text.data, entries, why);
		if (err < 0)
			return err;
	}
	for (size_t i = 0; i < options->env.count; i++)
		strlist_add(entries, xstrdup(options->env.items[i]));
	return 0;
}

int environment_build(struct environment *environment, const struct options *options,
		      char *const *caller, struct buf *why)
{
	struct strlist *entries = &environment->entries;
	size_t inherited = 0, count = 0;
	int err = collect_entries(entries, options, why);

	if (err < 0)
		return err;
	for (size_t i = 0; i < environment->placeholders.count; i++)
		strlist_add(entries, xstrdup(environment->placeholders.items[i]));
	while (caller[inherited])
		inherited++;

	autofree struct candidate *candidates =
		xcalloc(inherited + entries->count, sizeof(*candidates));

	/* Backwards, since getenv() finds the first of a name that is there twice. */
	while (inherited-- > 0) {
		if (passes(environment, options, caller[inherited]))
			candidates[count++].entry = caller[inherited];
	}
	for (size_t i = 0; i < entries->count; i++) {
		const char *entry = resolve(entries->items[i], caller);

		if (!entry)
			continue;
		environment->sets_home |= skip_prefix(entry, "HOME=") != NULL;
		environment->sets_user |= skip_prefix(entry, "USER=") != NULL;
		candidates[count++].entry = entry;
	}
	environment->envp = last_of_each_name(candidates, count);
	return 0;
}

void environment_free(struct environment *environment)
{
	free(take_ptr(&environment->envp));
	strlist_free(&environment->entries);
	strlist_free(&environment->placeholders);
}
