/* Nodes for descriptors that the sentry did not make: pipes, eventfds, the caller's input. */
#pragma once

#include "fs/node.h"

/* For the host inode in `st`, which the actor holds. */
struct node *foreign_node_new(const struct actor *actor, const struct stat *st);
