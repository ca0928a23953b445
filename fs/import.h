/* Takes files into the sandbox (fs/transfer.h), a slice at a time. The sender is not trusted. */
#pragma once

#include "fs/vfs.h"

struct import;

/*
 * Both take over `socket`, and the actor must last.
 *
 * The first stacks a layer on the image, before any guest runs. It works beneath mounts, so it
 * never reaches a share, and it follows no symlink but the image's own.
 *
 * The second copies a tree to `path` as cp -r would one that is called `name`; with an empty name,
 * what is in the tree. It crosses mounts, follows no symlink below `path`, and gives all to the
 * actor.
 */
struct import *import_layer(int socket, const struct actor *actor);
struct import *import_tree(int socket, const struct actor *actor, const char *path,
			   const char *name);

/* Unless `user` is NULL, keeps a layer from opening to them what the image does not. */
void import_confine(struct import *import, const struct cred *user);

/*
 * Returns 0 at the end, -EAGAIN if it is to be called again once the socket is readable, and
 * -EINPROGRESS if at once. After any other error, import_failure() has the cause and the remedy.
 */
int import_step(struct import *import);
const char *import_failure(const struct import *import);

void import_free(struct import *import);
