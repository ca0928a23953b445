/*
 * Stacking layers into an unpacked image (fs/image_format.h).
 *
 * Paths are relative, with no "." or "..", and "" is the root. Symlinks on the way to a name are
 * followed as the guest would follow them, inside the tree.
 */
#pragma once

#include "platform/buf.h"

#include <sys/stat.h>

struct image_tree;

struct image_attr {
	mode_t mode;
	uid_t uid;
	gid_t gid;
	dev_t rdev;
	struct timespec mtime;
	struct buf xattrs; /* encoded as in an image_record */
};

/* Takes over `root`, an empty folder. */
struct image_tree *image_tree_new(int root);
void image_tree_free(struct image_tree **tree);

/* From here on, whiteouts remove what was added so far. */
void image_tree_next_layer(struct image_tree *tree);

/* How many folders were made only because a path led through them. */
size_t image_tree_implied_count(const struct image_tree *tree);

/*
 * Adds a file of any type in place of what is there, though a folder keeps what it holds. Returns a
 * descriptor through which to fill a regular file, or else 0. Takes over the attributes' `xattrs`.
 */
int image_tree_add(struct image_tree *tree, const char *path, struct image_attr *attr,
		   const char *target);
int image_tree_link(struct image_tree *tree, const char *path, const char *existing);

/* Makes a folder and its parents, where they are missing. */
int image_tree_ensure_folder(struct image_tree *tree, const char *path);

/* Removes what lower layers put at `path`, or with `contents` only what they put in it. */
int image_tree_white_out(struct image_tree *tree, const char *path, bool contents);

/* Sets the times, and writes IMAGE_ATTRIBUTES to `fd`. Yields the space that the tree takes. */
int image_tree_finish(struct image_tree *tree, int fd, uint64_t *bytes);
