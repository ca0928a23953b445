#include "fs/proc/pseudo.h"

#include "fs/proc/snapshot.h"
#include "fs/proc/task.h"
#include "fs/proc/writes.h"
#include "platform/hash.h"

#include <dirent.h>
#include <fcntl.h>

/* In a listing, fixed names count from 0 and a series from here. No table is as long. */
#define SERIES_POSITION 256

static const struct node_ops pseudo_ops, magic_link_ops;

static struct pseudo_node *pseudo_of(struct node *node)
{
	return container_of(node, struct pseudo_node, node);
}

/* The first named row from `entry` on, or NULL. */
static const struct pseudo_entry *named_row(const struct pseudo_entry *entry)
{
	while (entry && !entry->name)
		entry = entry->children;
	return entry;
}

#define for_each_row(row, dir)                                                          \
	for (const struct pseudo_entry *row = named_row((dir)->entry->children); (row); \
	     (row) = named_row((row) + 1))

/* Stable for a path, and small enough for languages whose integers are doubles. */
static uint64_t inode_number(const struct node *dir, const char *name)
{
	return (hash_bytes(name, strlen(name), dir->attr.ino) >> 16) + 2;
}

static struct pseudo_node *new_node(struct mount *mount, const struct pseudo_entry *entry)
{
	const struct node_ops *ops = entry->follow ? &magic_link_ops : &pseudo_ops;
	struct pseudo_node *self = node_new(sizeof(*self), ops, mount, entry->mode);

	self->entry = entry;
	self->node.attr.atime = self->node.attr.mtime = self->node.attr.ctime = wall_clock();
	if (S_ISREG(entry->mode))
		self->node.attr.size = container_of(mount, struct pseudo_fs, mount)->file_size;
	return self;
}

struct mount *pseudo_fs_init(struct pseudo_fs *fs, const struct pseudo_entry *root)
{
	struct pseudo_node *self = new_node(&fs->mount, root);

	self->host_path[0] = '.';
	self->node.attr.ino = 1;
	fs->mount.dev = mount_new_dev();
	fs->mount.root = &self->node;
	return &fs->mount;
}

int pseudo_begin(struct pseudo_request *request, struct node *node, const struct actor *actor)
{
	struct pseudo_node *self = pseudo_of(node);

	*request = (struct pseudo_request){ .node = self, .actor = actor };
	if (!self->tid)
		return 0;
	if (proc_source->describe(self->tid, &request->task) < 0)
		return -ENOENT;
	if (actor && (self->entry->flags & PSEUDO_PRIVATE) &&
	    !proc_source->may_inspect(actor, self->tid))
		return -EACCES;
	return 0;
}

static int pseudo_refresh(struct node *node)
{
	struct pseudo_request request;

	/* What a dead task leaves open keeps its last attributes. */
	if (pseudo_begin(&request, node, NULL) < 0)
		return 0;
	if (request.node->tid)
		proc_task_set_owner(&request, &node->attr);
	if (request.node->entry->refresh)
		request.node->entry->refresh(&request, &node->attr);
	return 0;
}

/* `number` counts only for a series. */
static int child_host_path(const struct pseudo_node *dir, const struct pseudo_entry *entry,
			   int number, char *out)
{
	size_t size = sizeof(dir->host_path);
	int length = entry->series ? format_into(out, size, "%s/%s%d", dir->host_path, entry->name,
						 number)
				   : format_into(out, size, "%s/%s", dir->host_path, entry->name);

	if (length < 0)
		return -ENOENT;
	if ((entry->flags & PSEUDO_IF_HOST) && !pseudo_host_has(dir->node.mount, out))
		return -ENOENT;
	return 0;
}

/* The host's number if `name` belongs to the series, 0 if it is the fixed name, else negative. */
static int match(const struct pseudo_request *dir, const struct pseudo_entry *entry,
		 const char *name)
{
	if (!entry->series)
		return streq(entry->name, name) ? 0 : -ENOENT;

	const char *digits = skip_prefix(name, entry->name);
	int number = digits ? parse_index(digits) : -ENOENT;

	return number >= 0 && entry->series->find ? entry->series->find(dir, number) : number;
}

static int make_child(const struct pseudo_request *dir, const struct pseudo_entry *entry,
		      const char *name, int number, struct node **out)
{
	struct node *parent = &dir->node->node;
	struct pseudo_node *child = new_node(parent->mount, entry);
	autonode struct node *node = &child->node;
	int err = child_host_path(dir->node, entry, number, child->host_path);

	if (err < 0)
		return err;
	child->number = number;
	child->tid = entry->flags & PSEUDO_TASK ? number : dir->node->tid;
	child->finder = dir->actor ? dir->actor->pid : 0;
	node->attr.ino = inode_number(parent, name);
	node_place(node, parent, name);
	pseudo_refresh(node);
	*out = take_ptr(&node);
	return 0;
}

static int pseudo_lookup(struct node *dir, const struct actor *actor, const char *name,
			 struct node **out)
{
	struct pseudo_request request;
	int err = pseudo_begin(&request, dir, actor);

	if (err < 0)
		return err;
	for_each_row(entry, request.node)
	{
		int number = match(&request, entry, name);

		if (number >= 0)
			return make_child(&request, entry, name, number, out);
	}
	return -ENOENT;
}

static bool emit(const struct pseudo_request *dir, const struct pseudo_entry *entry,
		 const char *name, uint64_t position, struct lister *lister)
{
	return lister->emit(lister, name, inode_number(&dir->node->node, name), IFTODT(entry->mode),
			    position + 1);
}

static int compare_numbers(const void *left, const void *right)
{
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	return (a > b) - (a < b);
}

/* A member's position derives from its number, so others may come and go during a listing. */
static int list_series(const struct pseudo_request *dir, const struct pseudo_entry *entry,
		       uint64_t from, struct lister *lister)
{
	autobuf struct buf numbers = { 0 };
	int err = entry->series->list(dir, entry->name, &numbers);

	if (err < 0 || !numbers.length)
		return err;
	qsort(numbers.data, numbers.length / sizeof(uint32_t), sizeof(uint32_t), compare_numbers);
	for (struct reader reader = reader_of(numbers.data, numbers.length); reader.left;) {
		uint32_t number = reader_u32(&reader);
		uint64_t position = SERIES_POSITION + (uint64_t)number;
		char name[NAME_MAX + 1];

		if (position < from)
			continue;
		format_into(name, sizeof(name), "%s%u", entry->name, number);
		if (!emit(dir, entry, name, position, lister))
			break;
	}
	return 0;
}

static int pseudo_list(struct node *dir, const struct actor *actor, uint64_t from,
		       struct lister *lister)
{
	const struct pseudo_entry *series = NULL;
	struct pseudo_request request;
	uint64_t next = 0;
	int err = pseudo_begin(&request, dir, actor);

	if (err < 0)
		return err;
	for_each_row(entry, request.node)
	{
		char path[sizeof(request.node->host_path)];
		uint64_t position = next++;

		if (entry->series)
			series = entry;
		else if (position >= from && child_host_path(request.node, entry, 0, path) == 0 &&
			 !emit(&request, entry, entry->name, position, lister))
			return 0;
	}
	return series ? list_series(&request, series, from, lister) : 0;
}

static int contents(const struct pseudo_request *request, struct buf *out)
{
	const struct pseudo_entry *entry = request->node->entry;

	if (entry->show)
		return entry->show(request, out);
	buf_printf(out, "%s", entry->text ? entry->text : "");
	return 0;
}

static int pseudo_readlink(struct node *node, const struct actor *actor, char out[PATH_MAX])
{
	autobuf struct buf text = { 0 };
	struct pseudo_request request;
	int err = pseudo_begin(&request, node, actor);

	if (err == 0)
		err = contents(&request, &text);
	return err < 0 ? err : format_into(out, PATH_MAX, "%s", text.data);
}

static int magic_follow(struct node *node, const struct actor *actor, struct node **out)
{
	struct pseudo_request request;
	int err = pseudo_begin(&request, node, actor);

	return err < 0 ? err : request.node->entry->follow(&request, out);
}

static int magic_readlink(struct node *node, const struct actor *actor, char out[PATH_MAX])
{
	autonode struct node *target = NULL;
	int err = magic_follow(node, actor, &target);

	return err < 0 ? err : node_path(target, actor->fs->root, out);
}

int pseudo_open_snapshot(const struct pseudo_request *request, int flags)
{
	autobuf struct buf text = { 0 };
	int err = contents(request, &text);

	return err < 0 ? err : snapshot_open(&request->node->node, &text, flags);
}

static int open_for_writing(const struct pseudo_request *request, int flags)
{
	autobuf struct buf text = { 0 };

	if (!request->node->entry->store)
		return -EACCES;

	int err = (flags & O_ACCMODE) == O_RDWR ? contents(request, &text) : 0;

	return err < 0 ? err : writes_open(request->node, &text, flags);
}

static int open_entry(const struct pseudo_request *request, int flags)
{
	const struct pseudo_entry *entry = request->node->entry;

	if ((flags & O_ACCMODE) != O_RDONLY)
		return open_for_writing(request, flags);
	return entry->open ? entry->open(request, flags) : pseudo_open_snapshot(request, flags);
}

static int pseudo_open(struct node *node, const struct actor *actor, int flags)
{
	struct pseudo_request request;

	proc_collect_writes();

	int err = pseudo_begin(&request, node, actor);

	if (err < 0)
		return err;

	autoclose int fd = open_entry(&request, flags);

	/* Guests reap zombies unseen, and then the host may give the id to a stranger. */
	if (request.node->tid && !request.task.actor && pseudo_begin(&request, node, NULL) < 0)
		return -ENOENT;
	return take_fd(&fd);
}

static int pseudo_change(struct node *node, const struct actor *actor, unsigned int fields,
			 const struct attr *attr)
{
	return fields & (ATTR_MODE | ATTR_UID | ATTR_GID) ? -EPERM : 0;
}

static const struct node_ops pseudo_ops = {
	.lookup = pseudo_lookup,
	.list = pseudo_list,
	.refresh = pseudo_refresh,
	.change = pseudo_change,
	.readlink = pseudo_readlink,
	.open = pseudo_open,
};

static const struct node_ops magic_link_ops = {
	.refresh = pseudo_refresh,
	.readlink = magic_readlink,
	.follow = magic_follow,
};
