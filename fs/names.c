/* Making, linking, removing and renaming. */
#include "fs/refusal.h"
#include "fs/walk.h"

#include <stdio.h>
#include <sys/inotify.h>

#define MAX_HARD_LINKS 65000

static int may_create(const struct actor *actor, const struct node *dir)
{
	if (dir->attr.nlink == 0)
		return -ENOENT;
	return vfs_access(dir, actor->cred, W_OK | X_OK);
}

static int may_remove(const struct actor *actor, const struct node *dir, const struct node *node,
		      bool as_dir)
{
	int err = vfs_access(dir, actor->cred, W_OK | X_OK);

	if (err < 0)
		return err;
	if (dir->attr.mode & S_ISVTX && dir->attr.uid != actor->cred->uid.fs &&
	    !node_owned_by(node, actor->cred))
		return -EPERM;
	if (as_dir != S_ISDIR(node->attr.mode))
		return as_dir ? -ENOTDIR : -EISDIR;
	return node->mount == dir->mount ? 0 : -EBUSY;
}

static void apply_ownership(const struct actor *actor, const struct node *dir,
			    struct node_spec *spec)
{
	const struct cred *cred = actor->cred;
	bool inherits_group = dir->attr.mode & S_ISGID;

	spec->uid = cred->uid.fs;
	spec->gid = inherits_group ? dir->attr.gid : cred->gid.fs;
	if (S_ISDIR(spec->mode) && inherits_group)
		spec->mode |= S_ISGID;
	else if (spec->mode & S_IXGRP && !cred_in_group(cred, spec->gid) &&
		 !cred_capable(cred, CAP_FSETID))
		spec->mode &= ~(mode_t)S_ISGID;
	if (!S_ISLNK(spec->mode))
		spec->mode &= ~actor->fs->umask;
}

int create_in(const struct actor *actor, struct node *dir, const char *name, struct node_spec spec,
	      struct node **out)
{
	int err = may_create(actor, dir);

	if (err < 0)
		return err == -EROFS ? refuse_write(dir, name) : err;
	if ((S_ISCHR(spec.mode) || S_ISBLK(spec.mode)) && !cred_capable(actor->cred, CAP_MKNOD))
		return -EPERM;
	if (!dir->ops->create)
		return name ? -EACCES : -EOPNOTSUPP;

	apply_ownership(actor, dir, &spec);
	err = dir->ops->create(dir, name, &spec, out);
	if (err == 0 && name)
		node_notify_one(dir, IN_CREATE, *out, name, 0);
	return err;
}

/* Walks to a name that must be free. */
static int walk_to_new(struct walk *walk, const struct actor *actor, const struct guest_path *path,
		       bool for_dir)
{
	autonode struct node *existing = NULL;
	int err = walk_to_parent(walk, actor, path, 0);

	if (err < 0)
		return err;
	err = walk_lookup(walk, &existing);
	if (err != -ENOENT)
		return err < 0 ? err : -EEXIST;
	return walk->trailing_slash && !for_dir ? -ENOENT : 0;
}

int vfs_create(const struct actor *actor, const struct guest_path *path, struct node_spec spec,
	       struct node **out)
{
	autowalk struct walk walk = { 0 };
	autonode struct node *node = NULL;
	int err = walk_to_new(&walk, actor, path, S_ISDIR(spec.mode));

	if (err == 0)
		err = create_in(actor, walk.dir, walk.name, spec, &node);
	if (err == 0 && out)
		*out = take_ptr(&node);
	return err;
}

/* As with fs.protected_hardlinks, which distributions turn on. */
static bool may_link_to(const struct actor *actor, const struct node *node)
{
	mode_t mode = node->attr.mode;

	if (node_owned_by(node, actor->cred))
		return true;
	return S_ISREG(mode) && !(mode & S_ISUID) && !(mode & S_ISGID && mode & S_IXGRP) &&
	       node_permission(node, actor->cred, R_OK | W_OK) == 0;
}

int vfs_link(const struct actor *actor, struct node *node, const struct guest_path *path)
{
	autowalk struct walk walk = { 0 };
	int err = walk_to_new(&walk, actor, path, false);

	if (err < 0)
		return err;
	if (walk.dir->mount->read_only)
		return refuse_write(walk.dir, walk.name);
	if (node->mount != walk.dir->mount)
		return -EXDEV;
	if (!may_link_to(actor, node))
		return -EPERM;
	err = may_create(actor, walk.dir);
	if (err < 0)
		return err;
	if (!walk.dir->ops->link || S_ISDIR(node->attr.mode))
		return -EPERM;
	if (node->attr.nlink == 0 && !node->linkable)
		return -ENOENT;
	if (node->attr.nlink >= MAX_HARD_LINKS)
		return -EMLINK;

	err = walk.dir->ops->link(walk.dir, walk.name, node);
	if (err < 0)
		return err;
	node->linkable = node->idled = false;
	node_notify_one(node, IN_ATTRIB, node, NULL, 0);
	node_notify_one(walk.dir, IN_CREATE, node, walk.name, 0);
	return 0;
}

static void notify_link_lost(struct node *node)
{
	if (!S_ISDIR(node->attr.mode))
		node_notify_one(node, IN_ATTRIB, node, NULL, 0);
	if (node->attr.nlink == 0)
		node_notify_one(node, IN_DELETE_SELF, node, NULL, 0);
}

static int remove_last(struct walk *walk, bool as_dir)
{
	autonode struct node *node = NULL;
	struct node *dir = walk->dir;

	if (dir->mount->read_only)
		return refuse_write(dir, walk->name);
	int err = walk_lookup(walk, &node);
	if (err < 0)
		return err;
	if (!as_dir && walk->trailing_slash)
		return S_ISDIR(node->attr.mode) ? -EISDIR : -ENOTDIR;
	err = may_remove(walk->actor, dir, node, as_dir);
	if (err < 0)
		return err;
	if (!dir->ops->remove)
		return -EPERM;

	err = dir->ops->remove(dir, walk->name, node);
	if (err < 0)
		return err;
	notify_link_lost(node);
	node_notify_one(dir, IN_DELETE, node, walk->name, 0);
	return 0;
}

int vfs_unlink(const struct actor *actor, const struct guest_path *path)
{
	autowalk struct walk walk = { 0 };
	int err = walk_to_parent(&walk, actor, path, 0);

	if (err < 0)
		return err;
	return walk.kind == LAST_NAME ? remove_last(&walk, false) : -EISDIR;
}

int vfs_rmdir(const struct actor *actor, const struct guest_path *path)
{
	static const int by_kind[] = {
		[LAST_DOT] = -EINVAL,
		[LAST_DOT_DOT] = -ENOTEMPTY,
		[LAST_ROOT] = -EBUSY,
	};
	autowalk struct walk walk = { 0 };
	int err = walk_to_parent(&walk, actor, path, 0);

	if (err < 0)
		return err;
	return walk.kind == LAST_NAME ? remove_last(&walk, true) : by_kind[walk.kind];
}

static int check_move_shape(const struct move *move, const struct walk *from, const struct walk *to)
{
	const struct node *replaced = move->replaced;

	if (move->exchange && !replaced)
		return -ENOENT;
	if (node_is_within(move->new_dir, move->node))
		return -EINVAL;
	if (replaced && node_is_within(move->old_dir, replaced))
		return move->exchange ? -EINVAL : -ENOTEMPTY;
	if (move->exchange && !S_ISDIR(replaced->attr.mode) && to->trailing_slash)
		return -ENOTDIR;
	if (!S_ISDIR(move->node->attr.mode) &&
	    (from->trailing_slash || (!move->exchange && to->trailing_slash)))
		return -ENOTDIR;
	return 0;
}

/* A folder that changes parents has its ".." rewritten. */
static int may_reparent(const struct actor *actor, const struct move *move, const struct node *node)
{
	if (move->old_dir == move->new_dir || !S_ISDIR(node->attr.mode))
		return 0;
	return node_permission(node, actor->cred, W_OK);
}

static int may_move(const struct actor *actor, const struct move *move)
{
	bool is_dir = S_ISDIR(move->node->attr.mode);
	int err = may_remove(actor, move->old_dir, move->node, is_dir);

	if (err == 0 && !move->replaced)
		err = may_create(actor, move->new_dir);
	else if (err == 0)
		err = may_remove(actor, move->new_dir, move->replaced,
				 move->exchange ? S_ISDIR(move->replaced->attr.mode) : is_dir);
	if (err == 0 && !move->old_dir->ops->rename)
		err = -EPERM;
	if (err == 0)
		err = may_reparent(actor, move, move->node);
	if (err == 0 && move->exchange)
		err = may_reparent(actor, move, move->replaced);
	return err;
}

static void notify_moved(struct node *node, struct node *old_dir, const char *old_name,
			 struct node *new_dir, const char *new_name)
{
	static uint32_t cookie;

	cookie++;
	node_notify_one(old_dir, IN_MOVED_FROM, node, old_name, cookie);
	node_notify_one(new_dir, IN_MOVED_TO, node, new_name, cookie);
	node_notify_one(node, IN_MOVE_SELF, node, NULL, 0);
}

static int rename_last(struct walk *from, struct walk *to, unsigned int flags)
{
	autonode struct node *node = NULL;
	autonode struct node *replaced = NULL;
	int err = walk_lookup(from, &node);

	if (err < 0)
		return err;
	err = walk_lookup(to, &replaced);
	if (err < 0 && (err != -ENOENT || to->dir->attr.nlink == 0))
		return err;
	if (replaced && flags & RENAME_NOREPLACE)
		return -EEXIST;

	const struct move move = {
		.old_dir = from->dir,
		.new_dir = to->dir,
		.node = node,
		.replaced = replaced,
		.old_name = from->name,
		.new_name = to->name,
		.exchange = flags & RENAME_EXCHANGE,
		.keep_existing = flags & RENAME_NOREPLACE,
	};
	err = check_move_shape(&move, from, to);
	if (err < 0 || node == replaced)
		return err;
	err = may_move(from->actor, &move);
	if (err == 0)
		err = from->dir->ops->rename(&move);
	if (err < 0)
		return err;

	notify_moved(node, from->dir, from->name, to->dir, to->name);
	if (move.exchange)
		notify_moved(replaced, to->dir, to->name, from->dir, from->name);
	else if (replaced)
		notify_link_lost(replaced);
	return 0;
}

int vfs_rename(const struct actor *actor, const struct guest_path *from,
	       const struct guest_path *to, unsigned int flags)
{
	autowalk struct walk source = { 0 };
	autowalk struct walk target = { 0 };

	if (flags != 0 && flags != RENAME_NOREPLACE && flags != RENAME_EXCHANGE)
		return -EINVAL;
	int err = walk_to_parent(&source, actor, from, 0);
	if (err >= 0)
		err = walk_to_parent(&target, actor, to, 0);
	if (err < 0)
		return err;

	if (source.dir->mount != target.dir->mount)
		return -EXDEV;
	if (source.kind != LAST_NAME)
		return -EBUSY;
	if (target.kind != LAST_NAME)
		return flags & RENAME_NOREPLACE ? -EEXIST : -EBUSY;
	if (source.dir->mount->read_only)
		return refuse_write(source.dir, source.name);
	return rename_last(&source, &target, flags);
}
