/*
 * The one way to the host's files. An origin is a chain of single names below a folder that the
 * user granted. The host resolves one name at a time, and follows no link.
 */
#pragma once

#include "fs/veil.h"
#include "platform/buf.h"

#include <limits.h>
#include <sys/stat.h>

struct origin;

/* Takes over `fd`, an O_PATH descriptor of a folder, which `veil` belongs to. */
int origin_new_root(int fd, const struct veil *veil, struct origin **out, struct stat *st);

/*
 * Says that guests can change the host's tree, through a share. A file's type is then checked
 * before it is opened rather than after, since opening a FIFO or a device has effects.
 */
void origin_expect_swaps(void);

/* Closes the folders that are kept open, since the host may have put others in their place. */
void origin_close_folders(void);

bool origin_hides(struct origin *dir, const char *name);

/* As `conceals` in struct node_ops. */
const char *origin_conceals(struct origin *dir, const char *name);

/* Whether a rule could hide anything below the folder. */
bool origin_may_hide(const struct origin *dir);

/*
 * Finds `name` in `dir`, which is never "." or ".." and holds no slash. Sets *out to NULL for what
 * is on a kernel's pseudo file system, which must appear empty.
 */
int origin_lookup(struct origin *dir, const char *name, struct origin **out, struct stat *st);

void origin_put(struct origin *origin); /* takes NULL */

/* Whether `origin` is what was found as `name` in `dir`. */
bool origin_is_at(const struct origin *origin, const struct origin *dir, const char *name);

dev_t origin_dev(const struct origin *origin);

/* What the file is in an unpacked image (fs/image.h), or NULL. */
const struct image_record *origin_record(const struct origin *origin);

/* Opens a regular file for reading, with O_NONBLOCK. */
int origin_open(struct origin *origin, struct stat *st);

int origin_readlink(struct origin *origin, char out[PATH_MAX]);

/* Adds a folder's entries to `entries`, as getdents64() gives them. */
int origin_list(struct origin *dir, struct buf *entries);

/* As llistxattr() with a NULL `name`, else as lgetxattr(). */
ssize_t origin_xattr(struct origin *origin, const char *name, void *out, size_t size);
