/*
 * Filling the view (platform/view_abi.h), which lets guests answer their own questions.
 *
 * Only nodes with a `describe` operation appear. Their file system withdraws a node or a name
 * whenever it changes, before the guest that changed it is answered; the next look-up through the
 * sentry publishes it again. Until view_open(), all of this does nothing.
 */
#pragma once

#include "fs/handle.h"
#include "platform/view_abi.h"

/* Makes the view if need be, and returns a new read-only descriptor of it. */
int view_open(void);
bool view_is_open(void);
bool view_has_inode(dev_t dev, ino_t ino);

/* What stat() tells of a node, published or not. */
struct view_status view_status_of(const struct node *node);

void view_publish(struct node *node);
/* Also withdraws a folder's listing. */
void view_withdraw(struct node *node);

/* Publishes both nodes too. `node` is NULL for a name that is not there. */
void view_publish_name(struct node *dir, const char *name, struct node *node);
/* For a file that has no node yet, and no other name: takes the status of one that stands in. */
void view_publish_status(struct node *dir, const char *name, const struct node *passing);
void view_withdraw_name(struct node *dir, const char *name);

void view_publish_handle(const struct handle *handle);
void view_withdraw_handle(const struct handle *handle);

/* Publishes the folders from `dir` up, for getcwd(). */
void view_publish_path(struct node *dir);

/* Publishes a folder's listing, if it is short. The actor must be allowed to read it. */
void view_publish_listing(const struct actor *actor, struct node *dir);
void view_withdraw_listing(struct node *dir);

/* Withdraws everything. */
void view_reset(void);

/* Describes the actor, all but the view's address. */
struct view_context view_context_of(const struct actor *actor);

/* Readers ignore what they read between these two. For rewriting a context. */
void view_begin_change(void);
void view_end_change(void);
