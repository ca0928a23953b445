/*
 * Hiding the host's files by rule.
 *
 * Rules are matched as names are looked up on the host, by where a file is there. So neither a
 * symlink, nor "..", nor a rename in the overlay leads round them. Each host folder carries a veil:
 * the rules that may still match below it. NULL is a veil that hides nothing.
 */
#pragma once

#include "fs/rule.h"
#include "platform/util.h"

struct veil;

/* The veil of the host's root folder. The rules' strings must last. */
struct veil *veil_compile(const struct rule *rules, size_t count, bool project_view);

/* Fails with -ENOENT if `name` is hidden. Otherwise gives its veil, if `out` is not NULL. */
int veil_descend(struct veil *dir, const char *name, struct veil **out);

/* The same for each component of a path that has no "." or "..". */
int veil_descend_path(struct veil *root, const char *path, struct veil **out);

/* Has the rules of both, and otherwise is as `a`. */
struct veil *veil_merge(const struct veil *a, const struct veil *b);

/* Whether all that is hidden in a folder stays so when it moves from under `old` to under `now`. */
bool veil_covers(const struct veil *now, const struct veil *old);

void veil_put(struct veil *veil);

static inline void veil_put_indirect(struct veil **veil)
{
	veil_put(*veil);
}
#define autoveil __attribute__((cleanup(veil_put_indirect)))

/* The reason of the rule that hides `name`, or NULL. */
const char *veil_reason(struct veil *dir, const char *name);

/* The reason of the rule that last hid a name, or else showed one, since this was last called. */
const char *veil_take_reason(bool *hidden);
