/* The `view` and `show` lines of a derived policy. */
#include <fnmatch.h>
#include <sys/stat.h>

#include "tools/audit/trial.h"
#include "tools/runsbx/paths.h"
#include "tools/runsbx/policy_file.h"

/* With more than this to show in one folder, the policy names the folder. */
#define MAX_SIBLINGS 8

static bool has_below(json_t *set, const char *folder)
{
	const char *path;
	json_t *unused;

	json_object_foreach(set, path, unused)
	{
		if (!streq(path, folder) && path_is_within(path, folder))
			return true;
	}
	return false;
}

/* Whether the project view has all of `path`. */
static bool is_included(const struct trial *trial, const char *path)
{
	if (path_is_within(path, "/proc") || path_is_within(path, "/sys") ||
	    path_is_within(path, "/dev"))
		return true;
	for (size_t i = 0; i < trial->view.count; i++) {
		const struct rule *rule = &trial->view.items[i];

		if (rule->kind == RULE_INCLUDE &&
		    (rule->literal
			     ? path_is_within(path, rule->pattern)
			     : fnmatch(rule->pattern, path, FNM_PATHNAME | FNM_LEADING_DIR) == 0))
			return true;
	}
	return false;
}

/* Whether it has that, or some part of it. */
static bool is_in_view(const struct trial *trial, const char *path)
{
	for (size_t i = 0; i < trial->view.count; i++) {
		if (path_is_within(trial->view.items[i].pattern, path))
			return true;
	}
	return is_included(trial, path);
}

/* A folder on the way to a grant can be used, and yet the rest of it was out of sight. */
static bool was_whole_in_sight(const struct trial *trial, const char *path)
{
	return trial->saw_host || find_above(trial->granted, path);
}

/* Only the user's own --show may lift these rules. */
static bool is_hidden_by_default(const struct trial *trial, const char *path)
{
	autoveil struct veil *below = NULL;

	return veil_descend_path(trial->credentials, path, &below) < 0;
}

static bool needs_showing(const struct trial *trial, const char *path)
{
	autofree char *normal = path_normalise(path);
	struct stat st;

	return streq(path, normal) && !is_in_view(trial, path) && lstat(path, &st) == 0 &&
	       !has_below(trial->mounts, path);
}

static bool lifts_a_default(const struct trial *trial, const char *path)
{
	autolist struct strlist spellings = { 0 };

	path_spellings(path, &spellings);
	for (size_t i = 0; i < spellings.count; i++) {
		if (is_hidden_by_default(trial, spellings.items[i]))
			return true;
	}
	return false;
}

static char *folder_of(const char *path)
{
	return xasprintf("%.*s", (int)MAX(strrchr(path, '/') - path, 1), path);
}

/* Replaces many paths in one folder by that folder, unless the view has part of it already. */
static bool merge_siblings(const struct trial *trial, json_t *shown)
{
	json_auto_t *counts = json_object();
	const char *path;
	json_t *value;
	bool merged = false;

	json_object_foreach(shown, path, value)
	{
		autofree char *folder = folder_of(path);
		const json_int_t count = json_integer_value(json_object_get(counts, folder));

		if (!find_above(shown, folder))
			json_object_set_new_nocheck(counts, folder, json_integer(count + 1));
	}
	json_object_foreach(counts, path, value)
	{
		if (json_integer_value(value) > MAX_SIBLINGS && !is_in_view(trial, path) &&
		    was_whole_in_sight(trial, path)) {
			set_add(shown, path);
			merged = true;
		}
	}
	return merged;
}

static void show(const struct trial *trial, json_t *shown, const char *path)
{
	const char *grant;
	json_t *unused;

	if (!needs_showing(trial, path) || lifts_a_default(trial, path))
		return;
	if (was_whole_in_sight(trial, path)) {
		set_add(shown, path);
		return;
	}
	json_object_foreach(trial->granted, grant, unused)
	{
		if (path_is_within(grant, path) && !lifts_a_default(trial, grant))
			set_add(shown, grant);
	}
}

/* To show a symlink is to show all that it leads to, so this goes through it to what has been. */
static void show_link(const struct trial *trial, json_t *shown, const char *link)
{
	autofree char *target = path_resolve(link);
	const char *path;
	json_t *unused;

	json_object_foreach(trial->paths, path, unused)
	{
		if (!path_is_within(path, target) ||
		    !(find_above(shown, path) || is_included(trial, path)))
			continue;

		const char *rest = path + strlen(target);
		autofree char *spelled = path_join(link, rest + strspn(rest, "/"));

		if (!lifts_a_default(trial, spelled)) {
			set_add(shown, spelled);
			return;
		}
	}
}

/* A folder above something that is shown can be passed through, and needs no more unless listed. */
static json_t *paths_to_show(const struct trial *trial)
{
	json_auto_t *passed = json_object();
	json_t *shown = json_object(), *value;
	const char *path;

	json_object_foreach(trial->paths, path, value)
	{
		autofree char *folder = xstrdup(path);

		for (char *slash; (slash = strrchr(folder, '/')); set_add(passed, folder))
			*slash = '\0';
	}
	json_object_foreach(trial->paths, path, value)
	{
		if (!json_object_get(passed, path) || json_is_true(value))
			show(trial, shown, path);
	}
	while (merge_siblings(trial, shown))
		continue;
	json_object_foreach(trial->links, path, value)
	{
		if (needs_showing(trial, path) && !find_above(shown, path))
			show_link(trial, shown, path);
	}
	return shown;
}

void view_put(const struct trial *trial, struct buf *out)
{
	json_auto_t *shown = paths_to_show(trial);
	const char *path;
	json_t *unused;

	policy_append(out, "view", "project");
	json_object_foreach(shown, path, unused)
	{
		autofree char *folder = folder_of(path);

		if (!find_above(shown, folder))
			policy_append(out, "show", path);
	}
}

bool view_keeps_grant(const struct trial *trial, const char *typed)
{
	autobuf struct buf ignored = { 0 };
	autofree char *absolute = NULL;

	if (path_make_absolute(typed, "", &absolute, &ignored) < 0)
		return true;

	autofree char *path = path_resolve(absolute);
	return (trial->has_own_root || lifts_a_default(trial, absolute)) &&
	       (json_object_get(trial->paths, path) || has_below(trial->paths, path));
}

void view_note_grant(struct trial *trial, const char *typed)
{
	autolist struct strlist spellings = { 0 };
	autobuf struct buf ignored = { 0 };
	autofree char *absolute = NULL;

	if (path_make_absolute(typed, "", &absolute, &ignored) < 0)
		return;
	path_spellings(absolute, &spellings);
	for (size_t i = 0; i < spellings.count; i++)
		set_add(trial->granted, spellings.items[i]);
}
