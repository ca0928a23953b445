/* The path walk, a component at a time. For the VFS alone: others use fs/vfs.h. */
#pragma once

#include "fs/vfs.h"

enum last_kind {
	LAST_NAME,
	LAST_DOT,
	LAST_DOT_DOT,
	LAST_ROOT, /* the path has no component */
};

struct walk {
	const struct actor *actor;
	unsigned int flags;
	struct node *root;
	int links_left;
	/* What remains to be walked: part of the guest's path, or of `spliced`. */
	const char *rest;
	char *spliced;

	/* The component reached, and the folder that it is to be found in. */
	struct node *dir;
	char name[NAME_MAX + 1];
	enum last_kind kind;
	bool trailing_slash;
};

void walk_end(struct walk *walk);
#define autowalk __attribute__((cleanup(walk_end)))

/* Walks up to the last component. `walk` must be zeroed, and `path` must outlive it. */
int walk_to_parent(struct walk *walk, const struct actor *actor, const struct guest_path *path,
		   unsigned int flags);

/* Looks up the component reached, following no link. */
int walk_lookup(struct walk *walk, struct node **out);

/*
 * Looks up the last component, following links if WALK_FOLLOW or a slash asks for it. After
 * -ENOENT, `missing_last` tells whether `dir` and `name` are where a file could be created.
 */
int walk_finish(struct walk *walk, struct node **out, bool *missing_last);

/* names.c */

/* Makes `name`, which is free, in `dir`. With a NULL `name`, makes an unlinked file. */
int create_in(const struct actor *actor, struct node *dir, const char *name, struct node_spec spec,
	      struct node **out);
