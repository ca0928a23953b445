#include "sentry/explain.h"

#include "fs/veil.h"
#include "fs/vfs.h"
#include "sentry/mounts.h"
#include "sentry/rootfs.h"
#include "sentry/sandbox.h"

/* Looks up as much of the path as exists. *missing gets the rest, which points into `text`. */
static int look_up(const struct actor *actor, const char *text, struct node **node,
		   const char **missing)
{
	struct guest_path path;
	bool hidden;

	if (guest_path_set(&path, text) < 0)
		return -ENAMETOOLONG;
	for (;;) {
		int err = vfs_lookup(actor, &path, WALK_FOLLOW, node);

		*missing = text + strlen(path.text);
		if (err != -ENOENT)
			return err;

		const char *reason = veil_take_reason(&hidden);
		if (hidden)
			sandbox_answer(&(struct verdict){ false, reason });

		char *slash = strrchr(path.text, '/');
		if (!slash || streq(path.text, "/"))
			return err;
		slash[slash == path.text] = '\0';
	}
}

static const char *treatment(const struct mount *mount)
{
	if (streq(mount->type, "share"))
		return mount->read_only ? "shared, read-only" : "shared: writes reach the host";
	if (!streq(mount->type, "overlay"))
		return "the sandbox's own, not the host's";
	return mount->read_only ? "read-only" : "writes stay in memory";
}

void explain_path(const struct sandbox_config *config, const char *path)
{
	struct tree tree = mounts_build(rootfs_open(&config->rootfs), config);
	struct fs_context fs = { .root = tree.root, .cwd = tree.root };
	const struct actor actor = { .cred = cred_new(0, 0), .fs = &fs };
	char found[PATH_MAX], whole[2 * PATH_MAX], text[PATH_MAX];
	const char *missing = "";
	struct node *node = NULL;
	bool hidden;

	int err = look_up(&actor, path, &node, &missing);
	if (err >= 0)
		err = node_path(node, tree.root, found);
	if (err < 0)
		sandbox_answer(&(struct verdict){ false, strerror(-err) });

	/* By name too: a rule holds whether or not its file exists yet. */
	veil_take_reason(&hidden);
	format_into(whole, sizeof(whole), "%s/%s", found, missing);
	err = veil_descend_path(tree.veil, whole, NULL);

	const char *reason = veil_take_reason(&hidden);
	if (err < 0 && (missing[0] || node->mount == tree.root->mount))
		sandbox_answer(&(struct verdict){ false, reason });
	format_into(text, sizeof(text), "%s; %s", reason && !hidden ? reason : "no rule hides it",
		    treatment(node->mount));
	sandbox_answer(&(struct verdict){ true, text });
}
