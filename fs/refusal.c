#include "fs/refusal.h"

#include "platform/denial.h"

#include <fnmatch.h>

#define SUBJECT_SIZE (PATH_MAX + NAME_MAX + 1)

static void write_path(const struct node *node, const char *name, char path[SUBJECT_SIZE])
{
	const struct mount *top = list_first(mount_table(), struct mount, link);

	if (!top || node_path(node, top->root, path) < 0)
		format_into(path, SUBJECT_SIZE, "...");

	const size_t length = streq(path, "/") ? 0 : strlen(path);
	if (name)
		format_into(path + length, SUBJECT_SIZE - length, "/%s", name);
}

/* Caches and name services, for each of which the libraries that try it have another way. */
static bool is_optional(const char *path)
{
	static const char *const patterns[] = {
		"*/__pycache__",         "*/__pycache__/*",        "*/run/nscd/socket",
		"/run/systemd/userdb/*", "/run/systemd/resolve/*", "/var/lib/sss/pipes/*",
	};

	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++) {
		if (fnmatch(patterns[i], path, 0) == 0)
			return true;
	}
	return false;
}

void refuse_if_hidden(struct node *dir, const char *name)
{
	const char *rule =
		denial_caller() && dir->ops->conceals ? dir->ops->conceals(dir, name) : NULL;
	char path[SUBJECT_SIZE], folder[PATH_MAX];

	if (!rule)
		return;
	write_path(dir, name, path);

	const bool moved = dir->ops->host_path && dir->ops->host_path(dir, folder) > 0;
	autofree char *on_host = moved ? xasprintf("%s/%s", folder, name) : xstrdup(path);

	/* --show lifts neither what a flag of the user's hides, nor runsbx's own state. */
	const bool liftable =
		skip_prefix(rule, "hidden by default") || skip_prefix(rule, "outside");
	deny((struct denial){ DENIAL_HIDDEN, path, rule, liftable ? "--show" : NULL,
			      liftable ? on_host : NULL, .harmless = is_optional(path) });
}

int refuse_write(const struct node *node, const char *name)
{
	char path[SUBJECT_SIZE];
	struct denial denial = { DENIAL_READ_ONLY, path, .rule = "it is the sandbox's own" };

	if (!denial_caller())
		return -EROFS;
	write_path(node, name, path);
	if (streq(node->mount->type, "overlay")) {
		denial.rule = "--read-only";
		denial.flag = "--write";
	} else if (streq(node->mount->type, "share")) {
		denial.rule = "its --mount is readonly";
	}
	denial.harmless = is_optional(path);
	deny(denial);
	return -EROFS;
}

void refuse_inert(const struct node *node)
{
	char path[SUBJECT_SIZE];

	if (!denial_caller())
		return;
	write_path(node, NULL, path);
	deny((struct denial){ DENIAL_INERT, path, "the host's sockets and devices are out of reach",
			      .harmless = is_optional(path) });
}
