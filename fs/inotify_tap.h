/*
 * Events that only the host sees. A tap is a watch in the sentry's own inotify instance, which is
 * made at the first need. There are two kinds:
 *
 * - On the memfd of a file that guests may have open. Its reads, writes and closes are told to the
 *   node's observers, as though the VFS had seen them.
 * - On a host file or folder (`watch_host` in struct node_ops). It has observers of its own, which
 *   hear of everything from the host and of nothing from the VFS, with no `subject`.
 */
#pragma once

#include "fs/node.h"

#include <sys/inotify.h>

/* What a tap on a memfd can tell. */
#define TAP_FILE_EVENTS (IN_ACCESS | IN_MODIFY | IN_CLOSE)

/* Starts the host's instance unless it is there. `overflowed` runs when events may be lost. */
int tap_start(void (*overflowed)(void));

/*
 * Has `node` report those of TAP_FILE_EVENTS that are in `mask`, if it is a file that guests may
 * have open. The tap goes by itself, so ask again whenever the file is opened.
 */
void tap_file(struct node *node, uint32_t mask);

/*
 * For a file that has just lost its last link: whether its IN_DELETE_SELF is to wait, as on Linux,
 * until it is closed. If so, its observers get that event again then.
 */
bool tap_defer_deletion(struct node *node);

/* Finds or makes the tap on a host node, for at least `mask`. A new one needs an observer at once.
 */
int tap_host(struct node *node, uint32_t mask, struct tap **out);
struct list *tap_observers(struct tap *tap);

/* Call after taking an observer off a host node's tap. The last one takes the tap with it. */
void tap_release(struct tap *tap);

/* Says that the sentry itself has just closed the file, read-only. Takes NULL. */
void tap_disown_close(struct tap *tap);

void tap_free(struct tap *tap); /* takes NULL */

/*
 * Delivers what the host has queued. Call it before a served call, so that earlier writes are told
 * first and under the names of their time, and afterwards, so that its own events can be read when
 * it returns. Free while nothing is tapped.
 */
void tap_drain(void);

/* While guests are frozen, what is done to memfds is the sentry's doing, and no event of theirs. */
void tap_mute(bool on);
