/* Operations on paths and nodes, with Linux's checks in Linux's order. */
#pragma once

#include "fs/node.h"

#include <fcntl.h>

/* A path as a guest gave it. */
struct guest_path {
	int dirfd;
	char text[PATH_MAX];
};

/* Fills `path` for a text that the sentry holds, relative to the working folder. */
int guest_path_set(struct guest_path *path, const char *text);

enum walk_flag {
	/* The first five are openat2()'s RESOLVE_* bits. */
	WALK_NO_XDEV = 1 << 0,
	WALK_NO_MAGICLINKS = 1 << 1,
	WALK_NO_SYMLINKS = 1 << 2,
	WALK_BENEATH = 1 << 3,
	WALK_IN_ROOT = 1 << 4,
	WALK_FOLLOW = 1 << 8, /* a symlink at the end, too */
	WALK_EMPTY = 1 << 9,  /* "" means `dirfd` itself */
	WALK_DIRECTORY = 1 << 10,
};

int vfs_lookup(const struct actor *actor, const struct guest_path *path, unsigned int flags,
	       struct node **out);

struct open_request {
	int flags;
	mode_t mode;
	unsigned int resolve; /* WALK_* */
};

/* Returns a descriptor of the sentry's, for the guest. May sleep. */
int vfs_open(const struct actor *actor, const struct guest_path *path,
	     const struct open_request *request);

/*
 * For an `open` operation: gives `fd`, opened with O_NONBLOCK so as not to stall the sentry, the
 * status that the guest's `flags` ask for. Takes over `fd`, and returns it or an error.
 */
int open_with_status(int fd, int flags);

/* Makes a node of any type. The umask and the owner are applied here. `out` may be NULL. */
int vfs_create(const struct actor *actor, const struct guest_path *path, struct node_spec spec,
	       struct node **out);
int vfs_link(const struct actor *actor, struct node *node, const struct guest_path *path);
int vfs_unlink(const struct actor *actor, const struct guest_path *path);
int vfs_rmdir(const struct actor *actor, const struct guest_path *path);
int vfs_rename(const struct actor *actor, const struct guest_path *from,
	       const struct guest_path *to, unsigned int flags);

/* Permission, and for W_OK a writable mount. */
int vfs_access(const struct node *node, const struct cred *cred, int want);
int vfs_chmod(const struct actor *actor, struct node *node, mode_t mode);
int vfs_chown(const struct actor *actor, struct node *node, uid_t uid, gid_t gid);
int vfs_truncate(const struct actor *actor, struct node *node, int64_t size);
/* As utimensat(): `times` may be NULL, or hold UTIME_NOW and UTIME_OMIT. */
int vfs_set_times(const struct actor *actor, struct node *node, const struct timespec *times);

/* Lists from `position`, with "." and ".." first. */
int vfs_list(const struct actor *actor, struct node *dir, uint64_t position, struct lister *lister);
