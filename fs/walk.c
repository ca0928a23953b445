#include "fs/walk.h"

#include "fs/refusal.h"
#include "fs/trail.h"
#include "fs/view.h"

#define MAX_LINKS 40
#define WALK_SCOPED (WALK_BENEATH | WALK_IN_ROOT)

static const struct trail_hooks *trail;

void walk_set_trail(const struct trail_hooks *hooks)
{
	trail = hooks;
}

static void report_place(const struct walk *walk)
{
	if (trail)
		trail->reached(walk->dir, walk->kind == LAST_ROOT ? "" : walk->name);
}

int guest_path_set(struct guest_path *path, const char *text)
{
	path->dirfd = AT_FDCWD;
	return format_into(path->text, sizeof(path->text), "%s", text) < 0 ? -ENAMETOOLONG : 0;
}

void walk_end(struct walk *walk)
{
	node_put(walk->dir);
	node_put(walk->root);
	free(walk->spliced);
}

/* Takes over the reference to `dir`. */
static void enter(struct walk *walk, struct node *dir)
{
	node_put(walk->dir);
	walk->dir = dir;
}

static bool crosses_mount(const struct walk *walk, const struct node *to)
{
	return walk->flags & WALK_NO_XDEV && walk->dir && to->mount != walk->dir->mount;
}

static int jump_to_root(struct walk *walk)
{
	if (walk->flags & WALK_BENEATH || crosses_mount(walk, walk->root))
		return -EXDEV;
	enter(walk, node_get(walk->root));
	return 0;
}

static int starting_point(const struct actor *actor, int dirfd, struct node **out)
{
	if (dirfd != AT_FDCWD)
		return node_of_fd(actor, dirfd, out, NULL);
	*out = node_get(actor->fs->cwd);
	return 0;
}

static int walk_start(struct walk *walk, const struct guest_path *path)
{
	bool absolute = path->text[0] == '/';

	if (!path->text[0])
		return -ENOENT;
	walk->links_left = MAX_LINKS;
	walk->rest = path->text;
	if (!absolute || walk->flags & WALK_IN_ROOT) {
		int err = starting_point(walk->actor, path->dirfd, &walk->dir);

		if (err < 0)
			return err;
	}
	walk->root = node_get(walk->flags & WALK_SCOPED && walk->dir ? walk->dir
								     : walk->actor->fs->root);
	if (trail)
		trail->begun(absolute ? walk->root : walk->dir, path->text);
	return absolute ? jump_to_root(walk) : 0;
}

/* Moves the next component of `rest` to `name`. */
static int take_component(struct walk *walk)
{
	const char *start = walk->rest + strspn(walk->rest, "/");
	size_t length = strcspn(start, "/");

	if (!S_ISDIR(walk->dir->attr.mode))
		return -ENOTDIR;
	if (length && node_permission(walk->dir, walk->actor->cred, X_OK) < 0)
		return -EACCES;
	if (length > NAME_MAX)
		return -ENAMETOOLONG;
	memcpy(walk->name, start, length);
	walk->name[length] = '\0';
	walk->rest = start + length;
	walk->trailing_slash = *walk->rest == '/';

	if (length == 0)
		walk->kind = LAST_ROOT;
	else if (streq(walk->name, "."))
		walk->kind = LAST_DOT;
	else
		walk->kind = streq(walk->name, "..") ? LAST_DOT_DOT : LAST_NAME;
	return 0;
}

int walk_lookup(struct walk *walk, struct node **out)
{
	autonode struct node *node = NULL;
	struct node *dir = walk->dir;

	if (walk->kind == LAST_NAME) {
		int err = node_lookup(dir, walk->actor, walk->name, &node);

		if (err == -ENOENT)
			refuse_if_hidden(dir, walk->name);
		if (err < 0)
			return err;
	} else if (walk->kind == LAST_DOT_DOT && dir != walk->root && dir->parent) {
		node = node_get(dir->parent);
		view_publish(dir);
		view_publish(node);
	} else if (walk->kind == LAST_DOT_DOT && walk->flags & WALK_BENEATH) {
		return -EXDEV;
	} else {
		node = node_get(dir);
	}
	if (crosses_mount(walk, node))
		return -EXDEV;
	*out = take_ptr(&node);
	return 0;
}

static int follow_magic(struct walk *walk, struct node *link, struct node **out)
{
	autonode struct node *target = NULL;

	if (walk->flags & WALK_NO_MAGICLINKS)
		return -ELOOP;
	int err = link->ops->follow(link, walk->actor, &target);
	if (err < 0)
		return err;
	if (walk->flags & WALK_SCOPED || crosses_mount(walk, target))
		return -EXDEV;
	*out = take_ptr(&target);
	return 0;
}

/* Replaces *node by where a magic link leads, or by NULL once a link's text is in `rest`. */
static int follow(struct walk *walk, struct node **node)
{
	autonode struct node *link = take_ptr(node);
	char text[PATH_MAX];

	if (walk->flags & WALK_NO_SYMLINKS || walk->links_left-- == 0)
		return -ELOOP;
	if (link->ops->follow)
		return follow_magic(walk, link, node);

	int length = link->ops->readlink(link, walk->actor, text);
	if (length <= 0)
		return length < 0 ? length : -ENOENT;
	if (trail)
		trail->followed(link);

	char *spliced = xasprintf("%s%s", text, walk->rest);
	free(walk->spliced);
	walk->rest = walk->spliced = spliced;
	return text[0] == '/' ? jump_to_root(walk) : 0;
}

static int walk_middle(struct walk *walk)
{
	for (;;) {
		struct node *node;
		int err = take_component(walk);

		if (err < 0 || !walk->rest[strspn(walk->rest, "/")])
			return err;
		err = walk_lookup(walk, &node);
		if (err == 0 && S_ISLNK(node->attr.mode))
			err = follow(walk, &node);
		if (err < 0)
			return err;
		if (node)
			enter(walk, node);
	}
}

int walk_to_parent(struct walk *walk, const struct actor *actor, const struct guest_path *path,
		   unsigned int flags)
{
	walk->actor = actor;
	walk->flags = flags;

	int err = walk_start(walk, path);
	if (err == 0)
		err = walk_middle(walk);
	if (err == 0)
		report_place(walk);
	return err;
}

int walk_finish(struct walk *walk, struct node **out, bool *missing_last)
{
	autonode struct node *node = NULL;

	*missing_last = false;
	while (!node) {
		int err = walk_lookup(walk, &node);

		if (err < 0) {
			*missing_last = err == -ENOENT;
			report_place(walk);
			return err;
		}
		if (S_ISLNK(node->attr.mode) && (walk->flags & WALK_FOLLOW || walk->trailing_slash))
			err = follow(walk, &node);
		if (err == 0 && !node)
			err = walk_middle(walk);
		if (err < 0)
			return err;
	}
	if (trail)
		trail->reached(node, NULL);
	if ((walk->trailing_slash || walk->flags & WALK_DIRECTORY) && !S_ISDIR(node->attr.mode))
		return -ENOTDIR;
	*out = take_ptr(&node);
	return 0;
}

int vfs_lookup(const struct actor *actor, const struct guest_path *path, unsigned int flags,
	       struct node **out)
{
	autowalk struct walk walk = { 0 };
	bool missing_last;

	if (!path->text[0] && flags & WALK_EMPTY)
		return starting_point(actor, path->dirfd, out);

	int err = walk_to_parent(&walk, actor, path, flags);
	return err < 0 ? err : walk_finish(&walk, out, &missing_last);
}
