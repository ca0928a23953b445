/* Extended attributes, which live in the sentry's nodes. POSIX ACLs are not supported. */
#pragma once

#include "fs/node.h"

/* These follow the calls of the same names. A `size` of 0 asks for the length. */
ssize_t xattr_get(struct node *node, const struct cred *cred, const char *name, void *value,
		  size_t size);
ssize_t xattr_list(struct node *node, const struct cred *cred, char *names, size_t size);
int xattr_set(struct node *node, const struct cred *cred, const char *name, const void *value,
	      size_t size, int flags);
int xattr_remove(struct node *node, const struct cred *cred, const char *name);

/* For file systems: adds one without checks, and drops them all. */
void xattr_add(struct node *node, const char *name, const void *value, size_t size);
void xattr_clear(struct node *node);
