/* Host paths, as users write them and as the kernel finds them. Results come from malloc(). */
#pragma once

#include "platform/buf.h"
#include "tools/runsbx/strlist.h"

/* FOLDER/NAME, with one slash between them; `folder` alone if `name` is empty. */
char *path_join(const char *folder, const char *name);

/* Drops empty components, "." and "NAME/.." from an absolute path, without a look at the host. */
char *path_normalise(const char *path);

/* Whether `path` is `folder` or lies below it. Both are normalised. */
bool path_is_within(const char *path, const char *folder);

/* The caller's $HOME, or NULL unless that is an absolute path. */
const char *home_folder(void);

/*
 * Finds the folder that a typed path starts from: the root, the home folder for "~" and "~/", or
 * else the current one. Leaves `*typed` at the rest. `what` names the flag in a message.
 */
int path_find_start(const char **typed, const char *what, char **start, struct buf *why);

/* That folder joined to the rest. It is not normalised, since ".." may follow a symlink. */
int path_make_absolute(const char *typed, const char *what, char **absolute, struct buf *why);

/*
 * Adds the normalised paths that an absolute `path` goes by while its symlinks are replaced one
 * after the other. Returns the last, which has none. What does not exist stays as it is spelled.
 */
const char *path_spellings(const char *path, struct strlist *spellings);

/* That last spelling alone. */
char *path_resolve(const char *path);

/* Makes the missing folders above an absolute path. A failure shows when the path is used. */
void path_make_parents(const char *path, mode_t mode);

/* Opens `path` with O_PATH and `flags`, under openat2()'s RESOLVE_BENEATH or RESOLVE_IN_ROOT. */
int path_open_confined(int folder, const char *path, int flags, uint64_t resolve);

/* False if no component of `path` is a symlink. One look-up, which opens nothing for reading. */
bool path_may_have_symlink(int folder, const char *path);

/* Whether `path` stands for a descriptor itself, as /dev/fd/3, /dev/stdin and /proc/1/fd/1 do. */
bool path_names_descriptor(const char *path);

/*
 * Opens or makes a file that will hold a guest's words. -ELOOP if it is a symlink: an earlier guest
 * may have left that, to have them written to a start-up file.
 */
int path_open_output(const char *path, int flags, mode_t mode);

/* Whether writing to `output` would overwrite `kept`, which need not exist yet. Both may be NULL.
 */
bool path_would_overwrite(const char *output, const char *kept);
