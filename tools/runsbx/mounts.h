/* --mount and --share: host folders and files that the guest sees live. */
#pragma once

#include "tools/runsbx/rules.h"

/* Zeroed, it is empty. Sorted by destination, so that a mount comes before those inside it. */
struct mount_set {
	struct mount_spec *items;
	size_t count;
	struct strlist strings;
};

void mounts_free(struct mount_set *set);

/* Each adds the mount that the flag's value describes, and the rules that show its source. */
int mounts_add_bind(struct mount_set *set, struct rule_set *rules, const char *typed,
		    struct buf *why);
int mounts_add_share(struct mount_set *set, struct rule_set *rules, const char *typed,
		     struct buf *why);

/* Adds ",KEY=VALUE" to the value of a --mount, in quotes if it must be. */
void mounts_append_field(struct buf *spec, const char *key, const char *value);

bool mounts_any_writable(const struct mount_set *set);
