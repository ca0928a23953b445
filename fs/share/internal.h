/*
 * What the parts of a share have in common.
 *
 * A node holds an O_PATH descriptor of its host inode, and every operation goes through that, by
 * way of /proc, with one further name at most. So the host never follows a link, and what was
 * checked cannot be swapped for something else, however the tree changes meanwhile.
 */
#pragma once

#include "fs/content.h"
#include "fs/veil.h"
#include "fs/vfs.h"
#include "platform/hash.h"

#define SHARE_PATH_SIZE (CONTENT_PATH_SIZE + 1 + NAME_MAX)

struct share {
	struct mount mount;
	dev_t host_dev;
};

struct share_node {
	struct node node;
	/* NULL while an unlinked file is idle, and for a kernel's pseudo file system. */
	struct content *pin;
	struct veil *veil;
	struct hash_link link;
	dev_t dev;
	ino_t ino;
	bool indexed;
	bool just_made;
};

static inline struct share_node *share_node_of(struct node *node)
{
	return container_of(node, struct share_node, node);
}

extern const struct node_ops share_folder_ops, share_file_ops;

/* node.c */

/* The node for the inode behind `fd`, found as `name` in `dir`. Takes over `fd`. */
int share_node_get(struct node *dir, const char *name, int fd, struct node **out);

/* The path through /proc of the node, or of `name` in it. "" if it has no pin. */
const char *share_path(char path[SHARE_PATH_SIZE], struct node *node, const char *name);

/* The bits of `mode` that the host may get. */
mode_t share_safe_mode(mode_t mode);

int share_refresh(struct node *node);
int share_change(struct node *node, const struct actor *actor, unsigned int fields,
		 const struct attr *attr);
int share_watch_host(struct node *node);
void share_destroy(struct node *base);

/* file.c */

/* Opens a regular file on the host. */
int share_open_host(struct node *node, int flags);
