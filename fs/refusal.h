/* The file system's denials (platform/denial.h). What the sentry does for itself makes none. */
#pragma once

#include "fs/node.h"

/* A look-up of `name` has found nothing. That is a denial if the host has it, and it is hidden. */
void refuse_if_hidden(struct node *dir, const char *name);

/* Refuses a change to `node`, or to `name` in it, on a read-only mount. Returns -EROFS. */
int refuse_write(const struct node *node, const char *name);

/* Refuses the use of a host socket or device. */
void refuse_inert(const struct node *node);
