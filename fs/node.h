/*
 * Nodes, the sandbox's inodes, and the one interface that every file system implements.
 *
 * The VFS (fs/vfs.h) makes Linux's checks of type, permission and mount before it calls an
 * operation, so a file system only stores.
 */
#pragma once

#include "fs/cred.h"
#include "platform/list.h"
#include "platform/wait.h"

#include <limits.h>
#include <sys/stat.h>
#include <sys/vfs.h>

struct node;

/* Shared by the tasks that were cloned with CLONE_FS. */
struct fs_context {
	unsigned int refs;
	struct node *root, *cwd;
	mode_t umask;
};

/* The task on whose behalf an operation runs. Ids are the host's. */
struct actor {
	pid_t pid, tid;
	struct cred *cred;
	struct fs_context *fs;
	struct waiter *waiter;
};

struct attr {
	mode_t mode;
	uid_t uid;
	gid_t gid;
	uint32_t nlink;
	uint64_t ino;
	dev_t rdev;
	int64_t size, blocks;
	struct timespec atime, mtime, ctime;
};

enum attr_field {
	ATTR_MODE = 1 << 0,
	ATTR_UID = 1 << 1,
	ATTR_GID = 1 << 2,
	ATTR_SIZE = 1 << 3,
	ATTR_ATIME = 1 << 4,
	ATTR_MTIME = 1 << 5,
};

struct mount {
	const char *type, *source;
	long magic; /* as in statfs() */
	dev_t dev;
	dev_t host_dev; /* of the folder beneath an overlay, which `dev` starts as; else 0 */
	bool read_only;
	/* Holds pipes, sockets or memfds, which have no path. Each node's name is its whole text.
	 */
	bool anonymous;
	/* If set, fills in the counts of blocks and files. */
	void (*measure)(const struct mount *mount, struct statfs *fs);
	struct node *root;
	struct list link;    /* in mount_table() */
	struct list sibling; /* in its parent folder's `mounts` */
};

/* Takes the entries of a listing. "." and ".." are the VFS's. */
struct lister {
	/* `next` is the position after this entry. Returns false, without taking it, when full. */
	bool (*emit)(struct lister *lister, const char *name, uint64_t ino, unsigned char type,
		     uint64_t next);
};

struct node_spec {
	mode_t mode;
	uid_t uid;
	gid_t gid;
	dev_t rdev;
	const char *target; /* of a symlink */
	bool bare;          /* a file that is not about to be opened, so needs no memfd yet */
};

/* What the view needs beside a node's attributes. */
struct node_facts {
	bool in_use; /* a guest may change its size and times unseen */
	struct timespec content_ctime;
	const char *target; /* of a symlink, if it is known */
};

/* `replaced` is what `new_name` names now, or NULL. */
struct move {
	struct node *old_dir, *new_dir, *node, *replaced;
	const char *old_name, *new_name;
	bool exchange, keep_existing;
};

/*
 * Any operation may be NULL, which refuses it as Linux's pseudo file systems do. A node that comes
 * back through `out` carries a reference. Names are single components, never "." or "..".
 */
struct node_ops {
	int (*lookup)(struct node *dir, const struct actor *actor, const char *name,
		      struct node **out);
	/* Emits entries from `position` on: 0, or a `next` that it gave before. */
	int (*list)(struct node *dir, const struct actor *actor, uint64_t position,
		    struct lister *lister);
	/* `name` is free, or NULL for O_TMPFILE. */
	int (*create)(struct node *dir, const char *name, const struct node_spec *spec,
		      struct node **out);
	int (*link)(struct node *dir, const char *name, struct node *node);
	/* These two refuse a folder that is not empty. */
	int (*remove)(struct node *dir, const char *name, struct node *node);
	int (*rename)(const struct move *move);

	/* Brings `attr` up to date, where something besides the sentry changes it. */
	int (*refresh)(struct node *node);
	/* Sets the ATTR_* `fields` from `attr`, where a time may be UTIME_NOW. May sleep. */
	int (*change)(struct node *node, const struct actor *actor, unsigned int fields,
		      const struct attr *attr);
	/* Fills `xattrs` before their first use. If `writing`, they are about to change. */
	int (*load_xattrs)(struct node *node, bool writing);

	/* Returns the length of the text, which it terminates. */
	int (*readlink)(struct node *node, const struct actor *actor, char out[PATH_MAX]);
	/* Makes a symlink a magic link, which leads to a node rather than to its text. */
	int (*follow)(struct node *node, const struct actor *actor, struct node **out);

	/*
	 * Opens a regular file, or anything on an anonymous mount. Returns a close-on-exec
	 * descriptor for the guest, with the access and status that `flags` ask for, and holds a
	 * handle for it (fs/handle.h). Honours O_TRUNC. May sleep.
	 */
	int (*open)(struct node *node, const struct actor *actor, int flags);
	/*
	 * Where a guest's descriptor is a host file that others share, moves the contents to a file
	 * that is the sandbox's own, so that open() gives one that can be locked. May sleep.
	 */
	int (*make_private)(struct node *node, const struct actor *actor);

	/*
	 * Where the host changes the node too: returns a close-on-exec O_PATH descriptor of the
	 * host file or folder. The host's inotify then supplies all of its events, in place of the
	 * VFS.
	 */
	int (*watch_host)(struct node *node);
	/* Whether the guest must not learn of `name`, which the host may have in `dir`. */
	bool (*hides)(struct node *dir, const char *name);
	/* The rule that hides `name`, if one does and the host has it. Else NULL. */
	const char *(*conceals)(struct node *dir, const char *name);
	/* Whether a rule would hide `name`, whatever the host has. */
	bool (*would_conceal)(struct node *dir, const char *name);
	/* Where the host has the folder, if that may differ from where the guest has it. */
	int (*host_path)(struct node *dir, char out[PATH_MAX]);

	/* The memfd of a file, if the sentry has it and a guest may have it open. Else NULL. */
	const struct content *(*open_content)(struct node *node);
	/* Visits at least those nodes in a folder that are in use. */
	void (*visit_children)(struct node *dir, void (*visit)(struct node *child, void *context),
			       void *context);

	/* Set where nodes may be in the view, with the duties that fs/view.h states. */
	void (*describe)(struct node *node, struct node_facts *facts);
	/* The actor has asked for the status of `subject`, by its name in `dir`. */
	void (*asked_about)(struct node *dir, const struct actor *actor, struct node *subject);

	/* An unlinked node is left only in guests' descriptors, which keep its contents alive. */
	void (*idle)(struct node *node);
	/* The node was just found behind the actor's descriptor `fd`, whose host status is `st`. */
	void (*seen)(struct node *node, const struct actor *actor, int fd, const struct stat *st);
	/* Frees what the file system added. The node's own memory is freed afterwards. */
	void (*destroy)(struct node *node);
};

/* File systems put this first in a structure of their own. */
struct node {
	const struct node_ops *ops;
	struct mount *mount;
	unsigned int refs;
	/* How many of `refs` stand for guests' real descriptors, or watches: none needs contents.
	 */
	unsigned int descriptor_refs;
	/* Where it is; for a file with several links, where it was last found. */
	struct node *parent;
	char *name;
	bool unlinked; /* from that place */
	bool idled;    /* `idle` has run; clear this to have it run again */
	bool linkable; /* made by O_TMPFILE, and may still get a name */
	bool inert;    /* a host device or socket, which opens nothing */
	struct attr attr;
	struct {
		uint32_t epoch, ref;
	} view;
	struct list mounts;    /* on names in this folder */
	struct list observers; /* struct observer */
	struct xattr *xattrs;
	struct fifo *fifo;
	struct tap *tap;
	struct content *lock_file; /* carries a folder's locks */
	void *socket;              /* what is bound here: the network's business */
};

/* Allocates `size` zeroed bytes that start with a node, which has one reference and one link. */
void *node_new(size_t size, const struct node_ops *ops, struct mount *mount, mode_t mode);
struct node *node_get(struct node *node);
void node_put(struct node *node); /* takes NULL */

static inline void node_put_indirect(struct node **node)
{
	node_put(*node);
}
#define autonode __attribute__((cleanup(node_put_indirect)))

/* Records where `node` is. `parent` is NULL on an anonymous mount. */
void node_place(struct node *node, struct node *parent, const char *name);

/* Looks up one name, crossing into a mount. Checks no permission. */
int node_lookup(struct node *dir, const struct actor *actor, const char *name, struct node **out);

int node_refresh(struct node *node);
bool node_name_hidden(struct node *dir, const char *name);

/* A host file's attributes as the guest sees them. */
struct attr attr_from_host(const struct stat *st);

/* Fills `times` for utimensat() from the fields of a change. False if it changes neither. */
bool attr_times(unsigned int fields, const struct attr *attr, struct timespec times[2]);

/* A `change` operation for nodes whose attributes live in `attr` alone. */
int node_change_attr(struct node *node, const struct actor *actor, unsigned int fields,
		     const struct attr *attr);

/* The path as seen from `root`, as /proc shows it: " (deleted)" and all. Returns its length. */
int node_path(const struct node *node, const struct node *root, char out[PATH_MAX]);

/* Whether `node` is `dir` or lies below it. */
bool node_is_within(const struct node *node, const struct node *dir);

/* Whether `cred` may use `node` as `want` says: R_OK, W_OK and X_OK. */
int node_permission(const struct node *node, const struct cred *cred, int want);
bool node_owned_by(const struct node *node, const struct cred *cred);

/* Puts `mount`, whose root is set, on `name` in `dir`. With a NULL `dir` it is the top. */
void mount_attach(struct mount *mount, struct node *dir, const char *name);
struct mount *mount_on(const struct node *dir, const char *name);

/* Every attached mount, parents first. */
const struct list *mount_table(void);

/* A device number that no other mount has. */
dev_t mount_new_dev(void);

/* Gives a mount the number that it had before a checkpoint. One that has it now gets another. */
void mount_restore_dev(struct mount *mount, dev_t dev);

/* Hears what the VFS does to a node, and to the names in a folder. */
struct observer {
	struct list link;
	/*
	 * `mask` holds IN_* bits. `subject` is the node concerned, and `name` is NULL if that is
	 * the observed node itself. The callback may remove its own observer.
	 */
	void (*event)(struct observer *observer, uint32_t mask, struct node *subject,
		      const char *name, uint32_t cookie);
};

/* Tells the node's observers and its folder's. */
void node_notify(struct node *node, uint32_t mask);
/* Tells only the observers of `observed`. */
void node_notify_one(struct node *observed, uint32_t mask, struct node *subject, const char *name,
		     uint32_t cookie);

struct fs_context *fs_context_new(struct node *root, struct node *cwd, mode_t umask);
void fs_context_put(struct fs_context *fs);
