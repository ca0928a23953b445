/* What the overlay and shares both need to know about the host's file systems. */
#pragma once

#include "platform/util.h"

/* Whether `fd` is on /proc, /sys or another of the kernel's own, which guests never see into. */
bool host_is_pseudo_fs(int fd);

/*
 * A mount is one device to guests, so the inode numbers of several on the host must not meet.
 * Those on `root_dev` stay as they are, as indexes such as git's have recorded them.
 */
uint64_t host_ino(dev_t root_dev, dev_t dev, uint64_t ino);
