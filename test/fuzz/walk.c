/*
 * The path walk, by operations on a memory mount. A line is a letter for the operation, a byte of
 * flags, a path, and after a space another. The actor's root is a folder that nothing may leave.
 */
#include "fs/overlay.h"
#include "fs/quota.h"
#include "fs/vfs.h"
#include "test/fuzz/fuzz.h"

#define RESOLVE_FLAGS (WALK_NO_SYMLINKS | WALK_BENEATH | WALK_IN_ROOT | WALK_NO_XDEV)

static struct node *top;
static struct actor actor;

struct first_name {
	struct lister lister;
	char text[NAME_MAX + 1];
};

static bool copy_first_name(struct lister *lister, const char *name, uint64_t ino,
			    unsigned char type, uint64_t next)
{
	struct first_name *first = container_of(lister, struct first_name, lister);

	REQUIRE(name[0] && !strchr(name, '/'));
	REQUIRE(format_into(first->text, sizeof(first->text), "%s", name) > 0);
	return false;
}

static void empty_folder(struct node *dir)
{
	for (;;) {
		struct first_name first = { .lister.emit = copy_first_name };
		autonode struct node *child = NULL;

		REQUIRE(dir->ops->list(dir, &actor, 0, &first.lister) == 0);
		if (!first.text[0])
			return;
		REQUIRE(node_lookup(dir, &actor, first.text, &child) == 0);
		if (S_ISDIR(child->attr.mode))
			empty_folder(child);
		REQUIRE(dir->ops->remove(dir, first.text, child) == 0);
	}
}

static void use_node(char operation, struct node *node, const struct guest_path *other)
{
	char text[PATH_MAX];

	if (S_ISDIR(node->attr.mode) && !node->unlinked)
		REQUIRE(node_is_within(node, actor.fs->root));
	node_path(node, actor.fs->root, text);
	if (operation == 'h') {
		vfs_link(&actor, node, other);
	} else if (operation == 'c' && S_ISDIR(node->attr.mode)) {
		node_put(actor.fs->cwd);
		actor.fs->cwd = node_get(node);
	}
}

static void operate(char operation, unsigned int flags, const struct guest_path *path,
		    const struct guest_path *other)
{
	autonode struct node *node = NULL;

	switch (operation) {
	case 'd':
		vfs_create(&actor, path, (struct node_spec){ .mode = S_IFDIR | 0755 }, NULL);
		break;
	case 'f':
		vfs_create(&actor, path, (struct node_spec){ .mode = S_IFREG | 0644 }, NULL);
		break;
	case 's':
		if (other->text[0])
			vfs_create(
				&actor, path,
				(struct node_spec){ .mode = S_IFLNK | 0777, .target = other->text },
				NULL);
		break;
	case 'u':
		vfs_unlink(&actor, path);
		break;
	case 'r':
		vfs_rmdir(&actor, path);
		break;
	case 'm':
		vfs_rename(&actor, path, other, flags % 3);
		break;
	default:
		flags = (flags & RESOLVE_FLAGS) | (flags & 0x20 ? WALK_FOLLOW : 0);
		if (vfs_lookup(&actor, path, flags, &node) == 0)
			use_node(operation, node, other);
	}
}

static void run_line(char *line)
{
	struct guest_path path, other;

	if (strlen(line) < 2)
		return;
	char *rest = line + 2;
	if (guest_path_set(&path, strsep(&rest, " ")) == 0 &&
	    guest_path_set(&other, rest ? rest : "") == 0)
		operate(line[0], (unsigned char)line[1], &path, &other);
}

static void set_up(void)
{
	static struct waiter waiter;
	struct mount *mount = memory_fs_new("tmpfs", 0755);

	mount_attach(mount, NULL, "");
	top = mount->root;
	actor = (struct actor){ .cred = cred_new(0, 0), .waiter = &waiter };
}

static void run_script(char *script)
{
	autonode struct node *root = NULL;

	REQUIRE(top->ops->create(top, "root", &(struct node_spec){ .mode = S_IFDIR | 0755 },
				 &root) == 0);
	actor.fs = fs_context_new(root, root, 022);
	while (script)
		run_line(strsep(&script, "\n"));
	fs_context_put(take_ptr(&actor.fs));
	empty_folder(root);
	REQUIRE(top->ops->remove(top, "root", root) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	autobuf struct buf script = { 0 };

	if (!top)
		set_up();
	uint64_t used = quota_used();

	buf_append(&script, data, size);
	run_script(script.data);
	/* Nothing was made outside the root, and every node was freed. */
	REQUIRE(quota_used() == used);
	return 0;
}
