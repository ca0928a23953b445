/* What the files that save and load inodes share, and what descriptors need of them. */
#pragma once

#include "fs/handle.h"
#include "sentry/checkpoint/files/parts.h"

/* locate.c */

/* The sandbox's own root, whatever a guest has made its. */
struct node *locate_root(void);

/* Fills `path` with one that leads to the node now. -ENOENT if it has none. */
int locate_node(struct node *node, char path[PATH_MAX]);

/* A reference to the file that the host has at `host_path`, or NULL if no mount shows it. With
 * `writable`, only a share that guests can write counts. */
struct node *locate_host_file(const char *host_path, bool writable);

/* identity.c */

/* Puts what tells the file behind `fd` from a changed one. */
int identity_put(struct buf *fields, int fd);

struct identity {
	uint64_t dev, ino, size, digest[2];
	struct timespec mtime, ctime;
};

struct identity identity_take(struct reader *fields);

/* 1 if `fd` has the same bytes, or 0. Reads them only if its status has changed. */
int identity_matches(const struct identity *identity, int fd);

/* inode_save.c */

/* A regular file as a guest has it, which may not be what opening `node` would give now. */
struct held_file {
	const struct task *task;
	struct node *node;
	dev_t dev; /* these two are the host's */
	ino_t ino;
	bool is_mapped_privately;
};

/* These refuse what cannot be saved. Given no `saver`, they do no more. */

int inode_save_node(struct saver *saver, const struct task *task, struct node *node, inode_id *id,
		    struct buf *why);

/* Gives -ENODATA if the bytes must be saved, and only a mapping leads to them. */
int inode_save_file(struct saver *saver, const struct held_file *file, inode_id *id,
		    struct buf *why);

/* Puts an empty file that is shown as `text`, and that contents_put() makes longer. */
int inode_save_blank(struct saver *saver, const struct task *task, const char *text, inode_id *id);

/* Puts the order of a folder's listing, once. */
int inode_save_listing(struct saver *saver, struct node *dir, inode_id id);

/* The text goes on from "process 12 (python3) uses /the/path, ". */
int inode_refuse(struct buf *why, const struct task *task, const struct node *node,
		 const char *reason);

/* mapped.c */

void mapped_end_save(void);

/* contents.c */

#define CONTENTS_STEP (1u << 20)

/* Puts those pages of `data` that are not all zeros. With no data, makes the file that long. */
int contents_put(struct saver *saver, inode_id id, uint64_t offset, const char *data, size_t size);

/* Puts all of a file but its holes. Moves the offset of `fd`. */
int contents_put_file(struct saver *saver, inode_id id, int fd);

/* inode_load.c */

/* As the `open` of struct node_ops, for a regular file or a plain device. */
int inode_open(struct loader *loader, inode_id id, int flags);

/* Opens one of the devices that /dev has. */
int inode_open_device(struct loader *loader, const char *path, int flags);

/* Refuses an access, of R_OK and W_OK, that the restoring command does not grant. */
int inode_permit(struct loader *loader, struct node *node, int want);

static inline int access_of(int flags)
{
	const int mode = flags & O_ACCMODE;

	return (mode == O_WRONLY ? 0 : R_OK) | (mode == O_RDONLY ? 0 : W_OK);
}
