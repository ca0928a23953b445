/* The certificates that runsbx adds to the guests' trust, as files outside the image. */
#pragma once

#include "fs/node.h"

/* A read-only mount for TRUST_FOLDER, so never part of the sandbox's changes. Not yet attached. */
struct mount *trust_fs_new(struct node *root, const char *certificates);
