/* The overlay seen as a layer of changes over its image: what fs/export.c and fs/import.c need. */
#pragma once

#include "fs/content.h"
#include "fs/node.h"
#include "fs/transfer.h"

/* Whether the node is the overlay's, or another memory file system's. All below takes only those.
 */
bool layer_owns(const struct node *node);

/* Whether using the node may take a call to the host. */
bool layer_is_backed(const struct node *node);

/*
 * Says that the sentry has just made `node` in `dir`, for a mount. That counts as no change to
 * either, until a guest makes one.
 */
void layer_mark_scaffold(struct node *dir, struct node *node);
bool layer_is_scaffold(struct node *node);

/* How a name differs from the image's. */
struct layer_name {
	struct node *node; /* without a reference; NULL if the name was removed */
	bool changed;
	/* A folder that is the image's folder of this path, so that only its changes count. */
	bool merged;
	/* A folder that stands in place of the image's. */
	bool opaque;
	struct change_base base;
	/* A file that the image has under this name, and under others. */
	bool tied;
};

struct layer_name layer_inspect_root(struct node *root);

/* Adds those names of a merged folder that may hold a change, each with its NUL. */
void layer_list(struct node *dir, struct buf *names);

/* For a name in a merged folder, beneath any mount. Returns false if it holds no change. */
bool layer_inspect(struct node *dir, const char *name, struct layer_name *out);

/* Returns a read-only descriptor of a regular file, and what its receiver may do with it. */
int layer_open(struct node *base, enum contents_kind *kind);

/*
 * Makes a file's memfd read-only until the next open for writing copies it, and returns it. NULL if
 * it has none, or a guest has it open or mapped: readers must have been sighted (fs/handle.h).
 */
const struct content *layer_share(struct node *base);

/* Gives a file that was made `bare` the shared or given contents `fd`, which this takes over. */
int layer_adopt(struct node *base, int fd, const struct stat *st, enum contents_kind kind);

/* Removes a name and all below it, without listing the host's folders. A mount makes it -EBUSY. */
int layer_remove(struct node *dir, const char *name, struct node *node);

/* Takes the image's files from a folder, and leaves those that were put there. */
void layer_make_opaque(struct node *top);

/* Has a name keep the base that it had in the sandbox that changed it. */
void layer_set_base(struct node *dir, const char *name, const struct change_base *base);

/*
 * Takes the host's present file at `path`, which is valid and not empty, as that name's base. It is
 * `whole` unless only part of what is below was applied. Give parents first, and end with
 * overlay_expire(). `mtime` is that of the sandbox's file when it was applied.
 */
void layer_rebase(struct node *root, const char *path, bool whole, struct timespec mtime);

/* The rest is for checkpoints. */

/* Whether it is a memory file system that guests can write, such as /dev/shm. */
bool layer_is_plain_memory(const struct mount *mount);

/* What only a checkpoint keeps of a node, which may be any mount's. */
struct change_identity layer_identify(struct node *node);

/* Gives that back to a node whose contents are in place. */
void layer_restore_identity(struct node *node, const struct change *change);

/* What changing a folder's names disturbs in the folder itself. */
struct layer_stamp {
	struct timespec atime, mtime, ctime;
	bool changed, scaffold;
};

struct layer_stamp layer_stamp_of(struct node *dir);
void layer_restore_stamp(struct node *dir, const struct layer_stamp *stamp);

/* Has a node, of the image or not, show `ino` from now on, which no other will. */
void layer_set_ino(struct node *base, uint64_t ino);

/* The number that the next new node is to get. */
uint64_t layer_next_ino(void);

/* Frees the numbers below `limit` for layer_set_ino(): new nodes in `top` get others. */
void layer_retire_inos(struct node *top, uint64_t limit);

bool layer_is_changed(struct node *node);

/* The memfd that guests write a regular file in, or NULL before its copy-up. */
const struct content *layer_content(struct node *node);

static inline bool layer_is_private(struct node *node)
{
	return layer_content(node) != NULL;
}

/* Opens what a regular file is, or was, read from until its copy-up. */
int layer_open_source(struct node *node, struct stat *st);

/* Has a file that was unlinked from where it was last found note another of its names. */
void layer_find_link(struct node *node);

/*
 * Makes a node that has no link, and was last `name` in `dir`. With no `dir` it is like a memfd,
 * and `name` is its whole text. Takes over `fd`, the memfd of a regular file.
 */
int layer_make_unlinked(struct node *dir, const char *name, const struct attr *attr, int fd,
			struct node **out);

/* Adds a u64 and a string for each name in a folder: positions in its listing derive from those. */
void layer_list_order(struct node *dir, struct buf *order);

/* Gives the names those numbers again. It may take several calls, each going on from the last. */
int layer_restore_order(struct node *base, struct reader *order);
