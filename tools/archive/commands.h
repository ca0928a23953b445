/* What runsbx-archive does, a file each. main.c holds their table. */
#pragma once

#include "platform/buf.h"

/* Each returns an exit status, or a negative errno with its cause and remedy in `why`. */
int command_image(char *const *args, struct buf *why);
int command_load(char *const *args, struct buf *why);
int command_save(char *const *args, struct buf *why);
