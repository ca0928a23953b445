/* Paths as clients write them, and what is told of a file. */
#pragma once

#include "platform/buf.h"

/* A file's metadata are its extended attributes with this before their names, as in E2B. */
#define METADATA_PREFIX "user.e2b."

/* Absolute and normalised, for the caller to free. */
char *resolve_path(const char *typed);

/* Makes the missing folders above an absolute path, or fails. */
void make_parents(const char *path);

/* Adds the fields of a WIRE_ENTRY; or nothing, if it fails. */
int put_entry_fields(struct buf *out, const char *path);

/* Sends a WIRE_ENTRY, or fails. */
void reply_entry(const char *path);

/* Adds the names of its attributes that are metadata, each ended by a NUL. */
void list_metadata(const char *path, struct buf *names);

/*
 * Calls `visit` with the path of all that is in a folder, by name, and `depth` levels down. It
 * follows no link, and leaves out what is in the folders below that cannot be read.
 */
int walk_folder(const char *path, uint32_t depth, void (*visit)(const char *path, bool is_folder));
