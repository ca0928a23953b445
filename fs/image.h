/* The owners, modes, devices and extended attributes of an unpacked image (fs/image_format.h). */
#pragma once

#include "fs/image_format.h"
#include "fs/node.h"

/* Takes the contents of the sandbox's IMAGE_ATTRIBUTES, which must last. -EBADMSG if damaged. */
int image_load(const void *data, size_t size);

/* NULL if nothing was loaded. */
const struct image_record *image_root(void);

/* NULL if `dir` is, or if it has no such name. */
const struct image_record *image_find(const struct image_record *dir, const char *name);

/* Turns the attributes of the host's file into those of the image's. */
void image_restore_attr(const struct image_record *record, struct attr *attr);

void image_restore_xattrs(const struct image_record *record, struct node *node);
