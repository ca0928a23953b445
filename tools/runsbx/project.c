#include "tools/runsbx/project.h"

#include <fnmatch.h>

#include "tools/runsbx/paths.h"

#define REASON(what) "--view project: " what

static const char *const system_folders[] = {
	"/usr",
	"/bin",
	"/sbin",
	"/etc",
	"/opt",
	"/nix",
	"/snap",
	"/var/lib/dpkg",
	"/var/lib/rpm",
	"/var/lib/pacman",
	"/var/lib/alternatives",
	"/var/cache/fontconfig",
	"/var/cache/fonts",
};

static const char *const passages[] = { "/tmp", "/var/tmp", "/run", "/var/run" };

/* What lies beside a bin folder here is other people's, or other programs', and not a toolchain. */
static const char *const too_broad[] = {
	"/", "/home", "/home/*", "/root", "/tmp", "/var", "/var/tmp", "/run", "/mnt", "/srv",
};

/* Where the programs in ~/.local/bin keep the rest of themselves. */
static const char *const local_toolchains[] = { "lib", "pipx", "share/pipx", "share/uv/tools",
						"share/uv/python" };

static const char *find_variable(const char *const *envp, const char *prefix)
{
	for (; *envp; envp++) {
		const char *value = skip_prefix(*envp, prefix);

		if (value)
			return value;
	}
	return NULL;
}

static const char *last_name(const char *path)
{
	return strrchr(path, '/') + 1;
}

static bool is_too_broad(const char *path)
{
	autolist struct strlist spellings = { 0 };
	const char *real = path_spellings(path, &spellings), *home = home_folder();

	for (size_t i = 0; i < spellings.count; i++) {
		if (streq(last_name(spellings.items[i]), ".local"))
			return true;
		for (size_t j = 0; j < ARRAY_SIZE(too_broad); j++) {
			if (fnmatch(too_broad[j], spellings.items[i], FNM_PATHNAME) == 0)
				return true;
		}
	}
	return home && path_is_within(path_spellings(home, &spellings), real);
}

static void include_toolchain(struct rule_set *set, const char *folder, const char *name)
{
	autofree char *path = path_join(folder, name);

	if (!is_too_broad(path))
		rules_add_path(set, RULE_INCLUDE, path, REASON("a toolchain on PATH"));
}

static void include_path_entry(struct rule_set *set, const char *entry)
{
	autofree char *folder = path_normalise(entry);
	autofree char *above = path_join(folder, "..");
	autofree char *parent = path_normalise(above);

	include_toolchain(set, entry, "");
	if (!streq(last_name(folder), "bin") && !streq(last_name(folder), "shims"))
		return;
	include_toolchain(set, parent, "");
	if (streq(last_name(parent), ".cargo"))
		include_toolchain(set, parent, "../.rustup");
	else if (streq(last_name(parent), "cargo"))
		include_toolchain(set, parent, "../rustup");
	if (!streq(last_name(parent), ".local"))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(local_toolchains); i++)
		include_toolchain(set, parent, local_toolchains[i]);
}

static void include_toolchains(struct rule_set *set, const char *const *envp)
{
	const char *path = find_variable(envp, "PATH=");
	const char *rustup = find_variable(envp, "RUSTUP_HOME=");
	autofree char *list = xstrdup(path ? path : "");

	for (char *rest = list; rest;) {
		const char *entry = strsep(&rest, ":");

		if (entry[0] == '/')
			include_path_entry(set, entry);
	}
	if (rustup && rustup[0] == '/')
		include_toolchain(set, rustup, "");
}

void project_add_rules(struct rule_set *set, const char *const *envp, const char *workdir)
{
	const char *home = home_folder();

	rules_add_path(set, RULE_INCLUDE, workdir, REASON("the working folder"));
	for (size_t i = 0; i < ARRAY_SIZE(system_folders); i++)
		rules_add_path(set, RULE_INCLUDE, system_folders[i], REASON("a system folder"));
	rules_add_below(set, RULE_INCLUDE, "/", "lib*", REASON("a system folder"));
	include_toolchains(set, envp);
	for (size_t i = 0; i < ARRAY_SIZE(passages); i++)
		rules_add_path(set, RULE_PASSAGE, passages[i], REASON("an empty folder"));
	if (home)
		rules_add_path(set, RULE_PASSAGE, home, REASON("an empty folder"));
}
