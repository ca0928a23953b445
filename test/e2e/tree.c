#include "test/e2e/tree.h"

#include <sys/stat.h>

static void make_parents(char *path, size_t from)
{
	for (char *slash = path + from; (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		cr_assert(mkdir(path, 0755) == 0 || errno == EEXIST, "cannot make %s: %m", path);
		*slash = '/';
	}
}

const char *scratch_tree(const char *const *entries)
{
	const char *folder = scratch_folder(USER_CALLER);

	for (; *entries; entries++) {
		char *path = xasprintf("%s/%s", folder, *entries), *arrow = strstr(path, " -> ");

		if (arrow)
			*arrow = '\0';
		make_parents(path, strlen(folder));
		if (arrow)
			cr_assert(symlink(arrow + strlen(" -> "), path) == 0);
		else if (!path_exists(path))
			write_file(path, xasprintf("%s\n", *entries), 0644);
	}
	return folder;
}

const char *const *sandboxed_script(const char *const *flags, const char *script)
{
	return join_words(join_words(WORDS(RUNSBX), flags), WORDS("--", "sh", "-euc", script));
}
