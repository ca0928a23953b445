/* Character devices. A device node opens a driver of the sentry's, never a host path. */
#pragma once

#include "fs/node.h"

struct driver {
	unsigned int major, first_minor, last_minor;
	/* As the `open` of struct node_ops. */
	int (*open)(struct node *node, const struct actor *actor, int flags);
	struct list link;
};

void driver_register(struct driver *driver);

/* -ENXIO where there is no driver. */
int device_open(struct node *node, const struct actor *actor, int flags);

/* The name in /dev of the plain device with this minor number, or NULL. */
const char *device_name(unsigned int minor);

/* Makes /dev, with its plain devices and links. Not yet attached. */
struct mount *dev_fs_new(void);
void dev_fs_add(struct mount *dev, const char *name, struct node_spec spec);
