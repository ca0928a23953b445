/* What the parts of the overlay share. */
#pragma once

#include "fs/change.h"
#include "fs/content.h"
#include "fs/handle.h"
#include "fs/origin.h"
#include "fs/view.h"

enum entry_state {
	ENTRY_PRESENT,
	ENTRY_LISTED,   /* the host lists it, and nobody has looked it up */
	ENTRY_MISSING,  /* the host lacks it */
	ENTRY_WHITEOUT, /* the host has it, and the guest removed it */
};

/* A name in a folder. */
struct entry {
	struct hash_link link;
	struct list cache_link; /* while it only repeats what the host says */
	struct overlay_node *dir;
	struct node *node; /* a reference, if PRESENT */
	/* What the image had here, once the node no longer tells. */
	struct change_base *base;
	uint64_t serial;
	uint64_t ino;   /* these two, if LISTED */
	uint32_t epoch; /* when it was last checked against the host */
	unsigned char type;
	enum entry_state state : 8;
	bool in_image; /* the host has this name, whatever it stands for now */
	bool ordered;  /* its serial is from layer_restore_order() */
	char name[];
};

/* A folder's entries, by rising serial number. Removed ones leave holes for a while. */
struct folder {
	struct slot {
		uint64_t serial;
		struct entry *entry;
	} * slots;
	size_t length, capacity, holes;
	uint64_t last_serial;
	size_t visible;  /* entries that are PRESENT or LISTED */
	bool complete;   /* a name that has no entry does not exist */
	bool conceals;   /* the host has something in or below it that guests were not shown */
	bool was_listed; /* it was complete in an earlier epoch */
	uint32_t epoch;
	unsigned int questions; /* about its files, since it was last read ahead */
	bool read_ahead;        /* all of it has been */
	uint64_t ordered;       /* the last serial that layer_restore_order() gave */
};

struct file {
	/* NULL until copy-up, and once an unlinked file has been closed. */
	struct content *content;
	/* Until copy-up, read in place of the host's file: contents that forks have in common. */
	struct content *shared;
	struct handle host_handle, content_handle;
	/* The memfd's ctime when the sentry last looked, to tell when a guest has written. */
	struct timespec content_ctime;
	/* Whether the memfd may have changed unseen since, and how often a guest has asked. */
	bool unsettled;
	unsigned int looks;
	struct copy_up *copy_up;
	int copy_error;
	uint64_t charged;
	struct list busy_link;
	char *target; /* of a symlink */
};

struct overlay_node {
	struct node node;
	/* The host file that supplies whatever is not in memory, or NULL. */
	struct origin *origin;
	struct change_base base; /* that file, when it was looked up */
	uint64_t ino_on_host;    /* its number_on_host(), or 0 */
	bool changed;            /* it differs from the host's, so it must not be dropped */
	/* It holds a reference to itself, for hard links in the image that nobody has met yet. */
	bool pinned;
	bool scaffold; /* see layer_mark_scaffold() */
	bool xattrs_loaded;
	union {
		struct folder folder;
		struct file file;
	};
};

static inline struct overlay_node *overlay_node_of(struct node *node)
{
	return container_of(node, struct overlay_node, node);
}

/*
 * Whether `err` from the host is to be taken as an empty file or folder. Root expects to open
 * anything, such as dpkg's locks, and the caller may not be able to.
 */
static inline bool reads_as_empty(int err)
{
	return err == -EACCES && cred_caller_plays_root();
}

/* entry.c */

struct entry *entry_find(const struct overlay_node *dir, const char *name);

/* A new entry, in state MISSING, and the newest of its folder. */
struct entry *entry_add(struct overlay_node *dir, const char *name);
void entry_make_newest(struct entry *entry);

/* Sets the state. Takes a reference to `node` for PRESENT, and drops the earlier one. */
void entry_set(struct entry *entry, enum entry_state state, struct node *node);
void entry_free(struct entry *entry);

/* Lets the entry be dropped when many others are cached, or stops that. */
void entry_cache(struct entry *entry);
void entry_keep(struct entry *entry);

/* How many slots hold serial numbers below `serial`. */
size_t folder_rank(const struct folder *folder, uint64_t serial);
void folder_free(struct folder *folder);

/* expire.c */

extern uint32_t overlay_epoch;

/* Comes before any use of `complete`. */
void folder_check(struct overlay_node *dir);

/* Brings an entry from an earlier epoch up to date. Returns it, or NULL for none. */
struct entry *entry_check(struct entry *entry);

/* After a new listing has been merged: checks the entries that it did not renew. */
void folder_drop_unlisted(struct overlay_node *dir);

/* Gives a node that guests have not changed the host's new status. Takes over `origin`. */
void overlay_node_update(struct overlay_node *node, struct origin *origin, const struct stat *st);

/* folder.c */

/* Gives every name that the host has an entry. */
int folder_complete(struct overlay_node *dir);

/* ahead.c */

/* The `asked_about` of folders, and what follows a folder's first listing. */
void ahead_after_question(struct node *base, const struct actor *actor, struct node *subject);
void ahead_after_listing(struct overlay_node *dir, const struct actor *actor);

/* node.c */

struct attr overlay_attr_from_host(const struct mount *mount, const struct origin *origin,
				   const struct stat *st);

extern const struct node_ops overlay_folder_ops, overlay_file_ops;

/* The node for a host file, which hard links share. Takes over `origin`, which may be NULL. */
struct node *overlay_node_from_host(struct mount *mount, struct origin *origin,
				    const struct stat *st);
int overlay_node_create(struct mount *mount, const struct node_spec *spec, struct node **out);

/* Goes with every change to a node, and takes it out of the view. */
void overlay_mark_changed(struct overlay_node *node);
int overlay_load_xattrs(struct node *base, bool writing);
void overlay_node_destroy(struct overlay_node *node);

/* file.c */

/* Makes `content`, which this takes over, the file's. */
int file_set_content(struct overlay_node *node, struct content *content);

/*
 * Ties the host inode in `st` to the node, unless it is open in a share, which must keep its
 * writers. Returns the handle that descriptors of it now lead to.
 */
struct handle *file_claim_host_inode(struct overlay_node *node, const struct stat *st);

/* Has overlay_reclaim() look after the file, since a guest may write it or hold it unlinked. */
void file_mark_busy(struct overlay_node *node);

/* Opens what the file is read from until copy-up. -ENOENT if it has nothing. */
int file_open_source(const struct overlay_node *node, struct stat *st);

/* Makes `content` into `shared`, unless a guest uses it. Returns whether it did. */
bool file_share(struct overlay_node *node);

/* numbers.c */

/* A host file's number within the mount, and what guests are shown for that. */
uint64_t number_on_host(const struct mount *mount, dev_t dev, uint64_t ino);
uint64_t number_shown(uint64_t on_host);

/* One that no node has had. */
uint64_t number_new(void);

/* layer.c */

struct change_base base_from_host(const struct stat *st);

/* Call before a guest removes or replaces what the name stands for. */
void entry_save_base(struct entry *entry);

/* copy_up.c */

/* Gives an image file contents in memory: the host's, or none if `empty`. May sleep, unless
 * the actor has no waiter. */
int copy_up(struct overlay_node *node, const struct actor *actor, bool empty);
