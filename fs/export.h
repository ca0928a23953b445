/*
 * Sends files out of the sandbox (fs/transfer.h), a slice at a time. Names are gathered well ahead
 * of their contents, in one go unless they are very many or the host has to list them. So a rename
 * during the export neither loses nor doubles a file.
 */
#pragma once

#include "fs/vfs.h"

struct export;

/*
 * Both take over `socket`. The first sends how `root` differs from its image, mounts aside; with
 * `share`, see layer_share(). The second sends all that is at `path`, as the actor finds it.
 */
struct export *export_changes(int socket, struct node *root, bool share);
struct export *export_tree(int socket, const struct actor *actor, const char *path);

/*
 * As export_changes(), with all that running programs may remember of their files. It fails where
 * that would leave something out. Guests must be frozen until it ends.
 */
struct export *export_for_checkpoint(int socket, struct node *root, bool share);

/*
 * Returns -EAGAIN if it is to be called again once the socket is writable, and -ETOOMANYREFS if
 * after a moment. Anything else is the end, and the receiver has been told of any failure.
 */
int export_step(struct export *export);

void export_free(struct export *export);
