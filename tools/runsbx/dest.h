/*
 * Writing below a folder of the host, where the names, modes and contents are a guest's or an
 * archive's. No symlink is followed, no name leads out of the folder, and the host never gets a
 * setuid or setgid bit, a device, an owner or an extended attribute.
 *
 * A `path` is relative, and its components are neither empty, "." nor "..": any other is -EINVAL.
 */
#pragma once

#include "tools/runsbx/strlist.h"

#include <sys/stat.h>

#define DEST_TEMPORARY_PREFIX ".runsbx-"
#define DEST_TEMPORARY_SIZE 32

struct dest_entry {
	mode_t mode;           /* with the type */
	struct timespec mtime; /* may be UTIME_OMIT, for the present */
	const char *target;    /* of a symlink */
	/* Writes a regular file's contents to `fd`, which is empty. */
	int (*fill)(int fd, void *context);
	void *context;
};

bool dest_path_is_valid(const char *path);

/* The permissions that the host gets for `mode`. */
mode_t dest_permissions(mode_t mode);

/*
 * Returns an O_PATH descriptor of the folder that holds the last component of `path`, to which it
 * points `name`. With `create` it makes the folders that are missing. -ENOTDIR if a symlink or a
 * file is in the way.
 */
int dest_parent(int root, const char *path, bool create, const char **name);

/* Makes up a name that nobody can guess. */
int dest_name_temporary(char temporary[DEST_TEMPORARY_SIZE]);

/*
 * Returns a new file in `dir`, open for writing. Where the file system allows, it has no name and
 * `temporary` is empty, so that a kill leaves nothing behind. The caller unlinks any name there.
 */
int dest_create(int dir, mode_t mode, char temporary[DEST_TEMPORARY_SIZE]);

/* Gives such a file a name in `temporary`, if it has none, and closes it whatever the result. */
int dest_finish(int dir, int fd, char temporary[DEST_TEMPORARY_SIZE]);

/*
 * Makes a regular file or a symlink in `dir`, under a new name that it leaves in `temporary`, for
 * the caller to rename or unlink. -EPERM for any other type.
 */
int dest_stage(int dir, const struct dest_entry *entry, char temporary[DEST_TEMPORARY_SIZE]);

/*
 * Puts `entry` at `path`, making its parents. A file or a symlink replaces another in one step, and
 * never a folder (-EISDIR). A folder that exists stays as it is, and a new one is writable by its
 * owner whatever its mode.
 */
int dest_put(int root, const char *path, const struct dest_entry *entry);

/* A setgid bit that the folder has is the user's own, and stays. */
int dest_set_folder_mode(int root, const char *path, mode_t mode);

/* Adds the names in a folder, which may be open with O_PATH, and sorts the list. */
int dest_list(int dir, struct strlist *names);

/* Removes `name` and all below it, if it exists. Stops at a mount point. */
int dest_remove_tree(int dir, const char *name);
