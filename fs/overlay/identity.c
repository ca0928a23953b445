/* What a checkpoint keeps of a node beyond a snapshot. Numbers are in numbers.c. */
#include "fs/layer.h"

#include "fs/overlay/internal.h"
#include "fs/quota.h"

bool layer_is_plain_memory(const struct mount *mount)
{
	return layer_owns(mount->root) && !mount->host_dev && !mount->read_only;
}

struct change_identity layer_identify(struct node *node)
{
	return (struct change_identity){
		.known = true,
		.ino = node->attr.ino,
		.atime = node->attr.atime,
		.ctime = node->attr.ctime,
		.inert = node->inert,
		.mount = "",
	};
}

void layer_restore_identity(struct node *node, const struct change *change)
{
	layer_set_ino(node, change->identity.ino);
	if (change->passage)
		return;
	node->inert |= change->identity.inert;
	/* The memfd's own ctime must not pass for a guest's write. */
	node_refresh(node);
	node->attr.ctime = change->identity.ctime;
}

struct layer_stamp layer_stamp_of(struct node *dir)
{
	const struct overlay_node *node = overlay_node_of(dir);

	return (struct layer_stamp){ dir->attr.atime, dir->attr.mtime, dir->attr.ctime,
				     node->changed, node->scaffold };
}

void layer_restore_stamp(struct node *dir, const struct layer_stamp *stamp)
{
	struct overlay_node *node = overlay_node_of(dir);

	view_withdraw(dir);
	dir->attr.atime = stamp->atime;
	dir->attr.mtime = stamp->mtime;
	dir->attr.ctime = stamp->ctime;
	node->scaffold = stamp->scaffold;
	if (node->changed && !stamp->changed) {
		node->changed = false;
		quota_add(-QUOTA_NODE_BYTES);
	}
}
