/* Seeing where path walks lead, from the walk itself: a second look could be made to differ. */
#pragma once

#include "fs/node.h"

struct trail_hooks {
	/* A walk of `text` starts in `base`. */
	void (*begun)(const struct node *base, const char *text);
	/* The latest walk has come to `name` in `node`, or with a NULL `name` to `node` itself. */
	void (*reached)(const struct node *node, const char *name);
	/* The latest walk goes on with the text of the symlink `link`. */
	void (*followed)(const struct node *link);
};

/* Tells these of every walk from now on. NULL is nobody. */
void walk_set_trail(const struct trail_hooks *hooks);
