/* The threads that save sandboxes which are paused or idle, and wake those that an exit has
 * stopped. */
#pragma once

#include "platform/buf.h"

int saver_start(struct buf *why);

/* Lets what is under way finish. With --save-on-exit, then saves all, and returns how many are not.
 */
size_t saver_stop(void);
