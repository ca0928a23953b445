#include "fs/import.h"

#include "fs/layer.h"
#include "fs/overlay.h"
#include "fs/quota.h"
#include "fs/walk.h"
#include "fs/xattr.h"

#include <sys/inotify.h>
#include <sys/sendfile.h>

/* The work of one slice, in bytes copied; a record counts as this many. */
#define SLICE_BYTES (4 << 20)
#define RECORD_BYTES (32 << 10)

/* A file whose contents are being copied. */
struct filling {
	struct node *node;
	int from, to;
	uint64_t done;
	struct change change; /* without its strings */
};

struct import {
	struct transfer transfer;
	const struct actor *actor;
	const struct cred *confined_to;
	/* Where a tree is to go, and what it is called; NULL for a layer. */
	char *destination, *source_name;
	/* Once that is settled, a change's path follows `prefix` in the folder `top`. */
	struct node *top;
	char *prefix;
	/* Whether it is a checkpoint's, and whether that is at a mount which takes no files here.
	 */
	bool exact, top_is_closed;
	/* The folder that the last change was in. */
	struct node *dir;
	char *dir_path;
	struct filling filling;
	char *path; /* of the present change, from `top` */
	char *failure;
};

/* A name in a folder, and what it stands for, if anything. */
struct place {
	struct node *dir, *node;
	const char *name;
};

static void place_free(struct place *place)
{
	node_put(place->dir);
	node_put(place->node);
}
#define autoplace __attribute__((cleanup(place_free)))

static bool is_layer(const struct import *import)
{
	return !import->destination;
}

/* Unlike quota_check(), this never ends the sandbox. */
static int check_room(uint64_t bytes)
{
	bytes += QUOTA_NODE_BYTES + QUOTA_NAME_BYTES;
	if (!quota_fits(bytes))
		overlay_reclaim();
	return quota_fits(bytes) ? 0 : -EDQUOT;
}

/* A layer lies beneath --read-only too. */
static int check_writable(const struct import *import, const struct node *dir, uint64_t bytes)
{
	if (dir->attr.nlink == 0)
		return -ENOENT;
	if (!dir->ops->create)
		return -EACCES;
	if (dir->mount->read_only && !is_layer(import))
		return -EROFS;
	return layer_owns(dir) ? check_room(bytes) : 0;
}

static int look_up(const struct import *import, struct node *dir, const char *name,
		   struct node **out)
{
	return is_layer(import) ? dir->ops->lookup(dir, import->actor, name, out)
				: node_lookup(dir, import->actor, name, out);
}

static int create(const struct import *import, struct node *dir, const char *name,
		  struct node_spec spec, struct node **out)
{
	int err = check_writable(import, dir, 0);

	if (!is_layer(import)) {
		spec.uid = import->actor->cred->uid.fs;
		spec.gid = import->actor->cred->gid.fs;
	}
	if (err == 0)
		err = dir->ops->create(dir, name, &spec, out);
	if (err == 0)
		node_notify_one(dir, IN_CREATE, *out, name, 0);
	return err;
}

/* So that a layer's bin/x lands where the image's /bin leads. */
static int follow_image_link(const struct import *import, struct node *dir, const char *name,
			     struct node **out)
{
	struct fs_context fs = { .root = import->top, .cwd = dir };
	const struct actor actor = { .cred = import->actor->cred, .fs = &fs };
	struct guest_path path;

	guest_path_set(&path, name);
	return vfs_lookup(&actor, &path, WALK_FOLLOW | WALK_DIRECTORY | WALK_NO_XDEV, out);
}

static int descend(const struct import *import, struct node **dir, const char *name, bool make)
{
	autonode struct node *next = NULL;
	int err = look_up(import, *dir, name, &next);

	if (err == -ENOENT && make) {
		err = create(import, *dir, name, (struct node_spec){ .mode = S_IFDIR | 0755 },
			     &next);
	} else if (err == 0 && is_layer(import) && S_ISLNK(next->attr.mode) &&
		   layer_is_backed(next)) {
		node_put(take_ptr(&next));
		err = follow_image_link(import, *dir, name, &next);
	}
	if (err < 0 || !S_ISDIR(next->attr.mode))
		return err < 0 ? err : -ENOTDIR;
	node_put(*dir);
	*dir = take_ptr(&next);
	return 0;
}

static void forget_folder(struct import *import)
{
	node_put(take_ptr(&import->dir));
	free(take_ptr(&import->dir_path));
}

/* Sets `dir` to the folder that the first `length` bytes of `path` name. */
static int find_folder(struct import *import, const char *path, size_t length, bool make)
{
	if (import->dir && strlen(import->dir_path) == length &&
	    strncmp(import->dir_path, path, length) == 0)
		return 0;

	autonode struct node *dir = node_get(import->top);
	autofree char *names = xasprintf("%.*s", (int)length, path);
	for (char *rest = length ? names : NULL; rest;) {
		int err = descend(import, &dir, strsep(&rest, "/"), make);

		if (err < 0)
			return err;
	}
	forget_folder(import);
	import->dir = take_ptr(&dir);
	import->dir_path = xasprintf("%.*s", (int)length, path);
	return 0;
}

/* The top itself is in no folder. */
static int find_place(struct import *import, const char *path, bool make, struct place *place)
{
	const char *slash = strrchr(path, '/');

	place->name = slash ? slash + 1 : path;
	if (!*path) {
		place->node = node_get(import->top);
		return 0;
	}

	int err = find_folder(import, path, slash ? (size_t)(slash - path) : 0, make);
	if (err < 0)
		return err;
	place->dir = node_get(import->dir);
	err = look_up(import, place->dir, place->name, &place->node);
	return err == -ENOENT ? 0 : err;
}

static char *path_from_top(const struct import *import, const char *path)
{
	return *import->prefix ? xasprintf("%s%s%s", import->prefix, *path ? "/" : "", path)
			       : xstrdup(path);
}

/* Frees the name for something new. A copy replaces no folder, and nothing by a folder. */
static int vacate(struct import *import, struct place *place, bool for_folder)
{
	struct node *dir = place->dir, *node = place->node;
	int err;

	if (!node)
		return 0;
	if (!dir || (!is_layer(import) && (for_folder || S_ISDIR(node->attr.mode))))
		return for_folder ? -ENOTDIR : -EISDIR;
	if (is_layer(import))
		err = layer_remove(dir, place->name, node);
	else
		err = node->mount == dir->mount ? dir->ops->remove(dir, place->name, node) : -EBUSY;
	if (err < 0)
		return err;
	node_notify_one(dir, IN_DELETE, node, place->name, 0);
	/* The last folder may have been reached through it. */
	if (!S_ISREG(node->attr.mode))
		forget_folder(import);
	node_put(take_ptr(&place->node));
	return 0;
}

static int set_mtime(const struct import *import, struct node *node, struct timespec mtime)
{
	return node->ops->change(node, import->actor, ATTR_ATIME | ATTR_MTIME,
				 &(struct attr){ .atime = mtime, .mtime = mtime });
}

/* The last that is done to a node. */
static int set_times(const struct import *import, struct node *node, const struct change *change)
{
	if (!import->exact)
		return set_mtime(import, node, change->mtime);

	const struct attr times = { .atime = change->identity.atime, .mtime = change->mtime };
	const int err = node->ops->change(node, import->actor, ATTR_ATIME | ATTR_MTIME, &times);
	if (err == 0)
		layer_restore_identity(node, change);
	return err;
}

/* Only the namespaces that guests can use. */
static void set_xattrs(struct node *node, struct reader xattrs)
{
	struct change_xattr xattr;

	if (!layer_owns(node) || node->ops->load_xattrs(node, true) < 0)
		return;
	xattr_clear(node);
	while (change_next_xattr(&xattrs, &xattr)) {
		if (skip_prefix(xattr.name, "user.") || skip_prefix(xattr.name, "trusted.") ||
		    skip_prefix(xattr.name, "security."))
			xattr_add(node, xattr.name, xattr.value, xattr.size);
	}
}

/* Gives a node that stays the change's owner, mode and extended attributes. */
static int update_node(const struct import *import, struct node *node, const struct change *change)
{
	const struct attr attr = { .mode = change->mode, .uid = change->uid, .gid = change->gid };
	int err = check_room(change->xattrs.left);

	if (err == 0)
		err = node->ops->change(node, import->actor, ATTR_MODE | ATTR_UID | ATTR_GID,
					&attr);
	if (err == 0)
		set_xattrs(node, change->xattrs);
	return err;
}

static bool would_unlock(const struct import *import, const struct node *dir,
			 const struct change *change)
{
	const struct attr *attr = &dir->attr;

	return import->confined_to && layer_is_backed(dir) &&
	       !node_owned_by(dir, import->confined_to) &&
	       (change->mode != attr->mode || change->uid != attr->uid || change->gid != attr->gid);
}

static int update_folder(const struct import *import, struct node *dir, const struct change *change)
{
	if (import->exact && change->passage)
		layer_restore_identity(dir, change);
	if (!is_layer(import) || change->passage)
		return 0;

	const int err =
		would_unlock(import, dir, change) ? -EPERM : update_node(import, dir, change);
	return err < 0 ? err : set_times(import, dir, change);
}

static void stop_filling(struct filling *filling)
{
	node_put(take_ptr(&filling->node));
	close_fd(&filling->from);
	close_fd(&filling->to);
}

static int start_filling(struct import *import, struct node *node, struct record *record)
{
	const int to = node->ops->open(node, import->actor, O_WRONLY | O_TRUNC);

	if (to >= 0)
		import->filling = (struct filling){ .node = node_get(node),
						    .from = take_fd(&record->fd),
						    .to = to,
						    .change = record->change };
	return MIN(to, 0);
}

/* Copies the next stretch of data, and finishes the file after the last. Returns the work done. */
static ssize_t fill(struct import *import)
{
	struct filling *job = &import->filling;
	const uint64_t length = change_find_data(job->from, &job->done, job->change.size);
	off_t offset = (off_t)job->done;
	ssize_t copied = 0;

	if (length && lseek(job->to, offset, SEEK_SET) < 0)
		return last_error();
	if (length)
		copied =
			check_long(sendfile(job->to, job->from, &offset, MIN(length, SLICE_BYTES)));
	if (copied) {
		job->done += (uint64_t)MAX(copied, 0);
		return copied;
	}

	int err = check(ftruncate(job->to, (off_t)job->change.size));
	if (err == 0)
		err = set_times(import, job->node, &job->change);
	node_refresh(job->node);
	node_notify(job->node, IN_MODIFY);
	node_notify(job->node, IN_CLOSE_WRITE);
	stop_filling(job);
	return err;
}

static int set_contents(struct import *import, struct node *node, struct record *record,
			const struct stat *st)
{
	int err = 0;

	if (record->contents == CONTENTS_LENT || (record->fd >= 0 && !is_layer(import)))
		return start_filling(import, node, record);
	if (record->fd >= 0)
		err = layer_adopt(node, take_fd(&record->fd), st, record->contents);
	return err < 0 ? err : set_times(import, node, &record->change);
}

static bool is_host_file(struct node *node, const struct stat *st)
{
	autoclose int fd = node->ops->watch_host(node);
	struct stat own;

	return fd >= 0 && fstat(fd, &own) == 0 && own.st_dev == st->st_dev &&
	       own.st_ino == st->st_ino;
}

/* Whether a checkpoint's file is to be the node that is in its place already. */
static bool stays(const struct import *import, const struct place *place,
		  const struct change *change)
{
	const struct node *old = place->node;

	if (!import->exact || !old || (old->attr.mode ^ change->mode) & S_IFMT)
		return false;
	/* The sentry may hold those of /dev. */
	if (S_ISCHR(change->mode))
		return old->attr.rdev == change->rdev && !layer_is_backed(old);
	return S_ISREG(change->mode) &&
	       (!place->dir || (change->identity.tied && layer_is_backed(old)));
}

static int rewrite(struct import *import, struct node *node, struct record *record, uint64_t bytes)
{
	int err = check_room(bytes);

	if (err == 0)
		err = update_node(import, node, &record->change);
	if (err < 0)
		return err;
	return S_ISREG(node->attr.mode) ? start_filling(import, node, record)
					: set_times(import, node, &record->change);
}

static int put(struct import *import, struct place *place, struct record *record)
{
	const struct change *change = &record->change;
	struct node *old = place->node;
	struct stat st = { 0 };

	if (old && S_ISDIR(old->attr.mode) && S_ISDIR(change->mode))
		return update_folder(import, old, change);
	if (record->fd >= 0 && (fstat(record->fd, &st) < 0 || !S_ISREG(st.st_mode)))
		return -EBADF;

	const uint64_t size = (uint64_t)MIN(st.st_blocks * S_BLKSIZE, st.st_size);
	if (stays(import, place, change))
		return rewrite(import, old, record, size);
	if (!place->dir)
		return -EISDIR;
	/* A file that is mounted by itself cannot be replaced, only rewritten: not from itself. */
	if (old && old->mount != place->dir->mount && S_ISREG(old->attr.mode) &&
	    S_ISREG(change->mode) && old->ops->watch_host)
		return is_host_file(old, &st) ? 0 : start_filling(import, old, record);

	const bool is_free = is_layer(import) && record->contents == CONTENTS_SHARED && st.st_nlink;
	const uint64_t bytes = is_free ? 0 : size;
	const struct node_spec spec = {
		.mode = S_ISLNK(change->mode) ? S_IFLNK | ACCESSPERMS : change->mode,
		.uid = change->uid,
		.gid = change->gid,
		.rdev = change->rdev,
		.target = S_ISLNK(change->mode) ? change->target : NULL,
		.bare = true,
	};
	int err = check_writable(import, place->dir, bytes + change->xattrs.left);
	if (err == 0)
		err = vacate(import, place, S_ISDIR(change->mode));
	if (err < 0)
		return err;
	err = create(import, place->dir, place->name, spec, &place->node);
	if (!place->node)
		return err;
	set_xattrs(place->node, change->xattrs);
	return set_contents(import, place->node, record, &st);
}

static int put_link(struct import *import, struct place *place, const struct change *change)
{
	autofree char *path = path_from_top(import, change->target);
	autoplace struct place target = { 0 };
	struct node *dir = place->dir;
	int err = find_place(import, path, false, &target);

	if (err < 0 || !target.node || S_ISDIR(target.node->attr.mode))
		return -ENOLINK;
	if (target.node == place->node)
		return 0;
	/* A new name would lead round the folders above the image's file. */
	if (import->confined_to && layer_is_backed(target.node) && !layer_is_private(target.node))
		return -EPERM;
	err = target.node->mount == dir->mount ? check_writable(import, dir, 0) : -EXDEV;
	if (err == 0)
		err = vacate(import, place, false);
	if (err < 0)
		return err;
	/* It may have been below the name that it is to get. */
	err = target.node->attr.nlink ? dir->ops->link(dir, place->name, target.node) : -ENOLINK;
	if (err == 0 && import->exact)
		layer_restore_identity(target.node, change);
	return err;
}

/* A whiteout concerns the image alone, wherever it stands among the layer's members. */
static int remove_from_image(struct import *import, struct place *place)
{
	if (!place->node || !layer_is_backed(place->node) || mount_on(place->dir, place->name))
		return 0;

	int err = vacate(import, place, false);
	if (err == -EBUSY)
		layer_make_opaque(place->node);
	return err == -EBUSY ? 0 : err;
}

static int make_opaque(struct import *import, const char *path)
{
	int err = find_folder(import, path, strlen(path), true);

	if (err < 0)
		return err;

	autonode struct node *dir = node_get(import->dir);
	struct layer_stamp stamp = layer_stamp_of(dir);

	layer_make_opaque(dir);
	err = set_mtime(import, dir, stamp.mtime);
	stamp.changed = true;
	stamp.scaffold = false;
	if (import->exact)
		layer_restore_stamp(dir, &stamp);
	return err;
}

static int apply_at(struct import *import, struct place *place, struct record *record)
{
	const struct change *change = &record->change;
	int err;

	if (change->kind == CHANGE_PUT)
		err = put(import, place, record);
	else if (change->kind == CHANGE_LINK)
		err = put_link(import, place, change);
	else
		err = remove_from_image(import, place);
	if (err == 0 && is_layer(import) && !change->passage)
		layer_set_base(place->dir, place->name, &change->base);
	return err;
}

/* The folder stays just as its own change, or the image, has left it. */
static int apply_exactly(struct import *import, struct place *place, struct record *record)
{
	struct layer_stamp stamp = layer_stamp_of(place->dir);
	const int err = apply_at(import, place, record);

	/* An unchanged folder lasts for the sake of the nodes that are placed in it, and no other.
	 */
	stamp.changed |= record->change.kind != CHANGE_PUT;
	layer_restore_stamp(place->dir, &stamp);
	return err;
}

static int apply(struct import *import, struct record *record)
{
	const struct change *change = &record->change;
	autoplace struct place place = { 0 };

	/* A copy only adds. */
	if (!is_layer(import) && change->kind >= CHANGE_REMOVE)
		return 0;
	if (change->kind == CHANGE_OPAQUE)
		return make_opaque(import, import->path);

	int err = find_place(import, import->path, change->kind != CHANGE_REMOVE, &place);
	if (err < 0)
		return change->kind == CHANGE_REMOVE && (err == -ENOENT || err == -ENOTDIR) ? 0
											    : err;
	if (!place.dir)
		return put(import, &place, record);
	if (import->exact)
		return apply_exactly(import, &place, record);

	node_refresh(place.dir);
	const struct timespec before = place.dir->attr.mtime;
	err = apply_at(import, &place, record);
	if (err < 0 || change->passage)
		return err;

	/* A folder keeps the time that it came with, whatever follows it. */
	node_refresh(place.dir);
	if ((is_layer(import) || place.dir != import->top) &&
	    memcmp(&before, &place.dir->attr.mtime, sizeof(before)) != 0)
		(void)set_mtime(import, place.dir, before);
	return 0;
}

/* Settles where a tree goes, now that its first change tells whether it is a folder. */
static int find_top(struct import *import, bool is_folder)
{
	autowalk struct walk walk = { 0 };
	autonode struct node *node = NULL;
	struct guest_path path;
	bool missing_last = false;
	int err = guest_path_set(&path, import->destination);

	if (err == 0)
		err = walk_to_parent(&walk, import->actor, &path, WALK_FOLLOW | WALK_NO_MAGICLINKS);
	if (err == 0)
		err = walk_finish(&walk, &node, &missing_last);
	if (err < 0 && (!missing_last || (walk.trailing_slash && !is_folder)))
		return err;

	const bool goes_inside = node && S_ISDIR(node->attr.mode);
	import->top = node_get(goes_inside ? node : walk.dir);
	import->prefix = xstrdup(goes_inside ? import->source_name : walk.name);
	return 0;
}

static int fail(struct import *import, int err)
{
	const char *cause = strerror(-err), *remedy = "check the path";
	const char *shown = import->path ? import->path : import->destination;
	autofree char *full = NULL;
	char top[PATH_MAX];

	if (import->path && node_path(import->top, import->actor->fs->root, top) > 0)
		shown = full = xasprintf("%s/%s", streq(top, "/") ? "" : top, import->path);
	if (err == -EDQUOT || err == -EFBIG) {
		cause = "that is more than the sandbox may hold";
		remedy = "raise --disk";
	} else if (err == -ENOLINK) {
		cause = "it is a hard link to a file that is not there";
		remedy = "make the archive again";
	} else if (err == -EBUSY) {
		cause = "a mount is in the way";
		remedy = "mount elsewhere";
	} else if (err == -ENOTDIR && is_layer(import)) {
		cause = "a file or a symlink stands where it needs a folder";
		remedy = "make the archive again";
	} else if (err == -EPERM && import->confined_to) {
		cause = "the sandbox's user could not have made that change";
		remedy = "if you trust the checkpoint, add --any-user";
	} else if (err == -ENOSPC) {
		remedy = "make room there";
	} else if (err == -EROFS) {
		remedy = "choose a path that the sandbox may write";
	}
	import->failure =
		xasprintf("cannot put '%.600s' in the sandbox: %s; %s", shown, cause, remedy);
	return -EIO;
}

static int fail_transfer(struct import *import, int err)
{
	import->failure =
		err == -EPIPE
			? xstrdup("the files for the sandbox stopped coming before their end")
			: xasprintf("the sandbox cannot take its files: %s; %s", strerror(-err),
				    err == -EMFILE ? "raise ulimit -n"
						   : "use the runsbx that started it");
	return -EIO;
}

static struct mount *find_mount(struct node *root, const char *path)
{
	struct mount *found = streq(path, "/") ? root->mount : NULL;
	char text[PATH_MAX];

	list_for_each(mount, mount_table(), struct mount, link) {
		if (node_path(mount->root, root, text) > 0 && streq(text, path))
			found = mount;
	}
	return found;
}

/* Flags decide what is mounted, and a checkpoint only fills what is the sandbox's own memory. */
static void enter_mount(struct import *import, const struct change_identity *identity)
{
	struct node *root = import->actor->fs->root;
	struct mount *mount = find_mount(root, identity->mount);

	import->exact = true;
	import->top_is_closed = !mount || (mount != root->mount && !layer_is_plain_memory(mount));
	if (!mount)
		return;
	mount_restore_dev(mount, identity->dev);
	forget_folder(import);
	node_put(import->top);
	import->top = node_get(mount == root->mount ? root : mount->root);
	if (!import->top_is_closed)
		layer_retire_inos(import->top, identity->next_ino);
}

static int take(struct import *import, struct record *record)
{
	const struct change *change = &record->change;
	int err = import->top ? 0 : find_top(import, *change->path || S_ISDIR(change->mode));
	const bool starts_mount =
		is_layer(import) && change->identity.known && *change->identity.mount;

	if (starts_mount)
		enter_mount(import, &change->identity);
	if (err == 0) {
		free(import->path);
		import->path = path_from_top(import, change->path);
	}
	if (import->top_is_closed)
		err = starts_mount && S_ISDIR(change->mode) ? 0 : -EBUSY;
	else if (starts_mount && change->passage)
		layer_restore_identity(import->top, change);
	else if (err == 0)
		err = apply(import, record);
	close_fd(&record->fd);
	return err;
}

int import_step(struct import *import)
{
	for (ssize_t left = SLICE_BYTES; left > 0; left -= RECORD_BYTES) {
		struct record record;
		ssize_t done;

		if (import->filling.node) {
			done = fill(import);
		} else {
			int err = transfer_next(&import->transfer, &record);

			if (err < 0)
				return err == -EAGAIN ? err : fail_transfer(import, err);
			if (record.type == RECORD_END)
				return 0;
			/* A layer with something left out would pass for the whole. */
			if (record.type != RECORD_CHANGE) {
				import->failure = xstrdup(record.text);
				return -EIO;
			}
			done = take(import, &record);
		}
		if (done < 0)
			return fail(import, (int)done);
		left -= done;
	}
	return -EINPROGRESS;
}

void import_confine(struct import *import, const struct cred *user)
{
	import->confined_to = user;
}

const char *import_failure(const struct import *import)
{
	return import->failure;
}

static struct import *import_new(int socket, const struct actor *actor)
{
	struct import *import = xcalloc(1, sizeof(*import));

	import->transfer.socket = socket;
	import->actor = actor;
	import->filling.from = import->filling.to = -1;
	return import;
}

struct import *import_layer(int socket, const struct actor *actor)
{
	struct import *import = import_new(socket, actor);

	import->top = node_get(actor->fs->root);
	import->prefix = xstrdup("");
	return import;
}

struct import *import_tree(int socket, const struct actor *actor, const char *path,
			   const char *name)
{
	struct import *import = import_new(socket, actor);

	import->destination = xstrdup(path);
	import->source_name = xstrdup(name);
	return import;
}

void import_free(struct import *import)
{
	stop_filling(&import->filling);
	forget_folder(import);
	transfer_free(&import->transfer);
	node_put(import->top);
	free(import->destination);
	free(import->source_name);
	free(import->prefix);
	free(import->path);
	free(import->failure);
	free(import);
}
