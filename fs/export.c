#include "fs/export.h"

#include "fs/layer.h"
#include "fs/xattr.h"
#include "platform/hash.h"

#include <linux/limits.h>

/* The work of one slice, where a name in memory costs 1: some tens of milliseconds at most. */
#define WALK_BUDGET 100000
#define HOST_NAME_COST 100

#define MAX_LINK_TABLE_BYTES (256u << 20)

/* A change that was found, and is yet to be sent. */
struct item {
	struct list link;
	enum change_kind kind;
	struct node *node; /* a reference, for CHANGE_PUT */
	bool passage, tied;
	struct change_base base;
	/* Items come depth first, so this much of the last one's path is this one's folder. */
	size_t parent_length;
	bool starts_mount;
	int err; /* why the name could not be looked up */
	char name[];
};

/* A folder that is being walked. */
struct level {
	struct level *above;
	struct node *dir;
	size_t path_length;
	bool merged;
	enum base_kind base_below; /* if not merged */
	/* Its own item, held back until a change turns up below it. */
	struct item *passage;
	struct buf names;
	const char **sorted;
	size_t count, done;
};

/* The name under which a file with several was sent. */
struct first_name {
	struct hash_link link;
	struct list sibling;
	const struct mount *mount;
	uint64_t ino;
	char path[];
};

struct export
{
	struct transfer transfer;
	/* Contents whose descriptors are yet to be put in the transfer, all at once. */
	const struct content *shared[PACKET_MAX_FDS];
	struct actor actor;
	bool whole_tree, share, finished;
	/* For a checkpoint: the sandbox's root, and the mount that is being sent. Else NULL. */
	struct node *root;
	const struct mount *mount;
	struct level *level;
	struct list items;
	struct buf path;
	char *top; /* what `path` is relative to, for messages */
	struct hash_table first_names;
	struct list first_name_list;
	size_t first_name_bytes;
};

static void finish(struct export *export, char *failure)
{
	transfer_put(
		&export->transfer,
		&(struct record){ .type = failure ? RECORD_FAILED : RECORD_END, .text = failure });
	export->finished = true;
	free(failure);
}

/* Whether its contents are files, rather than something that the sentry makes up. */
static bool is_stored(const struct node *node)
{
	return layer_owns(node) || node->ops->watch_host;
}

static struct item *item_new(const struct export *export, enum change_kind kind, const char *name,
			     const struct layer_name *found)
{
	struct item *item = xcalloc(1, sizeof(*item) + strlen(name) + 1);

	item->kind = kind;
	item->node = kind == CHANGE_PUT && found->node ? node_get(found->node) : NULL;
	item->passage = !found->changed;
	item->base = found->base;
	item->tied = found->tied;
	item->parent_length = export->level ? export->level->path_length : 0;
	memcpy(item->name, name, strlen(name) + 1);
	return item;
}

static void item_free(struct item *item)
{
	if (!item)
		return;
	list_remove(&item->link);
	node_put(item->node);
	free(item);
}

/* Queues `item`, after the folders that were held back on the way to it. */
static void queue(struct export *export, struct item *item)
{
	list_append(&export->items, &item->link);
	for (struct level *level = export->level; level && level->passage; level = level->above) {
		list_append(&item->link, &level->passage->link);
		item = take_ptr(&level->passage);
	}
}

struct name_lister {
	struct lister lister;
	struct buf *names;
	uint64_t position;
};

static bool take_name(struct lister *base, const char *name, uint64_t ino, unsigned char type,
		      uint64_t next)
{
	struct name_lister *lister = container_of(base, struct name_lister, lister);

	buf_append(lister->names, name, strlen(name) + 1);
	lister->position = next;
	return true;
}

static int list_all(const struct export *export, struct node *dir, struct buf *names)
{
	struct name_lister lister = { .lister.emit = take_name, .names = names };
	size_t before;
	int err;

	do {
		before = names->length;
		err = dir->ops->list(dir, &export->actor, lister.position, &lister.lister);
	} while (err == 0 && names->length > before);
	return err;
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void reverse_names(struct level *level)
{
	for (size_t i = 0; i < level->count / 2; i++) {
		const char *name = level->sorted[i];

		level->sorted[i] = level->sorted[level->count - 1 - i];
		level->sorted[level->count - 1 - i] = name;
	}
}

/* So that equal trees give equal archives, and a restored folder is listed in its old order. */
static void sort_names(const struct export *export, struct level *level)
{
	autobuf struct buf sorted = { 0 };

	for (size_t at = 0; at < level->names.length; at += strlen(level->names.data + at) + 1)
		buf_append(&sorted, &(const char *){ level->names.data + at }, sizeof(char *));
	level->count = sorted.length / sizeof(char *);
	level->sorted = (const char **)take_ptr(&sorted.data);
	if (export->root && !level->merged)
		reverse_names(level);
	else if (!export->root && level->count)
		qsort(level->sorted, level->count, sizeof(char *), compare_names);
}

static void report_missed(struct export *export, const char *name, int err)
{
	struct item *item =
		item_new(export, CHANGE_PUT, name, &(struct layer_name){ .changed = true });

	item->err = err;
	queue(export, item);
}

static void enter(struct export *export, const char *name, const struct layer_name *found,
		  struct item *passage)
{
	struct level *above = export->level, *level = xcalloc(1, sizeof(*level));
	int err = 0;

	*level = (struct level){
		.above = above,
		.dir = node_get(found->node),
		.path_length = above ? above->path_length + !!above->path_length + strlen(name) : 0,
		.merged = found->merged,
		.base_below = found->opaque             ? BASE_COVERED
			      : above && !above->merged ? above->base_below
			      : export->whole_tree      ? BASE_UNKNOWN
							: BASE_ABSENT,
		.passage = passage,
	};
	export->level = level;
	if (found->opaque)
		queue(export, item_new(export, CHANGE_OPAQUE, "", found));
	if (level->merged)
		layer_list(level->dir, &level->names);
	else if (is_stored(level->dir))
		err = list_all(export, level->dir, &level->names);
	if (err < 0)
		report_missed(export, "", err);
	sort_names(export, level);
}

static void leave(struct export *export)
{
	struct level *level = export->level;

	export->level = level->above;
	node_put(level->dir);
	item_free(level->passage);
	buf_free(&level->names);
	free(level->sorted);
	free(level);
}

static void visit(struct export *export, const char *name, const struct layer_name *found)
{
	struct item *item = item_new(export, found->node ? CHANGE_PUT : CHANGE_REMOVE, name, found);
	const bool held_back = item->passage && export->level;

	item->starts_mount = export->root && !export->level;
	if (!held_back)
		queue(export, item);
	if (found->node && S_ISDIR(found->node->attr.mode))
		enter(export, name, found, held_back ? item : NULL);
	else if (held_back)
		item_free(item);
}

static bool is_new_scaffold(struct node *node)
{
	return layer_is_scaffold(node) && !layer_is_backed(node);
}

/* Visits a name of a folder that goes out whole. Returns what that cost. */
static int visit_any(struct export *export, const char *name)
{
	const struct level *level = export->level;
	struct node *dir = level->dir;
	autonode struct node *node = NULL;
	int err = export->whole_tree ? node_lookup(dir, &export->actor, name, &node)
				     : dir->ops->lookup(dir, &export->actor, name, &node);

	if (err == 0)
		visit(export, name,
		      &(struct layer_name){ .node = node,
					    .changed = export->whole_tree || !is_new_scaffold(node),
					    .base.kind = level->base_below });
	else if (err != -ENOENT)
		report_missed(export, name, err);
	return layer_owns(dir) && !layer_is_backed(dir) ? 1 : HOST_NAME_COST;
}

/* Of any mount but one in memory that guests can write, only the number goes. */
static void visit_mount(struct export *export, const struct mount *mount)
{
	struct node *top = mount->root;

	if (layer_is_plain_memory(mount) && (S_ISDIR(top->attr.mode) || !layer_is_scaffold(top))) {
		visit(export, "", &(struct layer_name){ .node = top, .changed = true });
		return;
	}

	struct item *item = item_new(export, CHANGE_PUT, "", &(struct layer_name){ .node = top });
	item->starts_mount = true;
	queue(export, item);
}

/* Goes on to the next mount that no other covers. Returns false if there is none. */
static bool next_mount(struct export *export)
{
	bool passed = false;

	list_for_each(mount, mount_table(), struct mount, link) {
		const struct node *top = mount->root;

		if (passed && mount_on(top->parent, top->name) == mount) {
			export->mount = mount;
			visit_mount(export, mount);
			return true;
		}
		passed |= mount == export->mount;
	}
	return false;
}

static void walk(struct export *export)
{
	for (int spent = 0; export->level && spent < WALK_BUDGET; spent++) {
		struct level *level = export->level;
		struct layer_name found;

		if (level->done == level->count) {
			leave(export);
			continue;
		}

		const char *name = level->sorted[level->done++];
		if (!level->merged)
			spent += visit_any(export, name) - 1;
		else if (layer_inspect(level->dir, name, &found))
			visit(export, name, &found);
	}
}

static uint64_t inode_hash(const struct node *node)
{
	return hash_number(node->attr.ino, (uintptr_t)node->mount);
}

static const char *find_first_name(const struct export *export, const struct node *node)
{
	hash_for_each_match(first, &export->first_names, inode_hash(node), struct first_name,
			    link) {
		if (first->mount == node->mount && first->ino == node->attr.ino)
			return first->path;
	}
	return NULL;
}

/* Once the table is full, further names go out as copies. */
static void remember_first_name(struct export *export, const struct node *node)
{
	const size_t size = sizeof(struct first_name) + export->path.length + 1;

	if (S_ISDIR(node->attr.mode) || node->attr.nlink < 2 ||
	    size > MAX_LINK_TABLE_BYTES - export->first_name_bytes)
		return;

	struct first_name *first = xcalloc(1, size);
	first->mount = node->mount;
	first->ino = node->attr.ino;
	memcpy(first->path, export->path.data, export->path.length);
	hash_insert(&export->first_names, &first->link, inode_hash(node));
	list_append(&export->first_name_list, &first->sibling);
	export->first_name_bytes += size;
}

static void leave_out(struct export *export, const char *what, int err)
{
	if (export->root) {
		finish(export, xasprintf("cannot save %s'%s/%.1000s': %s; remove that first", what,
					 export->top, export->path.data, strerror(-err)));
		return;
	}

	autofree char *text =
		xasprintf("left out %s'%s%s%.1000s': %s", what, export->top,
			  export->path.length ? "/" : "", export->path.data, strerror(-err));

	transfer_put(&export->transfer, &(struct record){ .type = RECORD_NOTICE, .text = text });
}

static int pack_xattrs(const struct export *export, struct node *node, struct buf *packed)
{
	if (xattr_list(node, export->actor.cred, NULL, 0) <= 0)
		return 0;

	autofree char *names = xreallocarray(NULL, XATTR_LIST_MAX + XATTR_SIZE_MAX, 1);
	char *value = names + XATTR_LIST_MAX;
	ssize_t length = xattr_list(node, export->actor.cred, names, XATTR_LIST_MAX);

	for (const char *name = names; name < names + length; name += strlen(name) + 1) {
		ssize_t size = xattr_get(node, export->actor.cred, name, value, XATTR_SIZE_MAX);

		if (size >= 0)
			change_add_xattr(packed,
					 &(struct change_xattr){ name, value, (uint32_t)size });
		if (packed->length > CHANGE_MAX_XATTR_BYTES) {
			buf_free(packed);
			return -E2BIG;
		}
	}
	return (int)MIN(length, 0);
}

static int open_contents(struct export *export, struct node *node, struct record *record)
{
	enum contents_kind kind = CONTENTS_LENT;
	struct stat st;

	if (!is_stored(node))
		return -EOPNOTSUPP;

	const struct content *shared = export->share ? layer_share(node) : NULL;
	if (shared && node->attr.size > 0 && (uint64_t)node->attr.size <= CHANGE_MAX_SIZE) {
		export->shared[export->transfer.fd_count] = shared;
		record->change.size = (uint64_t)node->attr.size;
		record->contents = CONTENTS_SHARED;
		return 0;
	}

	autoclose int fd = layer_owns(node) ? layer_open(node, &kind)
					    : node->ops->open(node, &export->actor, O_RDONLY);
	if (fd < 0)
		return node->attr.size == 0 && (fd == -ENOENT || fd == -EACCES) ? 0 : fd;
	if (kind == CONTENTS_LENT)
		node_refresh(node);
	st.st_size = node->attr.size;
	/* The host may have changed its file since the look-up. */
	if (layer_owns(node) && layer_is_backed(node) && fstat(fd, &st) < 0)
		return last_error();
	if ((uint64_t)st.st_size > CHANGE_MAX_SIZE)
		return -EFBIG;
	record->change.size = (uint64_t)st.st_size;
	if (st.st_size) {
		record->contents = kind;
		record->fd = take_fd(&fd);
	}
	return 0;
}

static void identify(struct export *export, const struct item *item, struct change *change)
{
	change->identity = layer_identify(item->node);
	change->identity.tied = item->tied;
	if (!item->starts_mount)
		return;
	change->identity.mount = *export->top ? export->top : "/";
	change->identity.dev = item->node->mount->dev;
	change->identity.next_ino = layer_next_ino();
}

static int send_node(struct export *export, const struct item *item, struct record record)
{
	struct node *node = item->node;
	struct change *change = &record.change;
	const char *first = find_first_name(export, node);
	autobuf struct buf xattrs = { 0 };
	char text[PATH_MAX];
	int err = 0;

	if (first) {
		change->kind = CHANGE_LINK;
		change->target = first;
	} else if (S_ISREG(node->attr.mode)) {
		err = open_contents(export, node, &record);
	} else if (S_ISLNK(node->attr.mode)) {
		err = node->ops->readlink(node, &export->actor, text);
		change->target = text;
	}
	if (err < 0)
		return err;

	change->mode = node->attr.mode;
	change->uid = node->attr.uid;
	change->gid = node->attr.gid;
	change->rdev = node->attr.rdev;
	change->mtime = node->attr.mtime;
	change->has_links = node->attr.nlink > 1;
	if (!first) {
		remember_first_name(export, node);
		err = pack_xattrs(export, node, &xattrs);
		change->xattrs = reader_of(xattrs.data, xattrs.length);
	}
	if (export->root)
		identify(export, item, change);
	if (err < 0)
		leave_out(export, "the extended attributes of ", err);
	transfer_put(&export->transfer, &record);
	return 0;
}

/* Makes the item's mount the one that paths are from. Returns true if it has sent all of it. */
static bool start_mount(struct export *export, const struct item *item, struct record *record)
{
	char path[PATH_MAX];
	const bool is_root = item->node == export->root;

	free(export->top);
	export->top = xstrdup(is_root || node_path(item->node, export->root, path) < 0 ? "" : path);
	if (is_root || !item->passage)
		return false;
	record->change.mode = S_IFDIR;
	identify(export, item, &record->change);
	if (*export->top)
		transfer_put(&export->transfer, record);
	return true;
}

/* What is wrong with one file does not cost the user all the others. */
static bool spoils_only_one(int err)
{
	return err == -EACCES || err == -EPERM || err == -ENOENT || err == -EFBIG ||
	       err == -ENAMETOOLONG || err == -EOPNOTSUPP;
}

static void send_item(struct export *export, const struct item *item)
{
	struct buf *path = &export->path;
	int err = item->err;

	buf_truncate(path, item->parent_length);
	buf_append(path, "/", path->length && *item->name);
	buf_append(path, item->name, strlen(item->name));

	struct record record = { .type = RECORD_CHANGE,
				 .fd = -1,
				 .change = { .kind = item->kind,
					     .path = path->data,
					     .target = "",
					     .base = item->base,
					     .passage = item->passage } };
	if (item->starts_mount && start_mount(export, item, &record))
		return;
	if (path->length >= CHANGE_MAX_PATH && item->parent_length >= CHANGE_MAX_PATH)
		return;
	if (path->length >= CHANGE_MAX_PATH)
		err = -ENAMETOOLONG;
	else if (item->node)
		err = send_node(export, item, record);
	else if (err == 0)
		transfer_put(&export->transfer, &record);

	if (err < 0 && spoils_only_one(err))
		leave_out(export, "", err);
	else if (err < 0)
		finish(export,
		       xasprintf("cannot read '%s/%.1000s' in the sandbox: %s%s", export->top,
				 path->data, strerror(-err),
				 err == -EMFILE ? "; start it under a higher ulimit -n" : ""));
}

int export_step(struct export *export)
{
	int err = transfer_flush(&export->transfer);

	if (err < 0 || export->finished)
		return err;
	if (list_empty(&export->items))
		walk(export);
	list_for_each(item, &export->items, struct item, link) {
		if (export->finished || transfer_is_full(&export->transfer))
			break;
		send_item(export, item);
		item_free(item);
	}
	if (!export->finished && !export->level && list_empty(&export->items) &&
	    !transfer_is_full(&export->transfer) && !(export->root && next_mount(export)))
		finish(export, NULL);
	err = content_duplicate(export->shared, export->transfer.fd_count, export->transfer.fds);
	memset(export->shared, 0, sizeof(export->shared));
	if (err == 0)
		err = transfer_flush(&export->transfer);
	return err < 0 || export->finished ? err : -EAGAIN;
}

static struct export *export_new(int socket, const char *top)
{
	struct export *export = xcalloc(1, sizeof(*export));

	export->transfer.socket = socket;
	export->actor.cred = cred_new(0, 0);
	export->top = xstrdup(top);
	return export;
}

static struct export *start_changes(struct export *export, struct node *root, bool share)
{
	const struct layer_name top = layer_inspect_root(root);

	export->share = share;
	visit(export, "", &top);
	walk(export);
	return export;
}

struct export *export_changes(int socket, struct node *root, bool share)
{
	return start_changes(export_new(socket, ""), root, share);
}

struct export *export_for_checkpoint(int socket, struct node *root, bool share)
{
	struct export *export = export_new(socket, "");

	export->root = root;
	export->mount = root->mount;
	return start_changes(export, root, share);
}

struct export *export_tree(int socket, const struct actor *actor, const char *path)
{
	struct export *export = export_new(socket, streq(path, "/") ? "" : path);
	autonode struct node *node = NULL;
	struct guest_path text;
	int err = guest_path_set(&text, path);

	export->whole_tree = true;
	if (err == 0)
		err = vfs_lookup(actor, &text, WALK_NO_MAGICLINKS, &node);
	if (!node)
		finish(export, xasprintf("cannot find '%.1000s' in the sandbox: %s; check the path",
					 path, strerror(-err)));
	else if (!is_stored(node))
		finish(export,
		       xasprintf("'%s' is not a stored file; read it with runsbx exec", path));
	else
		visit(export, "", &(struct layer_name){ .node = node, .changed = true });
	return export;
}

void export_free(struct export *export)
{
	while (export->level)
		leave(export);
	list_for_each(item, &export->items, struct item, link)
		item_free(item);
	list_for_each(first, &export->first_name_list, struct first_name, sibling)
		free(first);
	hash_clear(&export->first_names);
	transfer_free(&export->transfer);
	cred_put(export->actor.cred);
	buf_free(&export->path);
	free(export->top);
	free(export);
}
